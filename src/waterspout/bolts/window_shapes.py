"""How windows are cut. It is plain arithmetic on whole microseconds, or on a tuple's position among its key's.

The *horizon* is how far time has been settled: windows that end at or before it are closed, and a tuple from before
it is late. So a tuple counts in all of its windows or in none.
"""

from math import isfinite
from typing import Any

from waterspout import TopologyError

MICROS = 1_000_000
MOST_SECONDS = 250_000_000_000
"""About the year 9999. Beyond it, a number is more likely to be milliseconds than a time."""

_MOST_OVERLAP = 10_000


class Shape:
    """What all windows share. With `time` they go by event time, otherwise by the clock or by count."""

    by_count = False

    def __init__(self, time: str | None, lag: float) -> None:
        if time is not None and not isinstance(time, str):
            raise TopologyError(f"A window's time= names the field that holds event time, so it can't be {time!r}.")
        if lag and time is None:
            raise TopologyError("lag= is for event time. Name its field too: time='seen'.")
        self.time = time
        self.lag_micros = _micros("lag", lag) if lag else 0

    def horizon(self, micros: int) -> int:
        """The horizon once time has reached `micros`."""
        raise NotImplementedError

    def earliest_result(self, horizon: int) -> int:
        """No later result has an `end` before this, nor a `start` unless it is a session's."""
        raise NotImplementedError

    def _clock(self) -> str:
        return "" if self.time is None else f", time={self.time!r}"


class Sliding(Shape):
    """Windows of `seconds`, or of `count` tuples, of which a new one begins `every` so many.

    Args:
        time: The field that holds event time: seconds since the epoch, a date or a datetime.
        lag: How many seconds out of order event times may come.
    """

    def __init__(
        self,
        seconds: float | None = None,
        *,
        count: int | None = None,
        every: float | None,
        time: str | None = None,
        lag: float = 0,
    ) -> None:
        super().__init__(time, lag)
        if (seconds is None) == (count is None):
            raise TopologyError("A window needs one length: seconds=60 or count=100.")
        self.by_count = count is not None
        if self.by_count and time is not None:
            raise TopologyError("A window by count goes by order of arrival. Drop time=, or use seconds=.")
        self.length = _tuples("count", count) if self.by_count else _micros("seconds", seconds)
        self.step = (_tuples if self.by_count else _micros)("every", every)
        if self.step > self.length:
            raise TopologyError(f"every={every} is longer than the window, so some tuples would be in none.")
        self.overlap = -(-self.length // self.step)
        if self.overlap > _MOST_OVERLAP:
            raise TopologyError(f"A tuple would be in {self.overlap:,} windows, over {_MOST_OVERLAP:,}. Raise every=.")
        # Windows by time start at multiples of the step. Those by count end there, as in Storm.
        self._offset = self.length % self.step if self.by_count else 0

    def first_number(self, time: Any) -> Any:
        """Of the windows that hold this time. Like its neighbours, it works on NumPy arrays too."""
        return (time + (self._offset - self.length + self.step)) // self.step

    def last_number(self, time: Any) -> Any:
        return (time + self._offset) // self.step

    def end(self, number: Any) -> Any:
        return number * self.step + (self.length - self._offset)

    def start_of(self, end: Any) -> Any:
        start = end - self.length
        return start * (start > 0) if self.by_count else start

    def horizon(self, micros: int) -> int:
        return int(self.end(self.first_number(micros - self.lag_micros) - 1))

    def earliest_result(self, horizon: int) -> int:
        return horizon - self.length + self.step

    def __repr__(self) -> str:
        unit, scale = ("count", 1) if self.by_count else ("seconds", MICROS)
        length = f"{unit}={self.length / scale:.16g}"
        if self.step == self.length:
            return f"Tumbling({length}{self._clock()})"
        return f"Sliding({length}, every={self.step / scale:.16g}{self._clock()})"


class Tumbling(Sliding):
    """Windows of `seconds`, or of `count` tuples, that follow each other. `time` and `lag` are as for `Sliding`."""

    def __init__(
        self, seconds: float | None = None, *, count: int | None = None, time: str | None = None, lag: float = 0
    ) -> None:
        super().__init__(seconds, count=count, every=count or seconds, time=time, lag=lag)


class Session(Shape):
    """A key's tuples with no pause of over `gap` seconds between them. `time` and `lag` are as for `Sliding`.

    Tuples are gathered in *cells* one gap long, which they can reach in any order. A cell lies within one session,
    and only the cell right after it can carry that session on.
    """

    def __init__(self, gap: float, *, time: str | None = None, lag: float = 0) -> None:
        super().__init__(time, lag)
        self.gap_micros = _micros("gap", gap)

    def horizon(self, micros: int) -> int:
        return micros - self.lag_micros

    def earliest_result(self, horizon: int) -> int:
        return horizon - self.gap_micros

    def __repr__(self) -> str:
        return f"Session(gap={self.gap_micros / MICROS:.16g}{self._clock()})"


def _micros(name: str, seconds: Any) -> int:
    if not (isinstance(seconds, int | float) and isfinite(seconds) and 1 <= seconds * MICROS <= MOST_SECONDS * MICROS):
        raise TopologyError(f"A window's {name}= must be a positive number of seconds, not {seconds!r}.")
    return round(seconds * MICROS)


def _tuples(name: str, count: Any) -> int:
    if not (isinstance(count, int) and 1 <= count < 2**48):
        raise TopologyError(f"A window's {name}= must be a whole number of tuples, 1 or more, not {count!r}.")
    return count
