"""Reads a component's `outputs` declaration."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from waterspout.model.errors import TopologyError

DEFAULT_STREAM = "default"

Fields: TypeAlias = Sequence[str] | Mapping[str, Any]
Outputs: TypeAlias = Fields | Mapping[str, Fields]
FieldTypes: TypeAlias = dict[str, Any]
"""Field names in order, each with its declared Python or Polars type, or with None."""


def declared_streams(component: str, outputs: Outputs) -> dict[str, FieldTypes]:
    """Every way to write `outputs`, as stream name to fields."""
    if isinstance(outputs, Mapping) and any(isinstance(value, str | Sequence | Mapping) for value in outputs.values()):
        return {stream: _field_types(component, fields) for stream, fields in outputs.items()}
    return {DEFAULT_STREAM: _field_types(component, outputs)} if outputs else {}


def _field_types(component: str, fields: Fields) -> FieldTypes:
    if isinstance(fields, str):
        raise TopologyError(f"The outputs of {component!r} are the text {fields!r}. Add a comma: ({fields!r},).")
    if not isinstance(fields, Sequence | Mapping) or not all(isinstance(name, str) and name for name in fields):
        raise TopologyError(f"The outputs of {component!r} must be field names such as ('word',), not {fields!r}.")
    if not fields:
        raise TopologyError(f"{component!r} declares a stream without fields. Give it at least one.")
    if len(set(fields)) < len(fields):
        raise TopologyError(f"{component!r} declares a field twice in {tuple(fields)!r}. Rename one.")
    if not isinstance(fields, Mapping):
        return dict.fromkeys(fields)
    return {name: object if _is_own_class(declared) else declared for name, declared in fields.items()}


def _is_own_class(declared: Any) -> bool:
    """A column can hold such values only as objects."""
    known = ("builtins", "datetime", "decimal", "polars")
    return isinstance(declared, type) and declared.__module__.partition(".")[0] not in known
