"""Windows on rows: user code gets each window's tuples."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, date, datetime, timedelta
from inspect import iscoroutinefunction, isgeneratorfunction
from typing import Any, TypeAlias

from waterspout import Input, TopologyError, Tuple, declared_streams, event_seconds, key_hash
from waterspout.bolts.buffers.by_count import CountBuffers
from waterspout.bolts.buffers.by_time import SessionBuffers, SlidingBuffers, TimeBuffers
from waterspout.bolts.buffers.store import Result, time_of
from waterspout.bolts.window_shapes import MICROS, MOST_SECONDS, Session, Shape, Sliding
from waterspout.bolts.windowing import LATE, NO_TIME, Windowing

_Layout: TypeAlias = tuple[Callable[[Any], Any] | None, int | None, Tuple]
"""For one class of tuples: how to read the key, where the event time stands, and a blank one."""

_EPOCH, _UTC_EPOCH = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_OWN_HOOKS = ("bind_inputs", "prepare", "execute", "tick", "on_watermark", "finish")


class Window(list[Tuple]):
    """The tuples of one window, in order of time. It is never empty."""

    def __init__(self, tuples: Iterable[Tuple], key: Any, start: Any, end: Any) -> None:
        self.extend(tuples)
        self.key = key
        """The grouping key: the value, a tuple in grouping order, or None without a fields grouping."""
        self.start = start
        self.end = end


class WindowBolt(Windowing):
    """Set `window`, and define `on_window`. Windows are kept for each key of a fields grouping, or for all tuples.

        class Slowest(WindowBolt):
            window = Tumbling(seconds=60, time="seen")
            outputs = ("page", "minute", "millis")

            def on_window(self, window):
                self.emit(window.key, window.start, max(tup.millis for tup in window))

    A stream "late" is added to its outputs.
    """

    transient: Sequence[str] = ("_layouts",)

    def on_window(self, window: Window) -> None:
        """Runs when a window closes. It may emit."""
        raise NotImplementedError

    def bind_inputs(self, inputs: Sequence[Input]) -> None:
        self._check_hooks()
        super().bind_inputs(inputs)
        self.outputs = {**declared_streams(type(self).__name__, self.outputs), LATE: self._late_fields}

    def prepare(self) -> None:
        super().prepare()
        self._layouts: dict[type, _Layout] = {}
        self._buffers = _buffers_for(self.window)
        self.context.keep("window buffers", self._buffers)

    def execute(self, tup: Tuple) -> None:
        key_of, time_position, blank = self._layouts.get(type(tup)) or self._learn_layout(tup)
        values = tuple(tup)
        key, buffers = key_of and key_of(values), self._buffers
        if isinstance(buffers, CountBuffers):
            if result := buffers.add(key, values, blank):
                self._hand_over([result])
        elif time_position is None:
            buffers.add(key, (self._now_micros(), values, blank))
        elif (micros := self._event_micros(values[time_position])) is None:
            self.dead_letter(tup, NO_TIME)
        elif micros < self._progress.horizon:
            self._pass_on_late(tup)
        else:
            buffers.add(key, (micros, values, blank))

    def _emit_open_windows(self) -> None:
        self._hand_over(self._buffers.open_results())

    def _close_until(self, horizon: int) -> None:
        assert isinstance(self._buffers, TimeBuffers)
        self._hand_over(self._buffers.close_until(horizon))

    def _hand_over(self, results: Iterable[Result]) -> None:
        for start_micros, end_micros, by_key in results:
            if self._checks_reports:
                self._check_first_reports((key_hash(key), start_micros, end_micros) for key in by_key)
            start, end = self._as_time(start_micros), self._as_time(end_micros)
            for key, entries in by_key.items():
                in_order = sorted(entries, key=time_of) if len(entries) > 1 else entries
                self.on_window(Window([type(blank)(values) for _, values, blank in in_order], key, start, end))

    def _event_micros(self, time: Any) -> int | None:
        if type(time) is datetime:
            self._progress.time_type = {"zone": time.tzinfo}
            return (time - (_EPOCH if time.utcoffset() is None else _UTC_EPOCH)) // _MICROSECOND
        if time is None or time != time:
            return None
        if type(time) not in (int, float):
            if isinstance(time, date):
                self._progress.time_type = {"zone": getattr(time, "tzinfo", None)}
            time = event_seconds(time)
        if abs(time) > MOST_SECONDS:
            raise self._out_of_range(time)
        micros: int = round(time * MICROS)
        return micros

    def _as_time(self, micros: int) -> Any:
        if (time_type := self._progress.time_type) is None:
            return micros if self.window.by_count else micros / MICROS
        zone, since_epoch = time_type["zone"], micros * _MICROSECOND
        return _EPOCH + since_epoch if zone is None else (_UTC_EPOCH + since_epoch).astimezone(zone)

    def _pass_on_late(self, tup: Tuple) -> None:
        self.context.count("late")
        if self._has_late_subscribers:
            self.emit(*map(tup._asdict().get, self._late_fields), stream=LATE)
        else:
            self._dead_letter_late(tup)

    def _learn_layout(self, tup: Tuple) -> _Layout:
        edge = next(edge for edge in self.context.inputs if (edge.source, edge.stream) == tup.meta[:2])
        key_of = edge.key_getter() if edge.keys else None
        time_position = None if self.window.time is None else edge.fields.index(self.window.time)
        return self._layouts.setdefault(type(tup), (key_of, time_position, type(tup)([None] * len(tup))))

    def _check_hooks(self) -> None:
        kind = type(self)
        if kind.on_window is WindowBolt.on_window:
            raise TopologyError(f"{kind.__name__} has no `on_window` method. Define one: def on_window(self, window).")
        if iscoroutinefunction(kind.on_window) or isgeneratorfunction(kind.on_window):
            raise TopologyError(f"`on_window` of {kind.__name__} would never run. Make it a plain method that emits.")
        for hook in _OWN_HOOKS:
            # An override that calls the inherited hook has that hook's name in its code.
            method = getattr(kind, hook)
            names = getattr(getattr(method, "__code__", None), "co_names", ())
            if method is not getattr(WindowBolt, hook) and not hasattr(method, "__wrapped__") and hook not in names:
                raise TopologyError(f"`{hook}` of {kind.__name__} would stop its windows. Call super().{hook} in it.")


def _buffers_for(shape: Shape) -> CountBuffers | TimeBuffers:
    if isinstance(shape, Session):
        return SessionBuffers(shape)
    assert isinstance(shape, Sliding)
    return CountBuffers(shape) if shape.by_count else SlidingBuffers(shape)
