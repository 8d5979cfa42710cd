"""What the encoder asks of each kind of column."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

import numpy as np
import pyarrow as pa

from sparkdata.encoding.cells.parsing import has_numbers
from sparkdata.encoding.cells.problems import Problems
from sparkdata.model.kinds.registry import KindName
from sparkdata.sources.chunk import Use

MAX_EXAMPLE_BYTES = 256 << 20  # beyond this, a mistake is likelier than a need


@dataclass(frozen=True)
class Cell(ABC):
    """How a column's values are encoded. A subclass lists its kinds in `encoding.py`."""

    one_hot = False
    makes_steps = False  # of one value, where other sequences come from lists
    step_name = "step"  # for errors
    fits_on_subset = True  # otherwise on all rows, so that the splits of a source agree
    alone_as = ""  # if it cannot share an array with other columns: what it is, for that error

    @property
    def array_kind(self) -> KindName | None:
        """None for numbers and ids, whose array's kind depends on all of its columns."""
        return None

    @property
    def cardinality(self) -> int | None:
        """How many ids it has, if it gives ids."""
        return None

    @property
    def use(self) -> Use:
        return "value"

    @property
    def lasting_steps(self) -> list[str]:
        """What it does that reading back does not undo, and that must not be done twice."""
        return []

    def accepts(self, kind: pa.DataType) -> bool:
        """Whether it can encode values of this type."""
        return has_numbers(kind)

    def expectation(self, kind: pa.DataType) -> str | None:
        """Ends the error for a type that it does not accept, if the general advice does not fit."""
        return None

    @abstractmethod
    def encode(self, array: pa.Array, dtype: np.dtype[Any], problems: Problems) -> Any:
        """A row for each value. A bad value is added to `problems`, and gets a placeholder."""

    def to_json(self) -> dict[str, Any]:
        """By default its fields, of which one is `kind`. docs/format.md gives the format."""
        return {key: list(v) if isinstance(v, tuple) else v for key, v in asdict(self).items()}

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> Self:
        """Must open whatever any release wrote: a field that is absent gets its default."""
        own = {field.name: entry[field.name] for field in fields(cls) if field.name in entry}
        return cls(**{key: tuple(v) if isinstance(v, list) else v for key, v in own.items()})

    def as_specified(self) -> Self:
        """Without what was fitted or found in the source, for comparing it with a new spec."""
        return self

    # The rest is for cells that need a pass over the rows, in which each task fills a summary.

    @property
    def is_fitted(self) -> bool:
        return True

    @property
    def has_large_summary(self) -> bool:
        """Whether all tasks' summaries together could swamp the driver."""
        return False

    def new_summary(self) -> Any:
        """An empty one. Its `absorb` takes in another."""
        raise NotImplementedError

    def count(self, column: str, array: pa.Array, summary: Any) -> None:
        raise NotImplementedError

    def check(self, column: str, summary: Any) -> None:
        """Refuses a summary, finished or not, that no more rows could make usable."""
        return

    def trimmed(self, column: str, summary: Any) -> Any:
        """The summary of all rows, without what `fit` would ignore."""
        return summary

    def fit(self, column: str, summary: Any, dtype: np.dtype[Any]) -> Self:
        return self
