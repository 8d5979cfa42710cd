"""The one loader, whatever the source and the device."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from copy import copy
from dataclasses import replace
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Self

from sparkdata.arguments import whole_number
from sparkdata.errors import NotFoundError, UsageError
from sparkdata.exports.log.snapshot import Snapshot
from sparkdata.loader.batch import Batch
from sparkdata.loader.frameworks import FrameworkGuard
from sparkdata.loader.mix import members_of, with_snapshots
from sparkdata.loader.options import Options, is_export
from sparkdata.loader.pipeline import Pipeline
from sparkdata.loader.place.agreement import Peers, agree_on_version, doubt_about
from sparkdata.loader.place.cursor import Cursor
from sparkdata.loader.place.follow import followed_members, reworded
from sparkdata.loader.place.position import Position
from sparkdata.loader.place.state import LoaderState
from sparkdata.loader.runner import Runner
from sparkdata.loader.stats import LoaderStats
from sparkdata.storage.location import StorageOptions

if TYPE_CHECKING:
    from sparkdata.devices.torch.dataset import TorchDataset
    from sparkdata.loader.torch_feed import PassBoard


class DataLoader:
    """Batches from an export, a mix, a folder of DL4J files, or a map-style dataset.

    A pass that has delivered its last batch advances the epoch. One that is left after its first
    changes nothing. After any other `break`, the next pass begins a new epoch.
    The order depends on the data's version, the ordering options, the epoch and the world sizes,
    and on nothing else. docs/loading.md describes every argument.
    """

    batch_sampler = None  # Lightning asks for it wherever it finds a `sampler`

    def __init__(
        self,
        source: Any,
        batch_size: int = 256,
        *,
        shuffle: bool = False,
        seed: int = 0,
        shuffle_window: int | str = "256MB",
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        equal_steps: bool = True,
        distributed: bool | None = None,
        device: Any = None,
        augment: Any = (),
        preprocessor: Any = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        num_workers: int = 0,
        generator: Any = None,
        prefetch: int | None = None,
        pin_memory: bool = True,
        cache_dir: str | os.PathLike[str] | None = None,
        cache_size: int | str | None = None,
        storage_options: StorageOptions = None,
        output: str | Mapping[Any, str] = "dataset",
        transform: Callable[[Any, Any], Any] | None = None,
        bucket_by: str | None = None,
        virtual_ranks: int | None = None,
        follow: str | None = None,
        follow_timeout: float = 60,
        device_memory: int | str | None = None,
        decode: str = "host",
        jagged: Collection[str] = (),
        pad_to: int | None = None,
    ) -> None:
        options = Options(SimpleNamespace(**locals()))
        if follow:
            members = followed_members(source, storage_options, options)
        else:
            members = members_of(source, storage_options) if is_export(source) else ()
        if members:
            source = with_snapshots(source, [agree_on_version(each, options) for each in members])
        self._set_up(source, options)
        self._peers.doubt = doubt_about(members, options)

    @classmethod
    def _restore(cls, data: Any, options: Options, state: Mapping[str, Any]) -> Self:
        loader = cls.__new__(cls)
        loader._set_up(data, options)
        loader.load_state_dict(state)
        return loader

    def _set_up(self, data: Any, options: Options) -> None:
        self._options = options
        self._pipeline, self._guard = Pipeline(options), FrameworkGuard(options)
        self._pass: Runner | None = None
        self._board: PassBoard | None = None
        self._peers = Peers(options, data)
        self._cursor = Cursor(data, options, self._pipeline, self._peers)

    def __len__(self) -> int:
        """The steps of a whole epoch, wherever the loader is in it."""
        self._guard.length_asked()
        return self._cursor.position.start_of(0).share.steps

    def __iter__(self) -> Iterator[Any]:
        return self._iterate(0, 1)

    def __repr__(self) -> str:
        data = self._cursor.data
        name = data.root if isinstance(data, Snapshot) else type(data).__name__
        return f"DataLoader({name}, epoch {self.epoch}, step {self.step:,} of {len(self):,})"

    def __reduce__(self) -> tuple[Any, ...]:
        state = self._cursor.state(self._cursor.position).to_json()
        return self._restore, (self._cursor.data, self._options, state)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def epoch(self) -> int:
        return self._cursor.position.epoch

    @property
    def step(self) -> int:
        """The batches received in this epoch: always len(loader) less those still to come."""
        return max(0, len(self) - self._cursor.position.steps_left)

    @property
    def rank(self) -> int:
        return self._options.rank

    @property
    def world_size(self) -> int:
        return self._options.batching.world_size

    @property
    def device(self) -> Any:
        """Where batches arrive: a torch.device, a pyopencl.Device, or None for NumPy."""
        return self._pipeline.device.handle

    @property
    def queue(self) -> Any:
        """The pyopencl.CommandQueue on which batches are safe to use; None on other devices."""
        return self._pipeline.device.queue

    @property
    def sampler(self) -> SimpleNamespace:
        """`sampler.set_epoch(n)` is `set_epoch(n)`: trainers such as Lightning call it there."""
        return SimpleNamespace(set_epoch=self.set_epoch)

    @property
    def stats(self) -> LoaderStats:
        return self._pipeline.stats(self._cursor.source, self._pass)

    def set_epoch(self, epoch: int) -> None:
        """A position loaded for this same epoch is kept."""
        epoch = whole_number("epoch", epoch, 0)
        if not self._guard.accepts_epoch():
            return
        self._peers.moved()
        self._end_pass()
        position = self._cursor.position
        is_amid_new_rows = self._cursor.new_rows and position.legs
        if (epoch != position.epoch or not position.is_loaded) and not is_amid_new_rows:
            self._cursor.position = position.start_of(epoch)
        self._tell_workers()

    def state_dict(self) -> dict[str, Any]:
        """Small JSON, the same on every rank. It counts batches received, not those prefetched."""
        if self._board:
            self._board.check_unused()
        self._guard.state_asked(self._cursor.position)
        return self._cursor.state(self._cursor.position).to_json()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next pass goes on from the saved step. The loader stays on the saved version.

        With `follow`, it does so until that pass has ended.
        """
        saved = LoaderState.from_json(state, self._options.ordering, self._options.follow)
        cursor = self._cursor.at_state(saved)
        self._end_pass()
        self._cursor = cursor
        self._peers.moved()
        self._peers.doubt = None  # the state has settled the version and the seed
        self._tell_workers()

    def to_torch(self) -> "TorchDataset":
        """An IterableDataset of this loader's batches, as tensors, for torch's own DataLoader."""
        from sparkdata.devices.torch.dataset import TorchDataset
        from sparkdata.loader.torch_feed import PassBoard, TorchFeed

        if self.queue is not None:
            raise UsageError("to_torch() gives tensors, but this loader's device is OpenCL.")
        self._peers.check_store()  # torch's workers cannot reach the other ranks
        cursor = self._cursor
        if not cursor.follower:
            self._peers.compare(cursor.state(cursor.position.next_start()), "to_torch")
        self._board = self._board or PassBoard()
        self._tell_workers()
        feed = TorchFeed(self, self._turns_of_worker, self._board, self._options, cursor.data)
        return TorchDataset(self, feed.in_caller, feed.in_worker)

    def close(self) -> None:
        """Ends the pass, and frees workers and memory now. A later pass starts them again."""
        self._end_pass()
        self._cursor.source.close()
        self._pipeline.close()

    def _iterate(self, worker: int, workers: int) -> Iterator[Any]:
        """One pass, or one of torch's workers' turns in it.

        Nothing happens before the first next(): Lightning calls iter() and then sets the epoch.
        """
        position = self._begin_pass()
        start, peek_end = replace(position), position.steps + 1 + self._guard.is_read_ahead
        request = position.request(self._options.ordering, worker, workers)
        runner = self._pipeline.runner(self._cursor.source, request)
        try:  # before any thread starts, so that Ctrl-C leaves none
            self._pass, self._cursor.position = runner, position
            if not position.steps_left:
                self._finish(position)
            for group in runner:
                group.reverse()
                while group and not runner.is_stopped:
                    yield self._receive(group.pop(), position)
                    if position.steps == peek_end:
                        self._peers.compare(self._cursor.state(start), "pass")
                        position.go_on()
            if position.steps_left and not runner.is_exhausted:
                raise UsageError(
                    "This pass has ended: the loader began another, was moved or was closed. "
                    "Two passes at once need two loaders."
                )
        except NotFoundError as error:
            if follow := self._options.follow:
                raise reworded(error, follow) from error.__cause__
            raise
        finally:
            runner.close()
            if self._pass is runner:
                self._end_pass()

    def _begin_pass(self) -> Position:
        self._end_pass()
        self._peers.check_store()
        cursor, position = self._cursor, self._cursor.position
        if position.is_cut_short and not cursor.new_rows:
            self._peers.epoch_ended(self.epoch, "cut short")
        if cursor.new_rows and position.legs:  # the rows that a pass left come first
            position.is_loaded = bool(position.steps_left)
            if not position.steps_left:
                self._finish(position)
                cursor.position = position.after_pass()
        if cursor.follower and not position.is_loaded:
            self._cursor = cursor = cursor.at_newest()
        position = cursor.position.for_pass()
        if cursor.new_rows:
            position.go_on()  # even after a peek, no row may come twice
        self._guard.pass_begins(position)
        return position

    def _turns_of_worker(self, state: LoaderState, worker: int, workers: int) -> Iterator[Any]:
        """From a loader of its own: a fork has the threads' locks, but not the threads."""
        options = copy(self._options)
        options.device, options.num_workers = None, 0
        loader = self._restore(self._cursor.data, options, state.to_json())
        loader._peers.is_alone = True
        return loader._iterate(worker, workers)

    def _receive(self, batch: Batch, position: Position) -> Any:
        value = self._pipeline.receive(batch)
        position.steps += 1
        if self._cursor.follower and position.steps > 1:
            self._cursor.follower.take_turn()
        if not position.steps_left:
            self._finish(position)
        return value

    def _finish(self, position: Position) -> None:
        position.finish()
        if self._cursor.follower:
            self._cursor.follower.finish()
        self._tell_workers()
        self._peers.epoch_ended(position.epoch, "finished")

    def _end_pass(self) -> None:
        if runner := self._pass:
            runner.close()
            position = self._cursor.position
            self._pass, self._cursor.position = None, position.after_pass()
            if self._cursor.position is position:  # it was cut short
                self._tell_workers()

    def _tell_workers(self) -> None:
        if self._board:
            self._board.post(self._cursor.state(self._cursor.position.after_pass().next_start()))
