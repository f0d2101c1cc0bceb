"""What the row form and the columnar form of windows share: their wiring, their clock and their late tuples."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from waterspout import Bolt, Input, TopologyError, WaterspoutError, declared_streams
from waterspout.bolts.key_fields import check_keys_meet, key_fields
from waterspout.bolts.pieces import check_definition, check_version
from waterspout.bolts.window_shapes import MICROS, MOST_SECONDS, Session, Shape, Sliding

LATE = "late"
NO_TIME = "it has no event time"

_VERSION = 1
_BEFORE_ALL_TIME = -4 * MOST_SECONDS * MICROS


@dataclass
class Progress:
    """A `Store` of how far windows have closed, so that a restart opens none of them again."""

    shape: str
    horizon: int = _BEFORE_ALL_TIME
    time_type: Any = None
    """How to write a window's start and end like the tuples' times, or None for seconds."""
    reported: dict[int, int] = field(default_factory=dict)
    """By a key's hash, the end of its last window that was still open when a bolt that adds up got it."""
    _saved: Any = None

    def snapshot(self, full: bool) -> Any:
        piece = {"version": _VERSION, "shape": self.shape, "horizon": self.horizon, "time_type": self.time_type}
        piece["reported"] = self.reported
        is_new, self._saved = piece != self._saved, piece
        return piece if full or is_new else None

    def restore(self, piece: Any, groups: range | None) -> None:
        check_version(piece["version"], _VERSION)
        check_definition(piece["shape"], self.shape)
        self.horizon = max(self.horizon, piece["horizon"])
        if piece["time_type"] is not None:
            self.time_type = piece["time_type"]
        for key, end in piece.get("reported", {}).items():
            self.reported[key] = max(end, self.reported.get(key, end))


class Windowing(Bolt):
    """Moves the horizon on, by the clock or by the watermark. A subclass closes the windows that it passes."""

    window: Shape
    transient: Sequence[str] = ("_open_ends",)

    def bind_inputs(self, inputs: Sequence[Input]) -> None:
        name = type(self).__name__
        if not isinstance(shape := getattr(self, "window", None), Sliding | Session):
            raise TopologyError(f"{name} needs a window such as Tumbling(seconds=60), not {shape!r}.")
        self._keys = key_fields(name, inputs)
        self._late_fields = tuple(dict.fromkeys(field for edge in inputs for field in edge.fields))
        self.event_time = shape.time
        if self._goes_by_clock and self.tick_seconds is None:
            period_micros = shape.gap_micros if isinstance(shape, Session) else shape.step
            self.tick_seconds = min(max(period_micros / MICROS / 20, 0.01), 0.5)

    def prepare(self) -> None:
        check_keys_meet(self.context)
        self._progress = Progress(repr(self.window))
        # Without keys only the first task has windows, and the others must keep nothing if their count is to change.
        if self._keys or self.context.task_index == 0:
            self.context.keep("window progress", self._progress)
        self._has_late_subscribers = bool(self.context.subscribers_of(LATE))
        streams = declared_streams(self.context.component, self.outputs).keys() - {LATE}
        adders = sorted(adder for stream in streams for adder in self.context.adders_of(stream))
        self._adders = [] if self.context.run_name is None else adders
        self._open_ends: dict[int, int] | None = None
        if not self.window.by_count:
            self._promise()

    def tick(self) -> None:
        if self._goes_by_clock:
            self._advance(self._now_micros())
            # Its time never stands still, so it is never idle.
            self._promise()

    def on_watermark(self, time: float) -> None:
        if self.window.time is not None:
            self._advance(round(min(time, MOST_SECONDS) * MICROS))

    def finish(self) -> None:
        self._open_ends = {} if self._adders else None
        self._emit_open_windows()
        if self._open_ends:
            earliest = self.window.earliest_result(self._progress.horizon)
            still_open = {key: end for key, end in self._progress.reported.items() if end >= earliest}
            self._progress.reported = still_open | self._open_ends

    def _emit_open_windows(self) -> None:
        raise NotImplementedError

    def _close_until(self, horizon: int) -> None:
        raise NotImplementedError

    @property
    def _goes_by_clock(self) -> bool:
        return self.window.time is None and not self.window.by_count

    def _now_micros(self) -> int:
        """A clock that is set back makes no tuple late."""
        return max(round(self.context.now() * MICROS), self._progress.horizon)

    def _advance(self, micros: int) -> None:
        if (horizon := self.window.horizon(micros)) > self._progress.horizon:
            self._progress.horizon = horizon
            self._close_until(horizon)
            self._promise()

    def _promise(self) -> None:
        self.emit_watermark(self.window.earliest_result(self._progress.horizon) / MICROS)

    @property
    def _checks_reports(self) -> bool:
        return bool(self._adders) and (self._open_ends is not None or bool(self._progress.reported))

    def _check_first_reports(self, windows: Iterable[tuple[int, int, int]]) -> None:
        """Takes each window's key hash, start and end. Stops those that an earlier run has had added up."""
        reported, is_session = self._progress.reported, isinstance(self.window, Session)
        for key, start, end in windows:
            # A session that grows gets a later end.
            if key in reported and (start if is_session else end) <= reported[key]:
                raise WaterspoutError(
                    "An earlier run under this name emitted its open windows at the end of input. They have grown "
                    f"since, and {self._adders[0]!r} would count them again. Give it the original tuples. Or forget "
                    "the name, and follow the input so that it doesn't end."
                )
            if self._open_ends is not None:
                self._open_ends[key] = max(end, self._open_ends.get(key, end))

    def _dead_letter_late(self, value: Any) -> None:
        self.dead_letter(value, f"late for {self.window!r}. Raise lag=, or subscribe to stream {LATE!r}.")

    def _out_of_range(self, seconds: float) -> WaterspoutError:
        return WaterspoutError(
            f"Field {self.window.time!r} holds {seconds!r}, which is no time in seconds since the epoch. "
            "If it is in milliseconds, divide it by 1000."
        )
