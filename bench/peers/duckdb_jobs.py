"""The benchmark jobs as one DuckDB query each: duckdb_jobs.py pvuv|wordcount|access FILE."""

import sys

import duckdb


def source(columns: str, separator: str, quote: str = "") -> str:
    types = {name: "timestamp" if name == "seen" else "varchar" for name in columns.split()}
    options = f"auto_detect=false, header=false, delim='{separator}', quote='{quote}', escape='{quote}'"
    return f"read_csv($path, {options}, columns={types})"


TRACK = source("host session seen", "\t")
WORDS = source("line", "\t")
ACCESS = source("client ident login stamp zone request status size referrer agent", " ", '"')
QUERIES = {
    "pvuv": f"""
        select day::varchar, sum(views), count(*), max(views)
        from (select seen::date as day, session, count(*) as views from {TRACK} group by all)
        group by day order by day""",
    "wordcount": f"""
        select word, count(*) from (select unnest(string_split(line, ' ')) as word from {WORDS}) group by word""",
    "access": f"""
        with counts as (
            select day, client, agent, page, count(*) as views
            from (select stamp[2:12] as day, client, agent,
                         split_part(split_part(request, ' ', 2), '?', 1) as page from {ACCESS})
            group by grouping sets ((day, client, agent), (page)))
        select strptime(day, '%d/%b/%Y')::date::varchar, sum(views), count(*)
        from counts where day is not null group by day
        union all select page, views, 0 from counts where page is not null""",
}

if __name__ == "__main__":
    job, path = sys.argv[1:]
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "preserve_insertion_order": False})
    database.execute("set enable_progress_bar = false")
    rows = database.execute(QUERIES[job], {"path": path}).fetchall()
    sys.stdout.write("".join(" ".join(map(str, row)) + "\n" for row in rows))
