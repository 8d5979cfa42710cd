"""The versions that a loader reads and its position in them, and how both move between passes."""

from copy import copy
from functools import partial
from typing import Any, Self

from sparkdata.errors import UsageError
from sparkdata.loader.options import Options
from sparkdata.loader.pipeline import Pipeline
from sparkdata.loader.place.agreement import Peers
from sparkdata.loader.place.follow import Follower, NewRows, carried_state
from sparkdata.loader.place.position import Position
from sparkdata.loader.place.state import DataIdentity, LoaderState
from sparkdata.loader.shards.export_source import ExportSource
from sparkdata.loader.stages.unseen import id_sizes


class Cursor:
    """A move gives a new Cursor, so one that is refused changes nothing."""

    def __init__(self, data: Any, options: Options, pipeline: Pipeline, peers: Peers) -> None:
        self.data, self._options, self._pipeline = data, options, pipeline
        kind = NewRows if options.follow == "new" else Follower
        self.follower = kind(options, data, peers) if options.follow else None
        self._id_sizes = id_sizes(data.schema) if options.follow else ()
        read = self.new_rows.begin(data) if self.new_rows else data
        self.source = pipeline.open(read, self._id_sizes)
        self.position = Position.at(options.ranks, options.rank_batching, self.source.num_examples)

    @property
    def new_rows(self) -> NewRows | None:
        return self.follower if isinstance(self.follower, NewRows) else None

    def state(self, position: Position) -> LoaderState:
        data = DataIdentity.of(self.data, position.num_examples)
        seen = self.new_rows.state(position) if self.new_rows else None
        ordering = self._options.ordering
        return LoaderState(data, ordering, position.epoch, position.legs, seen, self._id_sizes)

    def at_state(self, saved: LoaderState) -> Self:
        """On the saved version, but between the epochs of follow="all" any version will do."""
        options, data, sizes = self._options, self.data, saved.id_sizes or self._id_sizes
        if not (options.follow == "all" and saved.is_between_epochs_of(data)):
            try:
                data = saved.find_data(data, self.source.num_examples)
            except UsageError:
                if not (carried := carried_state(saved, data)):
                    raise
                saved = carried
        elif data.first_version > (saved.data.version or 0):  # overwritten, and so are the ids
            sizes = self._id_sizes
        saved.check_legs()
        moved, read, batching = self._copy(), data, options.rank_batching
        if moved.new_rows:
            read, batching = moved.new_rows.restore(data, saved)
        moved._open(data, read, sizes)
        source = moved.source
        moved.position = position = Position.at(
            options.ranks, batching, source.num_examples, saved.epoch, saved.legs
        )
        if moved.new_rows and isinstance(source, ExportSource):
            request = position.request(options.ordering)
            moved.new_rows.hold_back(position, partial(source.ids_at, request))
        return moved

    def at_newest(self) -> Self:
        """With `follow`: at the start of the next epoch, on the newest versions."""
        moved, epoch = self._copy(), self.position.next_start().epoch
        assert moved.follower
        data = moved.follower.advance(self.data, epoch)
        moved._open(data, moved.new_rows.begin(data) if moved.new_rows else data, self._id_sizes)
        ranks, batching = self._options.ranks, self._options.rank_batching
        moved.position = Position.at(ranks, batching, moved.source.num_examples, epoch)
        return moved

    def _copy(self) -> Self:
        own = copy(self)
        own.follower = copy(self.follower)
        return own

    def _open(self, data: Any, read: Any, sizes: tuple[int, ...]) -> None:
        """`read` is the part of `data` that the pass has. An unchanged source keeps its window."""
        if read is not self.data or sizes != self._id_sizes:
            self.source = self._pipeline.open(read, sizes)
        self.data, self._id_sizes = data, sizes
