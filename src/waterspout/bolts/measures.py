"""What `Aggregate` and `WindowAggregate` can compute. Nulls are left out of every measure of a field."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, TypeAlias

from waterspout import Input, TopologyError, suggest

Operation: TypeAlias = Literal["count", "sum", "min", "max", "distinct", "repeats"]


class Part(NamedTuple):
    """One running value per key. Measures that need the same one share it."""

    operation: Operation
    field: str | None

    @property
    def column(self) -> str:
        return f"#{self.operation}" if self.field is None else f"#{self.operation} {self.field}"


ROW_COUNT = Part("count", None)


@dataclass(frozen=True, repr=False)
class Measure:
    field: str | None
    operations: ClassVar[tuple[Operation, ...]]

    @property
    def parts(self) -> list[Part]:
        return [Part(operation, self.field) for operation in self.operations]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({'' if self.field is None else repr(self.field)})"


class Count(Measure):
    """The number of tuples, or of those in which `field` isn't null."""

    operations = ("count",)

    def __init__(self, field: str | None = None) -> None:
        super().__init__(field)


class Sum(Measure):
    """The sum of numbers, or 0 of none. Integers and decimals add up exactly."""

    operations = ("sum",)


class Mean(Measure):
    """The mean of numbers as a float, or null of none."""

    operations = ("sum", "count")


class Min(Measure):
    """The least number, text or time, or null of none. NaN counts only where there is nothing else."""

    operations = ("min",)


class Max(Measure):
    """The greatest number, text or time, or null of none. NaN counts only where there is nothing else."""

    operations = ("max",)


class Distinct(Measure):
    """How many different values there were: counted by 64-bit fingerprints, not estimated."""

    operations = ("distinct",)


class MaxRepeats(Measure):
    """How often the most frequent value came, such as the page views of the busiest visitor."""

    operations = ("repeats",)


def check_measures(
    bolt: str, measures: Mapping[str, Measure], inputs: Sequence[Input], leading: Sequence[str]
) -> tuple[str, ...]:
    """Refuses measures that these inputs can't serve. Returns the output fields, which start with `leading`."""
    if not measures:
        raise TopologyError(f"{bolt} has nothing to compute. Name its measures, as in views=Count().")
    for name, measure in measures.items():
        if not isinstance(measure, Measure):
            raise TopologyError(f"{name}={measure!r} is no measure. Write it as {name}=Count() or {name}=Sum('field').")
        if name in leading:
            raise TopologyError(f"{bolt} already emits a field {name!r}. Give {measure!r} another name.")
        for edge in inputs:
            if measure.field not in edge.fields and measure != Count():
                raise TopologyError(
                    f"{name}={measure!r} names no field of {edge.source!r}. {suggest(str(measure.field), edge.fields)}"
                )
    return (*leading, *measures)
