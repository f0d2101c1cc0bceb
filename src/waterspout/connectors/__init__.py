"""Spouts, sinks and lookups for files and outside services, written on the public API."""

from waterspout._lazy import lazy_exports

__getattr__ = lazy_exports(__name__, {})
