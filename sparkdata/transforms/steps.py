"""A loader's `augment=` and `preprocessor=`, as a list of steps for each array."""

import copy
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from sparkdata.arguments import did_you_mean, shown
from sparkdata.errors import DataError, UsageError
from sparkdata.messages import Option, printable
from sparkdata.model.arrays import NdArray
from sparkdata.model.kinds.registry import kind_of
from sparkdata.model.schema import Schema, image_facts, numeric_arrays
from sparkdata.model.slots import Slot
from sparkdata.transforms.augmentation import Augmentation, Move, PadToBatch, Shape
from sparkdata.transforms.colour import ColorJitter, ColourStep, Paint
from sparkdata.transforms.draws import Draws, global_generators_kept, seed_global_generators
from sparkdata.transforms.normalizers import Normalizer, sole_array
from sparkdata.transforms.per_image import PerImage
from sparkdata.transforms.scaling import Scaling

_SEEDED = Augmentation | ColourStep | PerImage  # by the example


@dataclass(frozen=True)
class Call:
    """A function of the user's. One in `augment=` has a purpose, as a Move does, and is seeded."""

    function: Any  # of a batch, or else a PerImage, which always has a purpose
    purpose: str | None

    def apply(self, array: NdArray, slot: Slot, draws: Draws) -> NdArray:
        """Call a seeded one in the thread that owns the global generators."""
        if self.purpose is None:
            returned = self.function(array)
        else:
            with global_generators_kept():
                seed_global_generators(draws.batch_seed(self.purpose))
                returned = self.function(array)
        result = np.asarray(returned)
        if result.dtype.kind not in "biufc" or result.shape[:1] != array.shape[:1]:
            found = f"shape {list(result.shape)}" if result.ndim else shown(returned)
            name = getattr(self.function, "__name__", type(self.function).__name__)
            raise DataError(
                f"{name} was given {slot} of {len(array)} examples "
                f"and must return an array of as many, but it returned {found}."
            )
        # Copied, because the function may write into the same array for the next batch.
        native = result.dtype.newbyteorder("=")
        return array if returned is array else np.array(result, native, order="C")


Step: TypeAlias = Move | Paint | Scaling | Call


class Steps:
    """The arguments, checked."""

    def __init__(self, augment: Any, preprocessor: Any) -> None:
        self._given = [*_parse("augment", augment), *_parse("preprocessor", preprocessor)]
        with_calls = {argument for argument, _, step in self._given if _is_function(step)}
        self.has_calls, self.has_seeded_calls = bool(with_calls), "augment" in with_calls
        self.per_image = [step for *_, step in self._given if isinstance(step, PerImage)]
        self.needs_ids = self.has_seeded_calls or any(
            isinstance(s, _SEEDED) for *_, s in self._given
        )
        self.has_moves = any(isinstance(step, Augmentation) for *_, step in self._given)
        self.pads_to_batch = any(isinstance(step, PadToBatch) for *_, step in self._given)

    def __bool__(self) -> bool:
        return bool(self._given)

    def of(self, slots: Sequence[Slot], schema: Schema | None) -> dict[Slot, list[Step]]:
        """For a batch of these arrays of numbers. Those with nothing to do are left out."""
        facts, described = (image_facts(schema), numeric_arrays(schema)) if schema else ({}, {})
        maps = [slot for slot in slots if slot in facts and facts[slot].is_label_map]
        objects = [slot for slot, array in described.items() if kind_of(array).lists_objects]
        steps: dict[Slot, list[Step]] = {}
        seen: Counter[tuple[Slot, str]] = Counter()

        def purpose(slot: Slot, kind: str) -> str:
            seen[slot, kind] += 1
            return f"{kind}/{seen[slot, kind] - 1}"

        for argument, name, given in self._given:
            # Boxes follow their image in a stage of their own.
            own = [s for s in slots if s not in objects or name or isinstance(given, Normalizer)]
            for slot in _targets(argument, name, given, own, maps):
                step: Step
                order = described[slot].channel_order if slot in described else None
                if isinstance(given, Augmentation):
                    step = Move(given, purpose(slot, type(given).__name__), slot in maps)
                elif isinstance(given, Normalizer):
                    step = given._scaling(slot, order)
                elif isinstance(given, ColourStep):
                    step = Paint(
                        given, purpose(slot, type(given).__name__), str(slot), order == "BGR"
                    )
                elif isinstance(given, PerImage):
                    if objects or self.pads_to_batch or (maps and name is None):
                        given._check_stays_in_place(slot)
                    step = Call(given, purpose(slot, "PerImage"))
                else:
                    step = Call(given, purpose(slot, "function") if argument == "augment" else None)
                steps.setdefault(slot, []).append(step)
        return {slot: _moves_first(own) for slot, own in steps.items()}


def _moves_first(steps: Sequence[Step]) -> list[Step]:
    """Puts moves ahead of the paints that they do not alter, so that a decoder can make them."""
    ordered: list[Step] = []
    for step in steps:
        place = len(ordered)
        while place and _may_precede(step, ordered[place - 1]):
            place -= 1
        ordered.insert(place, step)
    is_padded = False
    for place, step in enumerate(ordered):
        is_padded |= isinstance(step, Move) and step.pads_to_batch
        if is_padded and isinstance(step, Paint):
            ordered[place] = replace(step, is_padded=True)
    return ordered


def _may_precede(move: Step, paint: Step) -> bool:
    if not (isinstance(move, Move) and isinstance(paint, Paint)):
        return False
    return move.pads_to_batch or (move.keeps_size and isinstance(paint.step, ColorJitter))


def shape_after(steps: Sequence[Step], shape: Shape, mask_shape: Shape | None, slot: Slot) -> Shape:
    """Checks the steps against a shape, up to the first function: its result is unknown."""
    for step in steps:
        if isinstance(step, Call):
            break
        if isinstance(step, Move):
            shape = step.shape_after(shape, str(slot))
        else:
            step.check(shape, mask_shape, str(slot))
    return shape


def _is_function(step: Any) -> bool:
    return not isinstance(step, _SEEDED | Normalizer)


def _targets(
    argument: str, name: str | None, step: Any, slots: Sequence[Slot], maps: Collection[Slot]
) -> list[Slot]:
    """With no name, a label map takes part in every move, and in nothing else."""
    if name is not None:
        return _named(argument, name, slots)
    others = [slot for slot in slots if slot not in maps]
    if isinstance(step, Normalizer):
        return step._targets(others)
    found = sole_array("features", others, f"{argument}=")
    return [*found, *maps] if isinstance(step, Augmentation) else found


def _parse(argument: str, given: Any) -> list[tuple[str, str | None, Any]]:
    parsed = []
    for name, chain in given.items() if isinstance(given, Mapping) else [(None, given)]:
        for transform in chain if isinstance(chain, list | tuple) else [chain]:
            if transform is not None:
                picked = None if name is None else str(name)
                parsed.append((argument, picked, _checked(argument, picked, transform)))
    return parsed


def _checked(argument: str, name: str | None, transform: Any) -> Any:
    if isinstance(transform, Normalizer):
        transform._check_ready()
        return copy.copy(transform)  # fitting it again must not change a running loader
    if isinstance(transform, type):
        raise UsageError(
            Option(argument), f" was given the class {transform.__name__}. Add the ()."
        )
    if not isinstance(transform, _SEEDED) and not callable(transform):
        # The values of a dict that was meant for another argument may be secrets.
        found = shown(transform) if name is None else f"none of these under {shown(name)}"
        raise UsageError(
            Option(argument),
            " takes augmentations, normalizers and functions of an array, alone, in a "
            f"list or in a dict by array name. Found {found}.",
        )
    refuse_torchvision(argument, transform)
    return transform


def refuse_torchvision(argument: str, step: Any) -> None:
    """Most of its steps return a NumPy array untouched, and all draw once for a whole batch."""
    if _is_torchvisions(step):
        raise UsageError(
            Option(argument),
            " was given a step from torchvision, which needs tensors and would do nothing to "
            "NumPy arrays, or fail. Use sd.RandomResizedCrop and its like, or hand it each image: ",
            Option("augment"),
            "sd.PerImage(step)",
        )


def _is_torchvisions(step: Any) -> bool:
    """Also if it is a subclass, or is inside a partial or a torch.nn.Sequential."""
    if isinstance(step, partial):
        return _is_torchvisions(step.func)
    step = getattr(step, "__self__", step)
    is_sequential = type(step).__module__ == "torch.nn.modules.container"
    homes = (getattr(each, "__module__", None) or "" for each in (step, *type(step).__mro__))
    return any(home.startswith("torchvision.transforms") for home in homes) or (
        is_sequential and any(map(_is_torchvisions, step))
    )


def _named(argument: str, name: str, slots: Sequence[Slot]) -> list[Slot]:
    for spell in ("{0.name}", "{0.role}/{0.name}", "{0.role}"):
        found = sorted(slot for slot in slots if spell.format(slot) == name)
        if len(found) == 1 or (found and spell == "{0.name}"):
            return found[:1]  # as in a schema, a shared name means the features
    names = [slot.name for slot in slots]
    raise UsageError(
        Option(argument),
        f' names the array "{printable(name)}", but there are {", ".join(map(repr, names))}.'
        + did_you_mean(name, names),
    )
