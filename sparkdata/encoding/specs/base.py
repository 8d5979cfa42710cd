"""What a spec is told of the column that it names, and what it answers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from sparkdata.arguments import refusal, whole_number
from sparkdata.encoding.buffers import is_list, plain_type
from sparkdata.encoding.cells.classes import Classes
from sparkdata.encoding.cells.images import Images
from sparkdata.encoding.cells.lists import Shape
from sparkdata.encoding.cells.numbers import Numbers
from sparkdata.encoding.cells.vectors import is_vector
from sparkdata.encoding.columns import Column, StepLimit
from sparkdata.encoding.source_columns import column_key
from sparkdata.sources.chunk import SEQUENCE_FIELD, SPARSE_FIELD
from sparkdata.sources.images.formats import ImageFormat


class LabelRules(NamedTuple):
    classes: Classes  # what a class label in this array gets
    regression: bool
    pad_value: float | None = None  # of the stored array that is reused


@dataclass(frozen=True)
class Pick:
    """A column, and what its spec says of the array that it goes into."""

    column: Column
    dtype: str | None = None  # as stated
    is_integer: bool = False  # tokens, which stay integers unless told otherwise
    one_hot: bool | None = None  # as stated
    pad_value: float | None = None  # as stated


class Choice(NamedTuple):
    """A column of the source that was chosen for an array."""

    name: str
    field: pa.Field
    label: LabelRules | None  # if that array is a label
    key: str | int = ""  # as it was given

    @property
    def type(self) -> pa.DataType:
        return self.field.type

    @property
    def steps(self) -> StepLimit | None:
        """Set if the source marks the column as one channel of a sequence."""
        return StepLimit() if SEQUENCE_FIELD.keys() & (self.field.metadata or {}) else None

    @property
    def shape(self) -> Shape | None:
        return (1,) if self.steps else shape_in(self.type)

    @property
    def classes(self) -> Classes | None:
        return self.label.classes if self.label and not self.label.regression else None

    def by_default(self) -> Pick:
        """For a bare name or index."""
        if stated := ImageFormat.from_field(self.field):
            return self.images(stated)
        if self.classes and (self.steps or self.shape == ()):
            return Pick(Column(self.name, self.classes, (), self.steps))
        return Pick(self.numbers(Numbers(), self.shape, self.steps))

    def numbers(self, cell: Numbers, shape: Shape | None, steps: StepLimit | None = None) -> Column:
        """Vectors count as sparse unless the rows that tell their shape show otherwise."""
        is_marked = SPARSE_FIELD.keys() & (self.field.metadata or {})
        is_sparse = bool(is_marked or is_vector(plain_type(self.type))) and cell.keeps_zeros
        return Column(self.name, cell, shape, steps, is_sparse=is_sparse)

    def images(self, wanted: ImageFormat) -> Pick:
        return Pick(Column(self.name, Images(wanted), wanted.shape), wanted.dtype)


class Spec(ABC):
    if TYPE_CHECKING:
        column: Any  # but Tokens has several

    def __post_init__(self) -> None:
        set_fields(self, column=column_key(self.column))

    @property
    def _keys(self) -> tuple[Any, ...]:
        """The names, indices or `...` of its columns."""
        return self.column._keys if isinstance(self.column, Spec) else (self.column,)

    @abstractmethod
    def _pick(self, choice: Choice) -> Pick:
        """How a column that it names is encoded."""


def shape_in(kind: pa.DataType) -> Shape | None:
    """What the type alone says of a value's shape."""
    if isinstance(kind, pa.FixedShapeTensorType):
        return tuple(kind.shape)
    kind = plain_type(kind)
    if pa.types.is_fixed_size_list(kind) and kind.list_size:
        inner = shape_in(kind.value_type)
        return None if inner is None else (kind.list_size, *inner)
    return None if is_list(kind) or is_vector(kind) else ()


def optional_size(name: str, value: Any, minimum: int) -> int | None:
    size = None if value is None else whole_number(name, value, minimum)
    if size and size >= 2**63:
        raise refusal(name, "below 2**63", size)
    return size


def set_fields(spec: Any, **values: Any) -> None:
    """Replaces what was given with its checked form, although the dataclass is frozen."""
    for name, value in values.items():
        object.__setattr__(spec, name, value)
