"""Turns a list of Kafka messages into a frame, and sets aside those that can't be decoded."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec

from waterspout import TopologyError, WaterspoutError, suggest
from waterspout.connectors.service import extra

with extra("kafka"):
    from confluent_kafka import Message

if TYPE_CHECKING:
    from polars import DataFrame, Series

FORMATS = {"text": str, "bytes": bytes, "json": None}
METADATA = {"key": bytes, "topic": str, "partition": int, "offset": int, "time": float}
_POLARS_TYPES: dict[str, Any] = {
    "Boolean": bool,
    **{f"Int{n}": Annotated[int, msgspec.Meta(ge=-(2 ** (n - 1)), le=2 ** (n - 1) - 1)] for n in (8, 16, 32, 64)},
    **{f"UInt{n}": Annotated[int, msgspec.Meta(ge=0, le=2**n - 1)] for n in (8, 16, 32)},
    "Float32": float,
    "Float64": float,
    "String": str,
    "Categorical": str,
    "Binary": bytes,
    "Date": date,
}

Reject = Callable[[Message, str], None]


class Decoder:
    """`outputs` holds the value's field, or the chosen members of a JSON object, and then the metadata."""

    def __init__(self, format: str, fields: dict[str, Any], metadata: Sequence[str]) -> None:
        if format not in FORMATS:
            raise TopologyError(f"KafkaSpout has no format {format!r}. {suggest(format, FORMATS)}")
        if format != "json" and len(fields) > 1:
            raise TopologyError(f"A message in the format {format!r} is one field. For several, use format='json'.")
        self._format = format
        self._splits_object = format == "json" and bool(fields)
        self._fields = fields or {"value": None}
        if format != "json":
            self._fields = dict.fromkeys(self._fields, FORMATS[format])
        for name in metadata:
            if name not in METADATA:
                raise TopologyError(f"Kafka messages have no metadata {name!r}. {suggest(name, METADATA)}")
            if name in self._fields:
                raise TopologyError(f"KafkaSpout has {name!r} in both `fields` and `metadata`. Remove one.")
        self._metadata = {name: METADATA[name] for name in metadata}
        for name, kind in self._fields.items():
            _check_member(name, kind)
        plain = {name: kind if _is_plain(kind) else None for name, kind in self._fields.items()}
        self.outputs = plain | self._metadata
        self.makes_frames = all(plain.values())
        """JSON members without a plain type may differ from message to message, so they travel as rows."""

    def frame(self, messages: list[Message], reject: Reject) -> DataFrame:
        import polars as pl

        if self._format == "json":
            from waterspout import rows_to_frame

            return rows_to_frame(self.rows(messages, reject), self.outputs)
        (name,) = self._fields
        values = pl.Series(name, list(map(Message.value, messages)), dtype=pl.Binary)
        if self._format == "text":
            try:
                values = values.cast(pl.String)
            except pl.exceptions.PolarsError:
                return self.frame([message for message in messages if _is_text(message, reject)], reject)
        return pl.DataFrame([values, *(self._metadata_column(name, messages) for name in self._metadata)])

    def rows(self, messages: list[Message], reject: Reject) -> list[tuple[Any, ...]]:
        decode, getters = self._decode_json, [_getter(name) for name in self._metadata]
        as_row = msgspec.structs.astuple if self._splits_object else lambda value: (value,)
        rows = []
        for message in messages:
            try:
                row = as_row(decode(b"null" if (value := message.value()) is None else value))
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                reject(message, f"is not the JSON that was expected: {error}")
            else:
                rows.append((*row, *[get(message) for get in getters]) if getters else row)
        return rows

    def _metadata_column(self, name: str, messages: list[Message]) -> Series:
        import polars as pl

        return pl.Series(name, list(map(_getter(name), messages)), dtype=self._metadata[name])  # type: ignore[arg-type]

    @cached_property
    def _decode_json(self) -> Callable[[bytes], Any]:
        if not self._splits_object:
            return msgspec.json.Decoder().decode
        members = {f"member{index}": name for index, name in enumerate(self._fields)}
        declared: list[Any] = list(map(_json_type, self._fields.values()))
        try:
            optional = [(member, kind | None, None) for member, kind in zip(members, declared, strict=True)]
            return msgspec.json.Decoder(msgspec.defstruct("Message", optional, rename=members, gc=False)).decode
        except (TypeError, ValueError) as error:
            raise WaterspoutError(f"The `fields` of KafkaSpout can't be read from JSON: {error}") from None


def _is_polars(kind: Any) -> bool:
    return type(kind).__module__.startswith("polars.")


def _is_plain(kind: Any) -> bool:
    return _is_polars(kind) or kind in (bool, int, float, str, bytes)


def _json_type(kind: Any) -> Any:
    """What msgspec is to decode, so that a value which doesn't fit its column fails with its own message."""
    if not _is_polars(kind):
        return Any if kind is None else _POLARS_TYPES["Int64"] if kind is int else kind
    if (name := kind.base_type().__name__) == "Enum" and not isinstance(kind, type):
        return Literal[tuple(kind.categories)]
    return _POLARS_TYPES.get(name, kind)


def _check_member(name: str, kind: Any) -> None:
    """msgspec accepts a class that it doesn't know, and then refuses every value that isn't an instance."""

    def check_unknown(unknown: type) -> dict[str, Any]:
        if not any(issubclass(plain, unknown) for plain in (bool, int, float, str, list, dict)):
            raise TypeError
        return {"title": name}

    try:
        msgspec.json.schema(_json_type(kind), schema_hook=check_unknown)
    except TypeError:
        raise TopologyError(
            f"KafkaSpout can't read the member {name!r} from JSON as {kind!r}. Declare a Python type such as int, "
            f"datetime or list[str], None for any value, or one of Polars' {', '.join(_POLARS_TYPES)} or Enum([...])."
        ) from None


def _getter(name: str) -> Callable[[Message], Any]:
    return _time if name == "time" else getattr(Message, name)


def _time(message: Message) -> float | None:
    known, milliseconds = message.timestamp()
    return milliseconds / 1000 if known else None


def _is_text(message: Message, reject: Reject) -> bool:
    try:
        (message.value() or b"").decode()
    except UnicodeDecodeError as error:
        reject(message, f"is not UTF-8 text: {error}")
        return False
    return True
