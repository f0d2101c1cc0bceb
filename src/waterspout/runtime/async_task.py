"""A running bolt whose `execute` is async.

Its event loop runs on the executor's thread, between other hooks, so user code still needs no locks. Each call
knows its own input through a context variable, so anchoring, `Failed` and `self.keyed` work as in any bolt.
"""

import asyncio
from collections.abc import Coroutine, Iterable
from contextvars import ContextVar
from itertools import repeat
from typing import Any

from waterspout.core.anchors import Anchor, Ticket
from waterspout.core.watermarks import Trail
from waterspout.runtime.bolt_task import BoltTask
from waterspout.runtime.outbox import Options

_input: ContextVar[tuple[Any, Anchor | None]] = ContextVar("input", default=(None, None))
_trail: ContextVar[Trail] = ContextVar("trail", default=())


class AsyncBoltTask(BoltTask):
    def __init__(self, *arguments: Any) -> None:
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._calls: set[asyncio.Task[None]] = set()
        self._failure: tuple[Any, BaseException] | None = None
        super().__init__(*arguments)

    @property
    def current(self) -> Any:
        return self._failure[0] if self._failure else _input.get()[0]

    @current.setter
    def current(self, value: Any) -> None:
        _input.set((value, None))

    def execute_all(
        self, inputs: Iterable[Any], anchors: list[Any] | None, tickets: list[Any] | None, at: float
    ) -> None:
        inputs, tickets = self._received(inputs, tickets, at)
        row_anchors = anchors if anchors and tickets else repeat(None)
        loop = self._runner.get_loop()
        for received, anchor, ticket in zip(inputs, row_anchors, tickets or repeat(None), strict=False):
            while len(self._calls) >= self.component.max_in_flight:
                self._run_until_one_ends(None)
            self._calls.add(loop.create_task(self._execute(received, anchor, ticket)))

    def follow(self, trail: Trail) -> None:
        _trail.set(trail)

    def await_calls(self, seconds: float | None) -> bool:
        while self._calls:
            self._run_until_one_ends(seconds)
            if seconds is not None:
                break
        return bool(self._calls)

    def complete(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        return self._runner.get_loop().run_until_complete(coroutine)

    def close(self) -> None:
        self._runner.close()

    async def _execute(self, received: Any, anchor: Anchor | None, ticket: Ticket | None) -> None:
        _input.set((received, anchor))
        started_at = self.host.clock()
        try:
            try:
                await self.component.execute(received)
            except Exception as error:
                self._absorb(error, ticket)
            else:
                if ticket is not None:
                    self.outbox.acked.append(ticket)
        except BaseException as error:
            self._failure = self._failure or (received, error)
        self.stats.sample("execute", self.host.clock() - started_at, 1)

    def _run_until_one_ends(self, seconds: float | None) -> None:
        self._calls = self.complete(asyncio.wait(self._calls, timeout=seconds, return_when=asyncio.FIRST_COMPLETED))[1]
        if self._failure:
            raise self._failure[1]

    def _current_anchor(self) -> Anchor | None:
        return _input.get()[1]

    def _emit(
        self, values: tuple[Any, ...], anchor: Any, stream: str, to: int | None, return_tasks: bool, options: Options
    ) -> Any:
        self.outbox.follow(_trail.get())
        # The fast path of `emit` assumes that one input is executed at a time.
        return super()._emit(values, anchor, stream, to, return_tasks, None)

    def _emit_frame(self, frame: Any, anchor: Any, stream: str, to: int | None) -> None:
        self.outbox.follow(_trail.get())
        super()._emit_frame(frame, anchor, stream, to)
