-- docs/traffic-database.md describes these tables. The site '' holds the figures of all sites together.

CREATE TABLE days (
    site TEXT, date TEXT,
    pv INTEGER, uv INTEGER, visits INTEGER, bounces INTEGER, visit_seconds INTEGER, max_depth INTEGER,
    PRIMARY KEY (site, date)
) WITHOUT ROWID;

CREATE TABLE hours (
    site TEXT, date TEXT, hour INTEGER,
    pv INTEGER, uv INTEGER,
    PRIMARY KEY (site, date, hour)
) WITHOUT ROWID;

CREATE TABLE depths (
    site TEXT, date TEXT, depth INTEGER,
    uv INTEGER,
    PRIMARY KEY (site, date, depth)
) WITHOUT ROWID;

CREATE TABLE pages (
    site TEXT, date TEXT, id INTEGER, path TEXT,
    pv INTEGER, uv INTEGER, entries INTEGER, entry_uv INTEGER, exits INTEGER, exit_uv INTEGER,
    PRIMARY KEY (site, date, id)
) WITHOUT ROWID;

CREATE TABLE breakdowns (
    site TEXT, panel TEXT, date TEXT, name TEXT,
    hits INTEGER, uv INTEGER,
    PRIMARY KEY (site, panel, date, name)
) WITHOUT ROWID;

CREATE TABLE visitors (
    site TEXT, date TEXT, id INTEGER, visitor TEXT,
    pv INTEGER,
    PRIMARY KEY (site, date, id)
) WITHOUT ROWID;

CREATE TABLE last_seen (
    site TEXT, time INTEGER,
    uv INTEGER,
    PRIMARY KEY (site, time)
) WITHOUT ROWID;

CREATE TABLE lines (counted INTEGER, filtered INTEGER, rejected INTEGER);
INSERT INTO lines VALUES (0, 0, 0);

CREATE TABLE rejects (source TEXT, line INTEGER, reason TEXT, text TEXT);

CREATE TABLE sources (
    source TEXT PRIMARY KEY, format TEXT,
    visitor_column TEXT, visitor_sample TEXT, time_column TEXT, time_sample TEXT, has_zone INTEGER
);

CREATE TABLE rules (changed_at REAL, date TEXT, rules TEXT);

CREATE TABLE job (lineage TEXT, incarnation INTEGER, commits INTEGER, updated_at REAL, following TEXT);
INSERT INTO job VALUES (NULL, 0, 0, NULL, 'null');
