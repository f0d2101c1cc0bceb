"""Ready-made bolts, written on the public API."""

from waterspout._lazy import lazy_exports

__getattr__ = lazy_exports(__name__, {})
