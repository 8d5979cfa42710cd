"""A loader inside torch's own DataLoader, whose workers are copies that never report back."""

import fcntl
import os
import pickle
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

# Undocumented, but the only way to hand a descriptor to a process that torch spawns.
from multiprocessing.context import get_spawning_popen
from multiprocessing.reduction import DupFd
from typing import Any

import numpy as np

from sparkdata.devices.torch.tensors import numpy_to_tensor
from sparkdata.errors import UsageError
from sparkdata.loader.batch import each_part
from sparkdata.loader.frameworks import torch_prefetch
from sparkdata.loader.mapstyle.nests import map_leaves
from sparkdata.loader.mapstyle.sharing import nameless_file
from sparkdata.loader.mix import snapshots_of
from sparkdata.loader.options import Options
from sparkdata.loader.place.state import LoaderState
from sparkdata.messages import Option


@dataclass
class _Pass:
    """One that torch's workers have begun."""

    number: int
    token: int
    state: LoaderState
    needs_proof: bool  # that it was no peek, before the next epoch may follow
    arrived: set[int] = field(default_factory=set)
    ended: set[int] = field(default_factory=set)


class PassBoard:
    """Shared with torch's workers: the state of the pass that they are in, and of the next."""

    def __init__(self, descriptor: int | None = None) -> None:
        self._descriptor = nameless_file() if descriptor is None else descriptor
        weakref.finalize(self, os.close, self._descriptor)

    def __reduce__(self) -> tuple[Any, ...]:
        if get_spawning_popen() is None:
            raise UsageError("Only torch's workers can be sent this dataset. Send the loader.")
        return _inherit_board, (DupFd(self._descriptor),)

    def post(self, state: LoaderState) -> None:
        with self._open() as board:
            board.update(next=state, is_posted=True)

    def join_pass(self, worker: int, workers: int, token: int, has_ranks: bool) -> _Pass | None:
        """The first worker to come begins the pass, and moves the board to the next epoch.

        Workers read ahead, so a peek looks like a pass that was cut short. To take it for one
        would put this rank an epoch ahead of the others, or lose the rest of a resumed epoch.
        The next pass is then refused, with None.
        """
        with self._open() as board:
            state, refused = board["next"], board.setdefault("refused", set())
            last = board.get("current", _Pass(0, 0, state, False))
            if (token, worker) in refused:  # it may start after set_epoch() has mended things
                refused.remove((token, worker))
                return None
            if board["is_posted"] or last.token != token or worker in last.arrived:
                if last.needs_proof and not board["is_posted"]:
                    refused.update((token, other) for other in range(workers) if other != worker)
                    return None
                needs_proof = bool(state.legs) or (has_ranks and state.ordering.shuffle)
                board["current"] = _Pass(last.number + 1, token, state, needs_proof)
                board.update(next=replace(state, epoch=state.epoch + 1, legs=()), is_posted=False)
            current: _Pass = board["current"]
            current.arrived.add(worker)
            return current

    def report(self, number: int, ended: Iterable[int], workers: int) -> None:
        """Once all workers have ended or gone further than a peek would, the pass is no peek."""
        with self._open() as board:
            if (current := board["current"]).number == number:
                current.ended.update(ended)
                current.needs_proof &= len(current.ended) < workers

    def check_unused(self) -> None:
        with self._open() as board:
            if "current" in board:
                raise UsageError(
                    "state_dict() cannot tell which batches came through torch's workers. Give "
                    "torch's DataLoader num_workers=0, or iterate over sd.DataLoader itself: it "
                    "reads ahead without them."
                )

    @contextmanager
    def _open(self) -> Iterator[dict[str, Any]]:
        descriptor = self._descriptor
        fcntl.lockf(descriptor, fcntl.LOCK_EX)  # held by process, so a shared descriptor will do
        try:
            stored = os.pread(descriptor, os.fstat(descriptor).st_size, 0)
            board = pickle.loads(stored) if stored else {}
            yield board
            os.pwrite(descriptor, pickle.dumps(board), 0)  # loads() ignores an older, longer tail
        finally:
            fcntl.lockf(descriptor, fcntl.LOCK_UN)


class TorchFeed:
    """`turns(state, worker, workers)` gives one worker's batches of the pass from that state."""

    def __init__(
        self,
        loader: Iterable[Any],
        turns: Callable[[LoaderState, int, int], Iterator[Any]],
        board: PassBoard,
        options: Options,
        data: Any,
    ) -> None:
        self._loader, self._turns, self._board, self._options = loader, turns, board, options
        self._remote_root = next((s.root for s in snapshots_of(data) if not s.root.is_local), None)
        self._is_spawned = False
        self._prefetch: int | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A spawned process inherits neither connections nor the stack."""
        return vars(self) | {"_is_spawned": True, "_prefetch": torch_prefetch()}

    def in_caller(self) -> Iterator[Any]:
        return (_as_tensors(batch) for batch in self._loader)

    def in_worker(self, worker: int, workers: int, token: int) -> Iterator[Any]:
        """Workers take the steps in turn, as torch asks them, so the order is the loader's own."""
        # Now, even if no batch is ever asked for.
        has_ranks = self._options.batching.world_size > 1
        joined = self._board.join_pass(worker, workers, token, has_ranks)
        return self._batches(joined, worker, workers)

    def _batches(self, joined: _Pass | None, worker: int, workers: int) -> Iterator[Any]:
        if joined is None:
            raise UsageError(
                "The last pass through torch's workers was left at its start. They cannot tell a "
                "peek from an epoch that was cut short, and the wrong choice would repeat or lose "
                "rows. Call set_epoch() on the dataset before each pass, or peek at the "
                "sd.DataLoader itself."
            )
        if not self._is_spawned and self._remote_root is not None:
            raise UsageError(
                f"A forked worker cannot read {self._remote_root}: clients of remote stores "
                "hang after a fork. "
                'Give torch\'s DataLoader multiprocessing_context="spawn", or num_workers=0.'
            )
        if (device := str(self._options.device)) not in ("None", "cpu"):
            refused = f"torch's workers cannot deliver to {device}: use "
            raise UsageError(refused, Option("device", None), ".")
        if self._options.follow:
            raise UsageError(
                "torch's workers cannot agree on what is new, so with ",
                Option("follow"),
                " give torch's DataLoader num_workers=0. The loader reads ahead without them.",
            )
        # For a peek, torch asks each worker for so many batches, and the first for one more.
        in_peek = (self._prefetch or torch_prefetch() or 2) + (worker == 0)
        for count, batch in enumerate(self._turns(joined.state, worker, workers), 1):
            yield _as_tensors(batch)
            if count == in_peek:
                self._board.report(joined.number, range(workers), workers)
        self._board.report(joined.number, [worker], workers)


def _inherit_board(descriptor: Any) -> PassBoard:
    return PassBoard(descriptor.detach())


def _as_tensors(batch: Any) -> Any:
    return map_leaves(lambda path, leaf: each_part(_as_tensor, leaf), batch)


def _as_tensor(leaf: Any) -> Any:
    is_numbers = isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biufc"
    return numpy_to_tensor(leaf) if is_numbers else leaf
