"""Real servers for tests and benchmarks, each on free loopback ports with its data in a folder that you give."""

import os
from contextlib import contextmanager

import pytest

from tests.servers.process import Unavailable


@contextmanager
def running(kind, *args, **options):
    """Start a server for a fixture. One that can't be had skips the test, or fails it in CI."""
    try:
        server = kind(*args, **options)
    except Unavailable as reason:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(reason))
    with server:
        yield server
