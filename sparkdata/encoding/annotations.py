"""Label maps and boxes, which must follow what an export does to their image."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from sparkdata.encoding.cells.boxes import CHECK_FORMAT, Corners
from sparkdata.encoding.cells.images import Images
from sparkdata.encoding.cells.problems import Problem, Problems, in_lists, report_failures
from sparkdata.encoding.columns import Column, Output, sole_image
from sparkdata.encoding.lengths import Steps, check_equally_long
from sparkdata.messages import Message, column_spec, phrase
from sparkdata.model.arrays import NdArray, bounds, joined_ranges
from sparkdata.model.kinds.base import AnyArray
from sparkdata.model.kinds.boxes import classes_slot
from sparkdata.model.kinds.ragged import Ragged
from sparkdata.model.slots import Slot
from sparkdata.sources.images.label_maps import aligned, placement_of
from sparkdata.sources.images.loading import EncodedImage
from sparkdata.sources.images.opening import each_image
from sparkdata.sources.images.orientation import flips_of
from sparkdata.sources.images.pixels import centre
from sparkdata.transforms.boxes import has_area

_OVERHANG = 0.5  # pixels that rounding may have added, and that are cut off
_UPRIGHT = phrase(
    " EXIF turns this photo: if the boxes were drawn on it as a viewer shows it, pass {}.",
    column_spec('drawn_on="upright"'),
)

Read: TypeAlias = Callable[[Column], pa.Array]


def read_aligned(
    column: Column, outputs: Sequence[Output], read: Read, problems: Problems
) -> pa.Array:
    """The column's values. Label maps are turned to lie as their images do, or have a problem."""
    cell, array = column.cell, read(column)
    if not (isinstance(cell, Images) and cell.format.is_label_map):
        return array
    if not (image := sole_image(outputs)):
        return array
    files, failures = array.to_pylist(), dict[int, str]()
    for row, photo in each_image(placement_of, read(image.columns[0]).to_pylist(), {}):
        align, failed = partial(aligned, photo, cell.format.drawn_on), dict[int, str]()
        for _, data in each_image(align, [files[row]], failed):
            files[row] = data
        if failed:
            failures[row] = failed[0]
    report_failures(problems, failures)
    return pa.array(files, pa.large_binary())


def placed_boxes(
    outputs: Sequence[Output],
    read: Read,
    encoded: Mapping[Slot, AnyArray],
    steps: Steps,
    problems: dict[str, Problems],
) -> Steps:
    """The boxes on their image as it is `encoded`, and the classes of those that are left."""
    if not (image := sole_image(outputs)):
        return {}
    placed: Steps = {}
    classes = {output.slot: output for output in outputs if output.kind == "box_classes"}
    for output in outputs:
        column = output.columns[0]
        if not isinstance(column.cell, Corners):
            continue
        (boxes,), files = steps[output.slot], read(image.columns[0])
        corners, sizes = _on_upright_images(boxes, column.cell, files, problems[column.name])
        corners = _on_stored_images(corners, sizes, boxes.lengths, image, encoded[image.slot])
        is_kept = has_area(corners)
        offsets = bounds(is_kept)[boxes.offsets]
        placed[output.slot] = [Ragged(corners[is_kept].T, offsets)]
        if other := classes.get(classes_slot(output.slot)):
            (numbers,) = steps[other.slot]
            check_equally_long([column, *other.columns], [boxes, numbers], problems, unit="items")
            # In a row that is bad for its count, any classes will do.
            places = joined_ranges(numbers.offsets[:-1], boxes.lengths)[is_kept]
            values = np.append(numbers.values, 0).take(places, mode="clip")
            placed[other.slot] = [Ragged(values, offsets)]
    return placed


def _on_upright_images(
    boxes: Ragged, cell: Corners, files: pa.Array, problems: Problems
) -> tuple[NdArray, NdArray]:
    """Corners [boxes, 4], and each image's upright width and height."""
    found = dict(each_image(placement_of, files.to_pylist(), {}))
    each = [found.get(row, ((1, 1), 1)) for row in range(len(files))]  # 1: a bad row already
    rows = np.arange(len(files)).repeat(boxes.lengths)
    sizes = np.array([size[::-1] for size, _ in each]).reshape(-1, 2)
    turns = np.array([turn if cell.drawn_on == "stored" else 1 for _, turn in each], int)
    return _upright(boxes.values.T, sizes[rows], turns[rows], boxes.offsets, problems), sizes


def _on_stored_images(
    corners: NdArray, sizes: NdArray, counts: NdArray, image: Output, stored: Any
) -> NdArray:
    """After the crop and the resize that gave the `stored` images. A crop may empty some boxes."""
    wanted = image.image
    assert wanted
    windows = np.hstack([0 * sizes, sizes])
    if wanted.size and wanted.resize == "crop":
        windows = np.array([centre(w, h, wanted.size[::-1]) for w, h in sizes]).reshape(-1, 4)
    if not wanted.size:
        kept = [EncodedImage.of(bytes(v)).size if v else (1, 1) for v in stored.views()]
    targets = np.reshape([wanted.size] * len(sizes) if wanted.size else kept, (-1, 2))
    starts, stops, targets = (
        np.tile(pairs.repeat(counts, 0), 2)
        for pairs in (windows[:, :2], windows[:, 2:], targets[:, ::-1])
    )
    return np.asarray(((corners - starts) * (targets / (stops - starts))).clip(0, targets))


def _upright(
    corners: NdArray, sizes: NdArray, turns: NdArray, offsets: NdArray, problems: Problems
) -> NdArray:
    """Each box has its image's upright width and height, and its EXIF orientation."""
    is_swapped, limits = turns[:, None] >= 5, np.tile(sizes, 2)
    swapped = np.where(is_swapped, corners[:, [1, 0, 3, 2]], corners)
    inside = swapped.clip(0, limits)
    outside = np.flatnonzero((abs(swapped - inside) > _OVERHANG).any(1) | ~has_area(inside))

    def reason(index: int) -> str:
        at = outside[index]
        width, height = sizes[at, ::-1] if is_swapped[at, 0] else sizes[at]
        return Message(
            f"expected a box inside its image, which is {width} pixels wide and {height} high, "
            "found one from ({:g}, {:g}) to ({:g}, {:g}). ".format(*corners[at]),
            CHECK_FORMAT,
            _UPRIGHT if turns[at] > 1 else "",
        )

    problems += in_lists([Problem(outside, reason)], offsets, "box")
    is_flipped = np.tile(np.array([flips_of(turn)[::-1] for turn in range(9)])[turns], 2)
    return np.where(is_flipped, limits - inside[:, [2, 3, 0, 1]], inside)
