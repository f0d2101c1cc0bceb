"""The `traffic` command: counts logs, and reports what was counted."""

from __future__ import annotations

import gc
import os
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from datetime import date
from io import TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from waterspout import WaterspoutError, control, suggest
from waterspout.cli.ui import Host, Port, PublicUrl

if TYPE_CHECKING:
    from waterspout.traffic.results import Results

_TERMINAL_ROWS = 10
_EXPORTED_ROWS = 1000
_EXPORTED_PAGES = 100_000
_PIPED_WIDTH = 99
# The executors fill two cores already, so Polars' own threads would mostly wait for each other. With so few threads
# at work, one heap for NumPy and one for Polars touch a third less memory than a heap for each thread.
_ON_TWO_CORES = {"POLARS_MAX_THREADS": "1", "MALLOC_ARENA_MAX": "1", "_RJEM_MALLOC_CONF": "narenas:1"}

_RULES, _READING, _REPORT, _RUNNING = "Counting rules (a name keeps them)", "Reading", "Report", "Running"


def _option(panel: str, help: str, *flags: str, **settings: Any) -> Any:
    return typer.Option(*flags, help=help, rich_help_panel=panel, show_default=False, **settings)


def _date_option(help: str) -> Any:
    return _option(_REPORT, help, metavar="YYYY-MM-DD", parser=_date)


def _date(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is no date such as 2024-05-31.") from None


def traffic(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SOURCE]...", help="Log files, globs, - for standard input, or kafka://HOST:PORT/TOPIC."
        ),
    ] = None,
    name: Annotated[
        str | None, _option(_RUNNING, "Store the results, and count each line only once.", "--name", metavar="NAME")
    ] = None,
    follow: Annotated[bool, _option(_RUNNING, "Keep reading as logs grow and rotate.", "--follow", "-f")] = False,
    detach: Annotated[bool, _option(_RUNNING, "Run in the background. Needs --name.", "--detach")] = False,
    workers: Annotated[int, _option(_RUNNING, "Worker processes.", min=1, metavar="N")] = 1,
    ray: Annotated[str | None, _option(_RUNNING, "Run the workers on this Ray cluster.", metavar="ADDRESS")] = None,
    storage: Annotated[
        str | None,
        _option(_RUNNING, "Keep the checkpoints here, where all of Ray's nodes reach them.", metavar="FOLDER|s3://..."),
    ] = None,
    count_all: Annotated[
        bool | None, _option(_RULES, "Count every parsed line: bots, assets and errors too.", "--all/--no-all")
    ] = None,
    tz: Annotated[str | None, _option(_RULES, "Count days in this zone: Europe/Paris.", metavar="ZONE")] = None,
    match: Annotated[
        list[str] | None, _option(_RULES, "Count only paths that match. Repeatable.", metavar="REGEX")
    ] = None,
    exclude: Annotated[
        list[str] | None, _option(_RULES, "Leave out paths that match. Repeatable.", metavar="REGEX")
    ] = None,
    own_host: Annotated[
        list[str] | None, _option(_RULES, "A host of your own, which is no referrer. Repeatable.", metavar="HOST")
    ] = None,
    param: Annotated[str | None, _option(_RULES, "Also count by this query parameter.", metavar="NAME")] = None,
    visitor: Annotated[
        str | None, _option(_RULES, "The column that tells visitors apart: a name, or from 1.", metavar="COLUMN")
    ] = None,
    time: Annotated[str | None, _option(_RULES, "The column that holds the time.", metavar="COLUMN")] = None,
    change_rules: Annotated[
        bool, _option(_RULES, "Apply other rules to a name from now on, keeping its history.", "--change-rules")
    ] = False,
    format: Annotated[
        str | None, _option(_READING, "An nginx log_format or Apache LogFormat string.", "--format", metavar="STRING")
    ] = None,
    encoding: Annotated[str, _option(_READING, "The files' encoding, if it isn't UTF-8.", metavar="NAME")] = "utf-8",
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, _option(_READING, "How to read dates such as 01/02/2024.")
    ] = None,
    since: Annotated[date | None, _date_option("The first day to report. Every day is counted.")] = None,
    until: Annotated[date | None, _date_option("The last day to report.")] = None,
    site: Annotated[str | None, _option(_REPORT, "Report on one site.", metavar="HOST")] = None,
    top: Annotated[int | None, _option(_REPORT, "Rows in each ranking.", min=1, metavar="N")] = None,
    as_json: Annotated[bool, _option(_REPORT, "Print JSON.", "--json")] = False,
    as_csv: Annotated[bool, _option(_REPORT, "Print CSV.", "--csv")] = False,
    panel: Annotated[
        str | None, _option(_REPORT, "With --csv: only this table, such as days or pages.", metavar="NAME")
    ] = None,
    html: Annotated[
        Path | None, _option(_REPORT, "Write the dashboard as one file; - prints it.", metavar="FILE")
    ] = None,
    ui: Annotated[bool, _option(_REPORT, "Serve the live dashboard until Ctrl-C.", "--ui")] = False,
    host: Host = "127.0.0.1",
    port: Port = None,
    public_url: PublicUrl = None,
) -> None:
    """Count page views and visitors in web logs. With --name and no source: report what is stored."""
    if (len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()) == 2:
        for variable, value in _ON_TWO_CORES.items():
            os.environ.setdefault(variable, value)
    if name and sources and not (ray or detach):
        from waterspout.launch.spare import stand_by

        stand_by(columnar=True)
    from waterspout.cli.follower import stored_follower, submit_in_place_of
    from waterspout.control.home import RunFolder
    from waterspout.control.run import run as run_here
    from waterspout.traffic import running
    from waterspout.traffic.formats import ReadOptions
    from waterspout.traffic.results import Results, database_in
    from waterspout.traffic.scratch import scratch_folder
    from waterspout.traffic.sources import log_spouts
    from waterspout.traffic.topology import Job, traffic_topology

    output = _Output(
        name, since, until, site and site.lower(), top and min(top, sys.maxsize), as_json, as_csv, panel, html
    )
    output.check()
    _refuse_if(
        (not sources and name is None, "Name a log, as in `waterspout traffic access.log`, or stored results: --name."),
        (not sources and (follow or detach or change_rules), f"Name the logs, or resume: `waterspout start {name}`."),
        (detach and name is None, "--detach needs --name, under which to keep the results."),
        ((ray or storage) and name is None, "--ray and --storage need --name, under which to keep the results."),
        (detach and "-" in (sources or ()), "A job in the background has no standard input."),
        (detach and ui, "--detach can't serve --ui. `waterspout ui` shows the dashboards of all names."),
        (
            detach and output.is_export,
            f"--detach makes no report. Ask for one with `waterspout traffic --name {name}`.",
        ),
    )
    with running.plain_errors(), ExitStack() as stack:
        scratch = None if name is not None else stack.enter_context(scratch_folder())
        results = Results(database_in(scratch or RunFolder(name or "").path))
        if not sources and not results.exists():
            raise WaterspoutError(f"{control.Run(name or '').name!r} has counted no traffic.")
        given = {"all": count_all, "tz": tz, "match": match, "exclude": exclude, "own_host": own_host}
        rules = running.settled_rules(
            results, name, given | {"param": param, "visitor": visitor, "time": time}, change_rules
        )
        options = ReadOptions(format, rules.visitor, rules.time, encoding, rules.tz, date_order)
        if ui:
            from waterspout.web.serving import serving_dashboard

            opening = {"since": since, "until": until, "site": output.site}
            link = stack.enter_context(serving_dashboard(results.database, name, host, port, public_url, **opening))
            print(f"Dashboard: {link}", file=sys.stderr, flush=True)
        is_over = True
        if sources and name is not None and not follow and (run := running.following_run(name, results)):
            running.hand_over(run, sources, results, rules, options)
        elif sources:
            spouts = log_spouts(sources, options, follow=follow)
            job = Job(rules, change_rules, scratch, options if follow and "files" in spouts else None)
            if scratch:
                job = replace(job, busiest_count=max(_EXPORTED_ROWS, output.top or 0))
            topology = traffic_topology(spouts, job, workers=workers, follow=follow, counters=1 if ray else None)
            follower = None if follow or name is None else stored_follower(name, rules, topology)
            if detach and name is not None:
                submit_in_place_of(follower, topology, name, ray, storage)
                print(f"{name} is counting. See its figures with `waterspout traffic --name {name}`.", file=sys.stderr)
            else:
                with running.showing_progress(results, follow=follow) as show:
                    ended = run_here(topology, name, on_status=show, ray=ray, storage=storage, stands_in_for=follower)
                is_over = ended.status == "finished"
        if not (is_over or follow):
            print("Stopped before the end of the input: the figures are partial.", file=sys.stderr)
        if not detach:
            output.write(results)
        if ui and is_over:
            from waterspout.web.serving import wait_for_interrupt

            print(f"Serving {link} until Ctrl-C.", file=sys.stderr, flush=True)
            wait_for_interrupt()
        if not (is_over or follow):
            raise typer.Exit(130)
    # Everything is closed by now, and collecting Polars at exit would add a quarter to a small run.
    gc.freeze()


@dataclass(frozen=True)
class _Output:
    name: str | None
    since: date | None
    until: date | None
    site: str | None
    top: int | None
    as_json: bool
    as_csv: bool
    panel: str | None
    html: Path | None

    @property
    def is_export(self) -> bool:
        return self.as_json or self.as_csv or self.html is not None

    def check(self) -> None:
        """Before the counting, which may take long."""
        from waterspout.traffic.results.csv_export import PANELS

        since, until, html = self.since or date.min, self.until or date.max, self.html
        _refuse_if(
            (self.as_json + self.as_csv + (str(html) == "-") > 1, "Print one of --json, --csv and --html."),
            (since > until, f"--since {since} is after --until {until}."),
            (self.panel is not None and not self.as_csv, "--panel picks a table for --csv. Add --csv."),
            (
                self.panel not in (None, *PANELS),
                f"There is no panel {self.panel!r}. {suggest(self.panel or '', PANELS)}",
            ),
            (html is not None and not html.parent.is_dir(), f"Can't write {html}: its folder doesn't exist."),
            (
                html is not None and html.is_file() and not _is_a_page(html),
                f"--html would overwrite {html}. It takes the file to write: --html report.html.",
            ),
        )

    def write(self, results: Results) -> None:
        if isinstance(sys.stdout, TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        if self.site is not None:
            results.check_site(self.site)
        if self.html is not None:
            self._write_html(results, self.html)
        if self.as_json or self.as_csv:
            rows, pages = self.top or _EXPORTED_ROWS, self.top or _EXPORTED_PAGES
            self._export(results.report(self.since, self.until, self.site, rows, pages))
        elif self.html is None:
            from rich.console import Console

            from waterspout.traffic.results.terminal import print_report

            console = Console(highlight=False, width=None if sys.stdout.isatty() else _PIPED_WIDTH)
            print_report(
                results.report(self.since, self.until, self.site, self.top or _TERMINAL_ROWS), self.name, console
            )
        sys.stdout.flush()

    def _export(self, report: dict[str, Any]) -> None:
        import json

        from waterspout.traffic.results.csv_export import write_csv

        if self.as_json:
            # Escaping all but ASCII also keeps control characters from a terminal.
            print(json.dumps(report).replace("\x7f", "\\u007f"))
        else:
            write_csv(report, self.panel, sys.stdout)
        for reject in report["rejects"][:1]:
            place = f"{reject['file']}:{reject['line']}, which {reject['reason']}."
            print(
                control.harmless(f"Rejected lines: {report['lines']['rejected']:,}, such as {place}"), file=sys.stderr
            )

    def _write_html(self, results: Results, path: Path) -> None:
        from waterspout.web.export import dashboard_html

        page = dashboard_html(results.database, self.name, self.since, self.until, self.site).encode()
        if str(path) == "-":
            sys.stdout.buffer.write(page)
            return
        try:
            path.write_bytes(page)
        except OSError as error:
            raise WaterspoutError(f"Can't write {path}: {error.strerror}.") from None
        print(f"Wrote {path}.", file=sys.stderr)


def _is_a_page(path: Path) -> bool:
    """Or empty. `--html access.log other.log` must not cost a log."""
    with suppress(OSError), path.open("rb") as file:
        return file.read(1) in (b"<", b"") or path.suffix.lower() == ".html"
    return False


def _refuse_if(*refusals: tuple[object, str]) -> None:
    for applies, message in refusals:
        if applies:
            raise WaterspoutError(message)
