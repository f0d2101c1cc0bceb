"""Checks on a checkpoint's pieces, before a store takes them up."""

from waterspout import StateError


def check_version(stored: int, known: int) -> None:
    if stored != known:
        raise StateError(f"The checkpoint holds state in format {stored}, not {known}. Use the version that wrote it.")


def check_definition(stored: str, asked: str) -> None:
    if stored != asked:
        raise StateError(
            f"The checkpoint holds {stored}, but the code now asks for {asked}. "
            "Put the old definition back, or start from nothing with `waterspout forget NAME`."
        )
