"""`ShellBolt` and `ShellSpout`. What the child keeps in its own memory is not checkpointed."""

import json
import logging
import shlex
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any

from waterspout import Bolt, Component, Input, Outputs, Spout, Tuple, WaterspoutError, declared_streams
from waterspout.bolts.multilang.child import Child, Exited

_LEVELS = {"0": logging.DEBUG, "1": logging.DEBUG, "2": logging.INFO, "3": logging.WARNING, "4": logging.ERROR}
_MOST_STRIDE = 128
_STRIDE_SECONDS = 0.025
_MOST_UNACKED = 1_000_000


class _Shell(Component):
    """The handshake, and the commands that bolts and spouts share."""

    transient: Sequence[str] = ("_unanswered",)

    def __init__(
        self,
        command: str | Sequence[str],
        outputs: Outputs,
        folder: str | None,
        environment: Mapping[str, str] | None,
        timeout: float | None,
    ) -> None:
        self.outputs = outputs
        self._command = shlex.split(command) if isinstance(command, str) else list(map(str, command))
        self._folder = folder
        self._environment = dict(environment or {})
        self._timeout = timeout
        self._child: Child | None = None
        self._unanswered = 0
        """How many `sync`s the child owes."""
        self._last_error = ""

    def _start(self, on_message: Callable[[], None], settings: dict[str, Any]) -> None:
        self._pid_folder = tempfile.TemporaryDirectory(prefix="waterspout-pids-")
        self._child = Child(self._command, self._folder, self._environment, on_message, self.log.info)
        context = self.context
        settings |= {"topology.name": context.topology, "topology.message.timeout.secs": context.message_timeout}
        conf = json.loads(json.dumps(settings | dict(context.config), default=repr, skipkeys=True))
        self._child.send({"conf": conf, "pidDir": self._pid_folder.name, "context": self._storm_context()})
        if "pid" not in (answer := self._receive("the handshake")):
            raise self._child.error(f"answered the handshake with {answer!r:.200}, not with its pid")

    def _stop(self) -> None:
        if self._child is not None:
            self._child.close()
            self._pid_folder.cleanup()

    @property
    def child(self) -> Child:
        assert self._child is not None
        return self._child

    @property
    def _timeout_seconds(self) -> float:
        return self._timeout or self.context.message_timeout

    def _storm_context(self) -> dict[str, Any]:
        context = self.context
        streams = {name: list(fields) for name, fields in declared_streams(context.component, self.outputs).items()}
        groupings: dict[str, Any] = {}
        fields: dict[str, Any] = {}
        for source in context.inputs:
            groupings.setdefault(source.source, {})[source.stream] = _storm_grouping(source)
            fields.setdefault(source.source, {})[source.stream] = source.fields
        return {
            "taskid": context.task,
            "componentid": context.component,
            "task->component": {task: name for name in context.components for task in context.tasks_of(name)},
            "streams": list(streams),
            "stream->outputfields": streams,
            "stream->target->grouping": {
                stream: {bolt: _storm_grouping(edge) for bolt, edge in context.subscribers_of(stream).items()}
                for stream in streams
            },
            "source->stream->grouping": groupings,
            "source->stream->fields": fields,
        }

    def _receive(self, awaited: str) -> dict[str, Any]:
        if (message := self._poll(self._timeout_seconds)) is None:
            raise self.child.error(f"didn't answer {awaited} within {self._timeout_seconds:g} s")
        return message

    def _poll(self, seconds: float) -> dict[str, Any] | None:
        try:
            return self.child.receive(seconds)
        except WaterspoutError as error:
            if self._last_error:
                raise WaterspoutError(f"{error}\nThe last error that it reported:\n{self._last_error}") from None
            raise

    def _await_syncs(self, awaited: str, leave: int = 0) -> None:
        while self._unanswered > leave:
            self._obey(self._receive(awaited))

    def _obey(self, message: dict[str, Any]) -> None:
        match message:
            case {"command": "emit", "tuple": list(values)}:
                to = message.get("task")
                wants_tasks = to is None and message.get("need_task_ids", True)
                options = {"stream": message.get("stream") or "default", "to": to, "return_tasks": wants_tasks}
                tasks = self._emit_for_child(message, values, options)
                if wants_tasks:
                    self.child.send(tasks)
            case {"command": "sync"}:
                # Some libraries add a sync of their own after an error.
                self._unanswered = max(0, self._unanswered - 1)
            case {"command": "log", "msg": text}:
                self.log.log(_LEVELS.get(str(message.get("level")), logging.INFO), "%s", text)
            case {"command": "error", "msg": text}:
                self._last_error = str(text).rstrip()
                self.log.error("%s", self._last_error)
            case {"command": "metrics", "name": str(name)}:
                amount = message.get("params")
                self.context.count(name, amount if isinstance(amount, int | float) else 1)
            case _:
                raise self.child.error(f"sent {message!r:.200}, which is no command that it may send")

    def _emit_for_child(self, message: dict[str, Any], values: list[Any], options: dict[str, Any]) -> Any:
        raise NotImplementedError


class ShellBolt(_Shell, Bolt):
    """Runs `command` as a multilang bolt, once for each task. No shell is involved.

    Args:
        tick_seconds: How often the child gets a tick tuple.
        timeout: Seconds of silence after which a child that owes an answer has hung. The default is `message_timeout`.
    """

    auto_ack = False
    transient = ("_unacked", "_stride", "_heartbeat_number")

    def __init__(
        self,
        command: str | Sequence[str],
        outputs: Outputs = (),
        *,
        tick_seconds: float | None = None,
        folder: str | None = None,
        environment: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> None:
        super().__init__(command, outputs, folder, environment, timeout)
        self.tick_seconds = tick_seconds

    def prepare(self) -> None:
        self._unacked: dict[str, Tuple] = {}
        self._ids = count(1)
        self._stride, self._heartbeat_number = 1, 0
        self._start(self.context.wake, {"topology.tick.tuple.freq.secs": self.tick_seconds})

    def execute(self, tup: Tuple) -> None:
        number = next(self._ids)
        source, stream, task = tup.meta
        self.child.send({"id": str(number), "comp": source, "stream": stream, "task": task, "tuple": tup})
        self._unacked[str(number)] = tup
        if number >= self._heartbeat_number + self._stride:
            self._keep_pace(number)

    def on_wake(self) -> None:
        while (message := self._poll(0)) is not None:
            self._obey(message)

    def tick(self) -> None:
        self._send_system_tuple("__tick", [self.tick_seconds])

    def flush(self) -> None:
        self._heartbeat(leave=0)
        self.on_wake()

    def finish(self) -> None:
        """Waits for a child that works in the background, or in batches at its ticks."""
        tick_at = time.monotonic()
        give_up_at = tick_at + self._timeout_seconds
        while self._unacked and (now := time.monotonic()) < give_up_at:
            if self.tick_seconds and now >= tick_at:
                self.tick()
                tick_at = now + self.tick_seconds
            waiting = len(self._unacked)
            if (message := self._poll(0.1)) is not None:
                self._obey(message)
            if len(self._unacked) < waiting:
                give_up_at = now + self._timeout_seconds
        if self._unacked:
            self.log.warning("The input has ended, and the child has not acked %d tuples.", len(self._unacked))

    def cleanup(self) -> None:
        self._stop()

    def _keep_pace(self, number: int) -> None:
        """Heartbeats double as flow control: the child is at most two behind, and they are a short while apart."""
        started_at = time.monotonic()
        self._heartbeat(leave=1 if self._heartbeat_number else 0)
        is_quick = time.monotonic() - started_at < _STRIDE_SECONDS
        self._stride = min(self._stride + 1, _MOST_STRIDE) if is_quick else max(1, self._stride // 2)
        self._heartbeat_number = number
        if len(self._unacked) > _MOST_UNACKED:
            raise self.child.error(f"has neither acked nor failed over {_MOST_UNACKED:,} tuples")

    def _heartbeat(self, leave: int) -> None:
        self._send_system_tuple("__heartbeat", [])
        self._unanswered += 1
        self._await_syncs("a heartbeat", leave)

    def _send_system_tuple(self, stream: str, values: list[Any]) -> None:
        self.child.send(
            {"id": str(-next(self._ids)), "comp": "__system", "stream": stream, "task": -1, "tuple": values}
        )

    def _obey(self, message: dict[str, Any]) -> None:
        if message.get("command") not in ("ack", "fail"):
            super()._obey(message)
        elif (tup := self._unacked.pop(str(message.get("id")), None)) is not None:
            if message["command"] == "ack":
                self.ack(tup)
            else:
                self.fail(tup, self._last_error.rpartition("\n")[2])

    def _emit_for_child(self, message: dict[str, Any], values: list[Any], options: dict[str, Any]) -> Any:
        ids = message.get("anchors") or []
        # Ticks have negative ids, and belong to no tree.
        wanted = [id for id in map(str, ids if isinstance(ids, list) else [ids]) if not id.startswith("-")]
        if unknown := [id for id in wanted if id not in self._unacked]:
            raise self.child.error(f"anchored a tuple to {unknown[0]}, which it has already acked or failed")
        return self.emit(*values, anchors=[self._unacked[id] for id in wanted], **options)


class ShellSpout(_Shell, Spout):
    """Runs `command` as a multilang spout, once for each task. A child that exits with code 0 has ended its input.

    Args:
        live: The source never starts over, although the child emits without ids.
        timeout: Seconds of silence after which the child has hung. The default is `message_timeout`.
    """

    def __init__(
        self,
        command: str | Sequence[str],
        outputs: Outputs,
        *,
        live: bool = False,
        folder: str | None = None,
        environment: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> None:
        super().__init__(command, outputs, folder, environment, timeout)
        self.live = live
        self._has_exited = False

    def open(self) -> None:
        self._start(lambda: None, {})

    def next_tuple(self) -> None:
        self._ask("next")

    def ack(self, id: Any) -> None:
        self._ask("ack", id=id)

    def fail(self, id: Any) -> None:
        if self._has_exited:
            self.dead_letter({"id": id}, "failed after the child had exited, so it can't be replayed")
        self._ask("fail", id=id)

    def activate(self) -> None:
        self._ask("activate")

    def deactivate(self) -> None:
        self._ask("deactivate")

    def close(self) -> None:
        self._stop()

    def _ask(self, command: str, **details: Any) -> None:
        if self._has_exited:
            return
        self.child.send({"command": command, **details})
        self._unanswered += 1
        try:
            self._await_syncs(f"`{command}`")
        except Exited:
            self._has_exited = True
            self.done()

    def _emit_for_child(self, message: dict[str, Any], values: list[Any], options: dict[str, Any]) -> Any:
        return self.emit(*values, id=message.get("id"), **options)


def _storm_grouping(source: Input) -> dict[str, Any]:
    return {"type": source.grouping.name} | ({"fields": source.keys} if source.keys else {})
