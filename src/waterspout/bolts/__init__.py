"""Ready-made bolts, written on the public API."""

from typing import TYPE_CHECKING

from waterspout._lazy import lazy_exports

if TYPE_CHECKING:
    from waterspout.bolts.key_table import KeyTable

__all__ = [
    "KeyTable",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "KeyTable": "key_table",
    },
)
