"""Refuses wiring mistakes before anything runs, each with its likely fix."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from types import CodeType

from waterspout.model.components import Bolt, Component, Spout
from waterspout.model.errors import TopologyError, suggest
from waterspout.model.groupings import Grouping, Input
from waterspout.model.plan import ComponentPlan, Plan, Program, check_count, check_seconds
from waterspout.model.reach import adders_of
from waterspout.model.streams import declared_streams

# The other kind's names for the same hooks, and streamparse's.
_MISTAKEN_HOOKS: dict[type[Component], dict[str, str]] = {
    Spout: {"prepare": "open", "initialize": "open", "cleanup": "close"},
    Bolt: {"open": "prepare", "initialize": "prepare", "close": "cleanup", "process_tick": "tick"},
}


def check_name(what: str, name: object) -> None:
    if not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise TopologyError(f"{what} needs a printable name as its first argument, not {name!r}.")


def check_kind(name: str, component: object, kind: type[Component]) -> None:
    if isinstance(component, kind):
        return
    if isinstance(component, type) and issubclass(component, Component):
        raise TopologyError(f"{name!r} was given the class {component.__name__}. Call it: {component.__name__}().")
    if isinstance(component, Component):
        other = "bolt" if kind is Spout else "spout"
        raise TopologyError(f"{name!r} is a {other}. Add it with topology.{other}({name!r}, ...).")
    wrap = " Wrap a function in Map, Filter or FlatMap from waterspout.bolts." if kind is Bolt else ""
    raise TopologyError(f"{name!r} must be a {kind.__name__}, not {component!r}.{wrap}")


def check_hooks(name: str, component: Component) -> None:
    base, hook = (Spout, "next_tuple") if isinstance(component, Spout) else (Bolt, "execute")
    method = getattr(type(component), hook)
    if method.__module__ == base.__module__:
        raise TopologyError(f"{name!r} ({type(component).__name__}) has no `{hook}` method. Define one.")
    if base is Spout and (inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method)):
        raise TopologyError(f"`next_tuple` of {name!r} is async, so nothing would await it. Make it a plain method.")
    for other in vars(base).keys() - {"next_tuple"}:
        method = getattr(type(component), other, None)
        if inspect.isgeneratorfunction(method) or inspect.isasyncgenfunction(method):
            raise TopologyError(f"`{other}` of {name!r} yields, so it would never run. Call self.emit(...) instead.")
    _check_hook_names(name, component, base)
    if isinstance(component.transient, str):
        raise TopologyError(f"`transient` of {name!r} is text. Add a comma: ({component.transient!r},).")


def check_picklable(what: str, value: object) -> None:
    if (problem := _pickling_problem(value)) is None:
        return
    attributes = vars(value) if isinstance(value, Component) else {}
    culprit = next((f" because of self.{name}" for name, part in attributes.items() if _pickling_problem(part)), "")
    raise TopologyError(
        f"{what} can't be pickled for its workers{culprit}: {problem}. "
        "Create connections, files and locks in `open` or `prepare`, not in `__init__` or as globals."
    )


def sources_first(inputs: Mapping[str, Sequence[Input]]) -> list[str]:
    for name, edges in inputs.items():
        for edge in edges:
            if edge.source not in inputs:
                others = [other for other in inputs if other != name]
                raise TopologyError(f"{name!r} reads from unknown {edge.source!r}. {suggest(edge.source, others)}")
    sources = {name: [edge.source for edge in edges] for name, edges in inputs.items()}
    try:
        return list(TopologicalSorter(sources).static_order())
    except CycleError as error:
        raise TopologyError(
            f"These components form a cycle: {' -> '.join(error.args[1])}. Streams must flow one way: "
            "remove one of the subscriptions, or loop back through a queue such as Kafka."
        ) from None


def resolve_input(bolt: str, edge: Input, source: ComponentPlan, component: Component) -> Input:
    """The input with its stream's fields filled in."""
    if not source.streams:
        raise TopologyError(
            f"{bolt!r} reads from {source.name!r}, which declares no outputs. "
            f"Add them to {source.class_name}: outputs = ('word',)."
        )
    if edge.stream not in source.streams:
        raise TopologyError(
            f"{bolt!r} reads stream {edge.stream!r} of {source.name!r}, which has no such stream. "
            f"{suggest(edge.stream, source.streams)} Choose it with stream=."
        )
    fields = source.streams[edge.stream]
    for key in edge.keys:
        if key not in fields:
            raise TopologyError(f"{bolt!r} groups by {key!r}, no field of {source.name!r}. {suggest(key, fields)}")
    return replace(edge, fields=fields, types=declared_streams(source.name, component.outputs)[edge.stream])


def check_has_input(name: str, inputs: Sequence[Input], components: Iterable[str]) -> None:
    if not inputs:
        source = next(other for other in components if other != name)
        raise TopologyError(f"Bolt {name!r} has no input. Add one: topology.bolt({name!r}, ...).shuffle({source!r}).")


def check_bolt_settings(name: str, bolt: Bolt, inputs: Sequence[Input]) -> None:
    if bolt.on_error not in ("stop", "skip"):
        raise TopologyError(f"on_error of {name!r} must be 'stop' or 'skip', not {bolt.on_error!r}.")
    check_count(f"max_in_flight of {name!r}", bolt.max_in_flight, 100_000)
    for setting in ("tick_seconds", "keyed_expiry", "idle_seconds"):
        if (seconds := getattr(bolt, setting)) is not None:
            check_seconds(f"{setting} of {name!r}", seconds)
    for edge in inputs:
        if (field := time_field(bolt, edge)) is not None and field not in edge.fields:
            raise TopologyError(
                f"{name!r} reads event time from {field!r}, no field of {edge.source!r}. {suggest(field, edge.fields)}"
            )


def check_direct_streams(plan: Plan) -> None:
    for source in plan.components:
        first: dict[str, tuple[str, bool]] = {}
        for bolt, edge in plan.subscribers(source):
            direct = edge.grouping is Grouping.DIRECT
            other, other_direct = first.setdefault(edge.stream, (bolt.name, direct))
            if direct != other_direct:
                raise TopologyError(
                    f"Stream {edge.stream!r} of {source!r} is direct for only one of {other!r} and {bolt.name!r}. "
                    "Declare a second stream for the direct subscriber."
                )


def check_no_updates_added(plan: Plan, program: Program) -> None:
    for source, component in program.components.items():
        for stream in component.emits_updates:
            for adder in adders_of(plan, program, source, stream):
                raise TopologyError(
                    f"Stream {stream!r} of {source!r} carries totals, so {adder!r} would count a key again at each "
                    "update. Give it the original tuples, or store each total in place of the last."
                )


def time_field(bolt: Bolt, edge: Input) -> str | None:
    """The field of this input that the bolt reads event time from."""
    return bolt.event_time.get(edge.source) if isinstance(bolt.event_time, Mapping) else bolt.event_time


def _check_hook_names(name: str, component: Component, base: type[Component]) -> None:
    """A method under another name for a hook is a mistake, unless the component calls it itself."""
    own_classes = [kind for kind in type(component).__mro__ if kind not in base.__mro__]
    methods = [(kind, *pair) for kind in own_classes for pair in vars(kind).items() if inspect.isfunction(pair[1])]
    codes = [(method, getattr(inspect.unwrap(function), "__code__", None)) for _, method, function in methods]
    suspects = {method for kind, method, _ in methods if issubclass(kind, Component)}
    defined = {method for method, _ in codes}
    for wrong, right in _MISTAKEN_HOOKS[base].items():
        # With `getattr` it may call any method.
        is_called = any(_mentions(code, {wrong, "getattr"}) for method, code in codes if method != wrong)
        if wrong in suspects and right not in defined and not is_called:
            raise TopologyError(
                f"`{wrong}` of {name!r} would never run: a {base.__name__}'s hook is called `{right}`. Rename it."
            )


def _mentions(code: object, names: set[str]) -> bool:
    if not isinstance(code, CodeType):
        return False
    return not names.isdisjoint(code.co_names) or any(_mentions(part, names) for part in code.co_consts)


def _pickling_problem(value: object) -> str | None:
    import cloudpickle

    try:
        cloudpickle.dumps(value)
    except Exception as error:
        return str(error)
    return None
