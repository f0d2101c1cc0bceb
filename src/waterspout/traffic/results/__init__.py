"""The figures in SQLite: `database` writes them, `queries` reads them, and `terminal` and `csv_export` show them."""

from waterspout.traffic.results.queries import Results, Row, database_in

__all__ = ["Results", "Row", "database_in"]
