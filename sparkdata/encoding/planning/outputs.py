"""From options and a source's columns to the arrays of an export, before any row is read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sparkdata.encoding.cells.classes import Classes
from sparkdata.encoding.cells.images import Images
from sparkdata.encoding.columns import Output, sole_image
from sparkdata.encoding.options import ColumnChoice, EncodingOptions, choices_in, keys_of
from sparkdata.encoding.planning.checks import (
    check_boxes_have_an_image,
    check_classes_are_used,
    check_extras,
    check_labels_are_hidden,
    warn_of_image_labels,
)
from sparkdata.encoding.planning.picks import output_of
from sparkdata.encoding.planning.remaining_columns import spelled_out
from sparkdata.encoding.source_columns import SourceColumns
from sparkdata.encoding.specs.base import LabelRules
from sparkdata.encoding.specs.media import Boxes, ClassesOfBoxes
from sparkdata.encoding.specs.text import Chat
from sparkdata.encoding.text.tokens import giving, tokenized
from sparkdata.errors import UsageError
from sparkdata.messages import quoted
from sparkdata.model.kinds.boxes import classes_slot
from sparkdata.model.padding import NO_LOSS
from sparkdata.model.slots import Container, Role, Slot


def lay_out(options: EncodingOptions, source: SourceColumns) -> list[Output]:
    def rules(array: str) -> LabelRules:
        classes = Classes(options.one_hot, options.classes_of(array))
        return LabelRules(classes, options.is_regression(array))

    labels = label_outputs(options.label, source, container_for(options), rules)
    check_classes_are_used(options, labels)
    extras = extra_outputs(options.extras, source)
    check_extras(extras)
    features = feature_outputs(options.features, labels + extras, source)
    check_labels_are_hidden(options, source, features, labels)
    check_boxes_have_an_image(features + labels + extras)
    warn_of_image_labels(labels)
    labels += _labels_of_tokens(features, labels, isinstance(options.features, dict))
    return _with_label_maps_aligned(features + labels + extras)


def container_for(options: EncodingOptions) -> Container:
    is_named = isinstance(options.features, dict) or isinstance(options.label, dict)
    has_two_labels = options.label and any(
        isinstance(choice, Chat) or getattr(choice, "loss_on", None)
        for choice in choices_in(options.features)
    )
    has_classes = any(
        getattr(each, "classes", None) is not None for each in choices_in(options.label)
    )
    is_multi = is_named or options.pack or has_two_labels or has_classes
    return "MultiDataSet" if is_multi else "DataSet"


def feature_outputs(features: Any, others: Sequence[Output], source: SourceColumns) -> list[Output]:
    """The columns of the `others`, labels and extras, are features only if they are named."""
    arrays = spelled_out(features, others, source)
    return _outputs("features", arrays, source)


def label_outputs(
    label: Any, source: SourceColumns, container: Container, rules: Callable[[str], LabelRules]
) -> list[Output]:
    if label is None:
        return []
    if not isinstance(label, dict):
        is_named = container == "MultiDataSet" and len(label) == 1 and not source.is_packed
        label = {source.find(keys_of(label[0])[0]).name if is_named else "labels": label}
    return _outputs("labels", label, source, rules)


def extra_outputs(extras: Any, source: SourceColumns) -> list[Output]:
    return _outputs("extras", extras or {}, source)


def _outputs(
    role: Role,
    arrays: Mapping[str, Sequence[ColumnChoice]],
    source: SourceColumns,
    rules: Callable[[str], LabelRules | None] = lambda name: None,
) -> list[Output]:
    """One for each name, and one more for the classes of boxes."""
    outputs = []
    for name, choices in arrays.items():
        own = [replace(c, classes=None) if isinstance(c, Boxes) else c for c in choices]
        outputs.append(output_of(role, name, own, source, rules(name)))
        if isinstance(boxes := choices[0], Boxes) and boxes.classes is not None:
            if (added := classes_slot(Slot(role, name)).name) in arrays:
                raise UsageError(
                    f"The classes of the boxes {quoted(name)} are named {quoted(added)}. "
                    "Give your array of that name another."
                )
            classes = [ClassesOfBoxes(boxes.classes)]
            outputs.append(output_of(role, added, classes, source, rules(added)))
    return outputs


def _labels_of_tokens(features: list[Output], labels: list[Output], is_named: bool) -> list[Output]:
    made = []
    for output in (o for o in features if (cell := tokenized(o)) and cell.has_labels):
        name = f"{output.name}_labels" if is_named or labels else "labels"
        if name in [each.name for each in features + labels]:
            raise UsageError(
                f"The labels of {output.slot} are named {quoted(name)}. Give your array of that "
                "name another."
            )
        made.append(Output("labels", name, output.dtype, giving(output.columns, "labels"), NO_LOSS))
    return made


def _with_label_maps_aligned(outputs: list[Output]) -> list[Output]:
    """A label map is cut to its size as its image is."""
    leader = sole_image(outputs)
    if not (leader and (image := leader.image)):
        return outputs

    def aligned(output: Output) -> Output:
        if not (output.image and output.image.is_label_map):
            return output
        column, size = output.columns[0], output.image.size
        is_cut_alike = size and image.size and size[0] * image.size[1] == size[1] * image.size[0]
        if (size and not image.size) or (image.resize == "crop" and not is_cut_alike):
            raise UsageError(
                f"The label map {quoted(column.name)} would not cover the same part of the picture "
                f"as {quoted(leader.columns[0].name)}. Give both the same size, or neither one."
            )
        cell = Images(replace(output.image, resize=image.resize))
        return replace(output, columns=(replace(column, cell=cell),))

    return list(map(aligned, outputs))
