"""Windows on rows: user code gets each window's tuples."""

from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, timedelta
from heapq import heappop, heappush
from itertools import count
from operator import itemgetter
from typing import Any

from waterspout import Input, TopologyError, Tuple, declared_streams, event_seconds
from waterspout.bolts.window_buffers import Buffer, Buffers, Place, findable
from waterspout.bolts.window_shapes import MICROS, MOST_SECONDS, Session, Sliding
from waterspout.bolts.windowing import LATE, NO_TIME, Windowing

_EPOCH = datetime(1970, 1, 1)
_OWN_HOOKS = ("bind_inputs", "prepare", "execute", "tick", "on_watermark", "finish")


class Window(list[Tuple]):
    """The tuples of one window, in order of time. It is never empty."""

    def __init__(self, tuples: Iterable[Tuple], key: Any, start: Any, end: Any) -> None:
        super().__init__(tuples)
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
        self._layouts: dict[type, tuple[Any, Any, Tuple]] = {}
        self._buffers = Buffers()
        self.context.keep("window buffers", self._buffers)
        self._agenda = _Agenda()
        for buffer in self._buffers.open.values():
            self._plan(buffer)

    def execute(self, tup: Tuple) -> None:
        shape, (key_of, time_of, blank) = self.window, self._layouts.get(type(tup)) or self._learn_layout(tup)
        values = tuple(tup)
        key = key_of and findable(key_of(values))
        if shape.by_count:
            micros = self._buffers.next_position(key)
        elif time_of is None:
            micros = self._now_micros()
        elif (time := time_of(values)) is None or time != time:
            self.dead_letter(tup, NO_TIME)
            return
        elif (micros := self._event_micros(time)) < self._progress.horizon:
            self._pass_on_late(tup)
            return
        if isinstance(shape, Session):
            numbers: Sequence[int] = (micros // shape.gap_micros,)
        else:
            assert isinstance(shape, Sliding)
            numbers = range(shape.first_number(micros), shape.last_number(micros) + 1)
        entry = micros, values, blank
        for number in numbers:
            if len((buffer := self._buffers.append(key, number, entry)).entries) == 1:
                self._plan(buffer)
        if shape.by_count and isinstance(shape, Sliding) and shape.end(numbers[0]) == micros + 1:
            self._close([self._buffers.open[key, numbers[0]]])

    def finish(self) -> None:
        """Windows are emitted but kept, so that a rerun with more input emits those that grew again, whole."""
        last_cells = [buffer for buffer in self._buffers.open.values() if self._neighbour(buffer, +1) is None]
        for buffer in sorted(last_cells, key=self._due_at):
            self._hand_over(self._window_ending_in(buffer))
        self._buffers.mark_all_sent()

    def _close_until(self, horizon: int) -> None:
        while self._agenda.entries and self._agenda.entries[0][0] <= horizon:
            # A cell that has grown since is planned again, and one that a later cell carries on waits for that one.
            if (buffer := self._buffers.open.get(self._agenda.pop())) is None:
                continue
            if self._due_at(buffer) > horizon:
                self._plan(buffer)
            elif self._neighbour(buffer, +1) is None:
                self._close(self._window_ending_in(buffer))

    def _plan(self, buffer: Buffer) -> None:
        if not self.window.by_count:
            self._agenda.push(self._due_at(buffer), buffer.place)

    def _due_at(self, buffer: Buffer) -> int:
        shape = self.window
        if isinstance(shape, Session):
            return buffer.last + shape.gap_micros + 1
        assert isinstance(shape, Sliding)
        return int(shape.end(buffer.number))

    def _neighbour(self, buffer: Buffer, direction: int) -> Buffer | None:
        """The cell before or after this one, if it is of the same session."""
        place = buffer.key, buffer.number + direction
        if isinstance(self.window, Session) and (other := self._buffers.open.get(place)):
            pause_micros = other.first - buffer.last if direction > 0 else buffer.first - other.last
            return other if pause_micros <= self.window.gap_micros else None
        return None

    def _window_ending_in(self, buffer: Buffer) -> list[Buffer]:
        buffers = [buffer]
        while earlier := self._neighbour(buffers[-1], -1):
            buffers.append(earlier)
        return buffers[::-1]

    def _close(self, buffers: list[Buffer]) -> None:
        for buffer in buffers:
            self._buffers.remove(buffer)
        self._hand_over(buffers)

    def _hand_over(self, buffers: list[Buffer]) -> None:
        if all(buffer.is_sent for buffer in buffers):
            return
        shape, last = self.window, buffers[-1]
        start, end = buffers[0].first, last.last
        if isinstance(shape, Sliding):
            end = shape.end(last.number)
            start = shape.start_of(end)
        entries = (entry for buffer in buffers for entry in sorted(buffer.entries, key=itemgetter(0)))
        tuples = [type(blank)(values) for _, values, blank in entries]
        self.on_window(Window(tuples, last.key, self._as_time(start), self._as_time(end)))

    def _event_micros(self, time: Any) -> int:
        if isinstance(time, date):
            self._progress.time_type = {"zone": getattr(time, "tzinfo", None)}
        seconds: float = time if type(time) in (int, float) else event_seconds(time)
        if abs(seconds) > MOST_SECONDS:
            raise self._out_of_range(seconds)
        return round(seconds * MICROS)

    def _as_time(self, micros: int) -> Any:
        if (time_type := self._progress.time_type) is None:
            return micros if self.window.by_count else micros / MICROS
        moment = _EPOCH + timedelta(microseconds=micros)
        return moment if time_type["zone"] is None else moment.replace(tzinfo=UTC).astimezone(time_type["zone"])

    def _pass_on_late(self, tup: Tuple) -> None:
        self.context.count("late")
        if self._has_late_subscribers:
            self.emit(*map(tup._asdict().get, self._late_fields), stream=LATE)
        else:
            self._dead_letter_late(tup)

    def _learn_layout(self, tup: Tuple) -> tuple[Any, Any, Tuple]:
        """How to read the key and the time of tuples like this one, and a blank one."""
        edge = next(edge for edge in self.context.inputs if (edge.source, edge.stream) == tup.meta[:2])
        key_of = edge.key_getter() if edge.keys else None
        time_of = None if self.window.time is None else itemgetter(edge.fields.index(self.window.time))
        return self._layouts.setdefault(type(tup), (key_of, time_of, type(tup)([None] * len(tup))))

    def _check_hooks(self) -> None:
        kind = type(self)
        if kind.on_window is WindowBolt.on_window:
            raise TopologyError(f"{kind.__name__} has no `on_window` method. Define one: def on_window(self, window).")
        for hook in _OWN_HOOKS:
            method = getattr(kind, hook)
            names = getattr(getattr(method, "__code__", None), "co_names", ())
            if method is not getattr(WindowBolt, hook) and not hasattr(method, "__wrapped__") and hook not in names:
                raise TopologyError(f"`{hook}` of {kind.__name__} would stop its windows. Call super().{hook} in it.")


class _Agenda:
    """Places in the order in which they fall due."""

    def __init__(self) -> None:
        self.entries: list[tuple[int, int, Place]] = []
        self._tie_breakers = count()

    def push(self, due_at: int, place: Place) -> None:
        heappush(self.entries, (due_at, next(self._tie_breakers), place))

    def pop(self) -> Place:
        return heappop(self.entries)[2]
