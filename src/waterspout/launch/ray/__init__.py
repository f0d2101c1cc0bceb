"""Runs workers on a Ray cluster. Ray does membership, placement, failure detection and code shipping."""

import os
from importlib.util import find_spec

from waterspout.model.errors import WaterspoutError

if find_spec("ray") is None:
    raise WaterspoutError("This needs Ray. Install it: pip install 'waterspout[ray]'")

# Ray reads these when it is imported. Under `uv run` it would otherwise ship the whole project and rebuild it.
os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
