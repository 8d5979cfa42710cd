"""What is refused once an export's arrays are laid out."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparkdata.encoding.cells.categories import Categories
from sparkdata.encoding.cells.cell import MAX_EXAMPLE_BYTES
from sparkdata.encoding.cells.classes import NO_ONE_HOT, Classes
from sparkdata.encoding.cells.numbers import integer_range
from sparkdata.encoding.columns import Column, Output, sole_image
from sparkdata.encoding.options import EncodingOptions
from sparkdata.encoding.source_columns import SourceColumns
from sparkdata.encoding.specs.text import Pack
from sparkdata.errors import SparkDataWarning, UsageError
from sparkdata.messages import column_spec, named, phrase, quoted
from sparkdata.model.packed import POSITION_IDS, SEGMENT_IDS

_MAX_ONE_HOT_WIDTH = 100_000


def check_classes_are_used(options: EncodingOptions, labels: Sequence[Output]) -> None:
    with_classes = {o.name for o in labels if isinstance(o.columns[0].cell, Classes)}
    for name in ("num_classes", "classes"):
        given = getattr(options, name)
        if given is None or (with_classes and not isinstance(given, dict)):
            continue
        if not labels:
            raise UsageError(named(name), phrase(" needs a label: name its column with {label}."))
        if not with_classes or set(given) - with_classes:
            raise UsageError(
                named(name),
                " is given for a label that is stored as it is. A class label is the bare name ",
                phrase(
                    "of a column of single values, or an {} of them.", column_spec("sd.Sequence")
                ),
            )


def check_labels_are_hidden(
    options: EncodingOptions, source: SourceColumns, features: list[Output], labels: list[Output]
) -> None:
    """Refuses a label that is also a feature, but for autoencoders and language models."""
    inputs = [{column.name for column in output.columns} for output in features]
    seen = set().union(*inputs)
    is_copy = seen <= {column.name for output in labels for column in output.columns}
    by_index = {source.find(key).name for key in options.feature_keys if isinstance(key, int)}
    for output in labels:
        names = {column.name for column in output.columns}
        is_wide = len(names) > 1 or output.is_sequence or output.columns[0].shape != ()
        shared = names & (by_index if output.is_sequence else seen)
        is_class = isinstance(output.columns[0].cell, Classes) and not is_wide
        if shared and (is_class or not (is_copy or (is_wide and names in inputs))):
            raise UsageError(
                f"The label {quoted(min(shared))} is also a feature, so the model would see the ",
                phrase("answer. Leave it out of {features}. "),
                "If that is meant, copy the column under another name.",
            )


def warn_of_image_labels(labels: Sequence[Output]) -> None:
    for output in labels:
        if output.image and not output.image.is_label_map:
            warning = SparkDataWarning(
                f"The label {quoted(output.columns[0].name)} is an image, so its values are "
                "blended as it is resized. If they are classes, use ",
                column_spec("sd.Mask"),
                ".",
            )
            warnings.warn(warning, stacklevel=3)


def check_boxes_have_an_image(outputs: Sequence[Output]) -> None:
    for output in outputs:
        if output.kind == "boxes" and not sole_image(outputs):
            raise UsageError(
                f"The boxes {quoted(output.columns[0].name)} belong to an image, so ",
                phrase("{features} must have exactly one {}.", column_spec("sd.Image")),
            )


def check_extras(extras: Sequence[Output]) -> None:
    names = {output.name for output in extras}
    for output in extras:
        if output.is_sequence and (mask := f"{output.name}_mask") in names:
            raise UsageError(
                f"The extra {quoted(output.name)} is a sequence, whose mask loads as "
                f"{quoted(mask)}. Give the extra {quoted(mask)} another name."
            )


def check_packable(outputs: Sequence[Output], pack: Pack | None) -> None:
    if not pack:
        return
    for output in outputs:
        if not output.is_sequence:
            raise UsageError(
                named("pack"),
                f" joins several examples into one row, so every array must be a sequence, but "
                f"{output.slot} (from {quoted(output.columns[0].name)}) is not. Leave it out, "
                "or give it a value for each token, as a list or ",
                column_spec("sd.Sequence"),
                ".",
            )
        if output.name in (POSITION_IDS.name, SEGMENT_IDS.name):
            raise UsageError(
                named("pack"), f" adds an array {quoted(output.name)}. Give yours another name."
            )
    size = sum(output.nbytes for output in outputs) * pack.length
    if size > MAX_EXAMPLE_BYTES:
        raise UsageError(
            f"One packed row would take {size >> 20:,} MB, and the limit is "
            f"{MAX_EXAMPLE_BYTES >> 20} MB. Give ",
            named("pack"),
            " a smaller length.",
        )


def check_sharing(columns: Sequence[Column]) -> None:
    cells = [(c.name, c.cell) for c in columns if isinstance(c.cell, Categories)]
    named = {cell.shared_as: (name, cell) for name, cell in cells if cell.shared_as}
    for name, cell in cells:
        other, theirs = named.get(cell.shared_as or name, (name, cell))
        if theirs.shared_as != cell.shared_as and not cell.hash_buckets:
            raise UsageError(
                f"The vocabulary of {quoted(other)} is named {quoted(name)}, as is that of the "
                "column of that name. To share one, give both specs ",
                column_spec(f"vocabulary={quoted(name)}"),
                "; or else choose another name.",
            )
        limits = [f"min_count={c.min_count}, max_size={c.max_size}" for c in (cell, theirs)]
        if cell.shared_as and limits[0] != limits[1]:
            raise UsageError(
                f"{quoted(name)} ({limits[0]}) and {quoted(other)} ({limits[1]}) share the "
                f"vocabulary {quoted(cell.shared_as)}. Give both the same limits."
            )


def check_sizes(output: Output) -> None:
    """Runs twice: before any row is read, and again once shapes and vocabularies are known."""
    for column in output.columns:
        count = column.cardinality or 0
        if column.is_one_hot and not column.is_multi_hot and count > _MAX_ONE_HOT_WIDTH:
            raise UsageError(
                f"{quoted(column.name)} would take {count:,} one-hot columns, "
                f"and the limit is {_MAX_ONE_HOT_WIDTH:,}. Store indices instead: ",
                phrase(
                    "{} for a label, and an array of its own for a Categorical, as in {}.",
                    NO_ONE_HOT,
                    column_spec('features={"ids": [...], ...}'),
                ),
            )
        if count and not column.is_one_hot and count - 1 > _largest_integer(output.dtype):
            raise UsageError(
                f"{output.dtype} cannot hold the {count:,} ids of {quoted(column.name)}."
            )
    if output.nbytes > MAX_EXAMPLE_BYTES:
        raise UsageError(
            f"One example of {quoted(output.columns[0].name)} would take "
            f"{output.nbytes >> 20:,} MB, and the limit is {MAX_EXAMPLE_BYTES >> 20} MB. "
            "A batch holds it dense: use fewer values, "
            "or export a sparse vector's indices as a Sequence."
        )


def _largest_integer(dtype: np.dtype[Any]) -> int:
    return 2 << np.finfo(dtype).nmant if dtype.kind == "f" else integer_range(dtype)[1]
