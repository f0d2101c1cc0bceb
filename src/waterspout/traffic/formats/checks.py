"""Refuses reading options that can't work, before any log is opened."""

from waterspout import WaterspoutError
from waterspout.traffic.formats import ReadOptions
from waterspout.traffic.formats.format_strings import BUILT_IN, parse_format
from waterspout.traffic.formats.roles import ColumnError, assign_roles
from waterspout.traffic.formats.spellings import zone


def check_options(options: ReadOptions) -> None:
    try:
        "".encode(options.encoding)
    except LookupError:
        raise WaterspoutError(f"--encoding {options.encoding!r} is unknown. Try utf-16, gbk or cp1252.") from None
    if options.tz is not None:
        zone(options.tz)
    if options.date_order not in (None, "dmy", "mdy", "ymd"):
        raise WaterspoutError(f"--date-order is dmy, mdy or ymd, not {options.date_order!r}.")
    for flag, choice in (("--visitor", options.visitor), ("--time", options.time)):
        if choice is not None and (not choice.strip() or (choice.lstrip("-").isdecimal() and int(choice) < 1)):
            raise WaterspoutError(f"{flag} takes a column's name, or its position from 1, not {choice!r}.")
    if options.format is not None and options.format not in BUILT_IN:
        try:
            assign_roles(parse_format(options.format).columns, options)
        except ColumnError as error:
            raise WaterspoutError(f"--format can't be used as it is. {error}") from None
