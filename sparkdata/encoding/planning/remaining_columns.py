"""What `...` stands for among the features: every column that is not named elsewhere."""

import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from sparkdata.encoding.columns import Output
from sparkdata.encoding.options import ColumnChoice, choices_in, keys_of
from sparkdata.encoding.source_columns import SourceColumns
from sparkdata.encoding.specs.numbers import Numeric
from sparkdata.errors import UsageError
from sparkdata.messages import quoted

_POSITIONAL = re.compile(r"_c\d+")

logger = logging.getLogger(__name__)


def spelled_out(
    features: Any, taken: Sequence[Output], source: SourceColumns
) -> dict[str, list[ColumnChoice]]:
    """The columns of each feature array, with no `...` left."""
    arrays = features if isinstance(features, dict) else {"features": features or (...,)}
    keys = [key for choice in choices_in(arrays) for key in keys_of(choice)]
    others: list[str] = []
    if ... in keys:
        named = {source.find(key).name for key in keys if key is not ...}
        named |= {column.name for output in taken for column in output.columns}
        named |= {source.partition.name} if source.partition else set()
        others = other_columns(source, named)
        for name in sorted(set(source.names) - named - set(others)):
            logger.info(
                "Left out %s, a row index. To keep it, name it among the features.", quoted(name)
            )

    def expanded(choice: ColumnChoice) -> list[ColumnChoice]:
        if ... not in keys_of(choice):
            return [choice]
        return [replace(choice, column=n) if isinstance(choice, Numeric) else n for n in others]

    spelled = {name: [c for one in given for c in expanded(one)] for name, given in arrays.items()}
    for name in (name for name, choices in spelled.items() if not choices):
        roles = dict.fromkeys("label" if o.role == "labels" else o.role for o in taken)
        but = f" but the {' and the '.join(roles)}" * bool(taken)
        raise UsageError(
            f"The source has no columns left for {quoted(name)}."
            if features
            else f"The source has no columns{but} to export."
        )
    return spelled


def other_columns(source: SourceColumns, named: Collection[str]) -> list[str]:
    """Without a row index: in a table sorted by class, that would give the label away."""
    named = {*named, source.partition.name} if source.partition else named
    others = [name for name in source.names if name not in named]
    unnamed = list(filter(_POSITIONAL.fullmatch, source.names))
    indices = set(source.row_index)
    # A header with a blank corner. Beside a single named column, it may be all the data there is.
    if unnamed == source.names[:1] == ["_c0"] and len(source.names) > 2:
        indices.add("_c0")
    return [name for name in others if name not in indices]
