"""Words an exception from user code: the component, the task, the tuple, and only the user's own frames."""

import reprlib
import traceback
from pathlib import Path
from typing import Any

from waterspout.model.errors import WaterspoutError
from waterspout.model.tuples import Tuple

_PACKAGE = Path(__file__).parent.parent
_ENGINE = tuple(f"{_PACKAGE / name}/" for name in ("model", "core", "runtime", "control"))

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 200
brief = _brief.repr


class Unwind(BaseException):
    """Raised by `emit` to get a task out of its hook. `except Exception` doesn't catch it."""


def explain(error: BaseException) -> str:
    """The traceback without the engine's frames. A `WaterspoutError` that no user code led to is just its message."""
    report = traceback.TracebackException.from_exception(error)
    own = [frame for frame in report.stack if not frame.filename.startswith(_ENGINE)]
    if isinstance(error, WaterspoutError) and all(frame.filename.startswith(f"{_PACKAGE}/") for frame in own):
        return str(error)
    report.stack = traceback.StackSummary.from_list(own or report.stack)
    return "".join(report.format()).rstrip()


def describe(value: Any) -> str:
    """A tuple or a frame, briefly."""
    if isinstance(value, Tuple):
        values = [f"{name}={brief(part)}" for name, part in value._asdict().items()]
        return f"the tuple ({', '.join(values[:20])}{', ...' * (len(values) > 20)})"
    return f"a batch of {len(value):,} rows that starts with {brief(value.row(0))}"
