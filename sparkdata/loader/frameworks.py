"""Refuses the ways in which a training framework would make a loader drop or repeat rows.

A framework says nothing to what it wraps, so this looks at who is calling. It is the one place
that knows their private names, and tests/frameworks fails when one of them moves.
"""

import sys
from collections.abc import Collection, Iterator
from operator import attrgetter
from types import FrameType
from typing import Any

from sparkdata.errors import UsageError
from sparkdata.loader.options import Options
from sparkdata.loader.order.ranks import check_data_parallel, check_only_process
from sparkdata.loader.place.position import Position
from sparkdata.messages import Option

_PACKAGES = {"accelerate": "Accelerate (which Hugging Face's Trainer uses)", "keras": "Keras"}
# The classes that deal batches out, and where each keeps the number of processes.
_SPLITTERS = {
    "DataLoaderDispatcher": attrgetter("state.num_processes"),
    "IterableDatasetShard": attrgetter("num_processes"),
    "PyDatasetAdapter": attrgetter("_num_data_shards"),
    "ShardedIterableDataset": attrgetter("num_data_shards"),
}
_LENGTH_KEEPERS = ("lightning", "pytorch_lightning", "transformers")
_WRAPPERS = ("sparkdata", "torch", "accelerate")  # hand on the length
_RECIPE = "Follow the recipe in docs/frameworks.md."


class FrameworkGuard:
    """Call it in the caller's thread. It costs a walk up the stack for each pass."""

    def __init__(self, options: Options) -> None:
        self._world_size, self._is_rank_open = options.batching.world_size, options.is_rank_open
        self._is_shuffled = options.ordering.shuffle
        self._follow, self._is_mesh_unchecked = options.follow, options.is_rank_of_process
        self._knows_epoch = self.is_read_ahead = False

    def accepts_epoch(self) -> bool:
        """Accelerate sets it on every rank, also where it reads on one, or in workers.

        As a pass begins it sets its own count of whole passes, which would undo a resume.
        """
        self._check_splitting()
        is_told = not _is_in_accelerate("__iter__")
        self._knows_epoch |= is_told
        return is_told

    def pass_begins(self, position: Position) -> None:
        self._check_splitting()
        if self._is_rank_open:
            check_only_process()
        if self._is_mesh_unchecked:  # not earlier, since a trainer makes its mesh after the loader
            check_data_parallel()
            self._is_mesh_unchecked = False
        self.is_read_ahead = False
        for package, frame in _callers():
            if package == "accelerate":
                self._check_accelerate(frame.f_locals.get("self"), position)
            elif frame.f_code.co_name == "fit":
                _check_keras_fit(frame.f_locals, position.steps_left)

    def length_asked(self) -> None:
        askers = (package for package, _ in _callers(None) if package not in _WRAPPERS)
        if self._follow and next(askers, None) in _LENGTH_KEEPERS:
            raise UsageError(
                "This trainer asks for the loader's length once, but with ",
                Option("follow", self._follow),
                " each pass has its own, so longer passes would be cut short. Write the loop "
                "yourself, or leave it out and make a new loader for each version.",
            )

    def state_asked(self, position: Position) -> None:
        is_ahead = self.is_read_ahead and position.steps and not position.is_loaded
        # With use_stateful_dataloader, Accelerate itself asks before it reads ahead.
        if is_ahead and not _is_in_accelerate("_update_state_dict"):
            raise UsageError(
                "Accelerate's loader takes a batch before you get it, so a resume from this state "
                f"would lose that batch. Do not prepare the loader. {_RECIPE}"
            )

    def _check_splitting(self) -> None:
        for package, frame in _callers():
            wrapper = frame.f_locals.get("self")
            count_of = _SPLITTERS.get(type(wrapper).__name__)
            if count_of is None or (count := count_of(wrapper)) == 1:
                continue
            splits = f"{_PACKAGES[package]} splits this loader's batches between {count} processes"
            if self._world_size > 1:
                raise UsageError(
                    f"{splits}, but they are already one rank's share of {self._world_size}, so "
                    f"most rows would never be seen. {_RECIPE}"
                )
            raise UsageError(f"{splits}, and would repeat or drop rows to even them out. {_RECIPE}")

    def _check_accelerate(self, wrapper: Any, position: Position) -> None:
        kind = type(wrapper).__name__
        self.is_read_ahead |= kind in ("DataLoaderDispatcher", "DataLoaderShard")
        if not getattr(wrapper, "skip_batches", 0):
            return
        skips = f"Accelerate skips {wrapper.skip_batches:,} batches to resume"
        if position.legs:
            raise UsageError(
                f"{skips}, but load_state_dict() has already moved the loader past them. Leave "
                "out skip_first_batches(), or give Hugging Face's Trainer ignore_data_skip=True."
            )
        if self._is_shuffled and not (self._knows_epoch or position.epoch):
            raise UsageError(
                f"{skips}, but the loader was not told the epoch. After the first, rows would be "
                f"dropped and others repeated. Call set_epoch() first. {_RECIPE}"
            )


def torch_prefetch() -> int | None:
    """The batches that each worker is asked for at once, while torch is starting its workers."""
    frames = (frame for _, frame in _callers(["torch"]) if frame.f_code.co_name == "__init__")
    factors = (getattr(frame.f_locals.get("loader"), "prefetch_factor", None) for frame in frames)
    return next(filter(None, factors), None)


def _check_keras_fit(fit: dict[str, Any], steps_left: int) -> None:
    """Keras keeps the first two batches of a generator, and has only those once it has ended."""
    generators = (frame.f_locals.get("generator") for _, frame in _callers())
    passes = [g for g in generators if getattr(g, "__qualname__", "") == "DataLoader._iterate"]
    epochs, steps = fit.get("epochs", 1) - fit.get("initial_epoch", 0), fit.get("steps_per_epoch")
    if not passes or epochs <= 1:
        return
    if not (passes[0] is fit.get("x") and steps and steps * epochs <= steps_left):
        raise UsageError(
            f"iter(loader) is one pass, but Keras would use it in {epochs} epochs, and get next to "
            f"no rows after that pass. {_RECIPE}"
        )


def _is_in_accelerate(function: str) -> bool:
    return any(frame.f_code.co_name == function for _, frame in _callers(["accelerate"]))


def _callers(packages: Collection[str] | None = _PACKAGES) -> Iterator[tuple[str, FrameType]]:
    frame: FrameType | None = sys._getframe()
    while frame:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if packages is None or package in packages:
            yield package, frame
        frame = frame.f_back
