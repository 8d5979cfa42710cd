"""`follow=`: which version each pass reads, and with "new", which of its rows."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias

from sparkdata.errors import NotFoundError, UsageError
from sparkdata.exports.comparison import id_differences
from sparkdata.exports.export import open_snapshot, snapshot_of
from sparkdata.exports.log.folder import ExportFolder, export_of
from sparkdata.exports.log.missing_files import replaced_error
from sparkdata.exports.log.snapshot import Snapshot
from sparkdata.exports.views import (
    carried_over,
    examples_in,
    rows_of,
    select_alike,
    whole_of,
    with_rows,
)
from sparkdata.loader.mix import Member, Mix, members_of, snapshots_of, with_snapshots
from sparkdata.loader.options import Options
from sparkdata.loader.order.permutations import Indices
from sparkdata.loader.order.schedule import Batching, Leg, is_even, unseen_after
from sparkdata.loader.place.agreement import Peers
from sparkdata.loader.place.position import Position
from sparkdata.loader.place.state import DataIdentity, LoaderState, Seen
from sparkdata.messages import Option, phrase
from sparkdata.model.ranges import union, without
from sparkdata.storage.location import StorageOptions

Data: TypeAlias = Snapshot | Mix

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0  # seconds between two polls of the log


def followed_members(source: Any, storage: StorageOptions, options: Options) -> Sequence[Member]:
    """A trainer may start before the stream's first commit, so this waits for that too."""
    follow = Option("follow", options.follow)
    if options.follow == "new" and isinstance(source, Mix) and source.is_weighted:
        raise UsageError(
            follow,
            " gives each row once, which a mix with weights or an epoch_size does not. ",
            phrase("Leave those out, or pass {}.", Option("follow", "all")),
        )
    for _ in _polls(options.follow_timeout):
        with suppress(NotFoundError):
            members_of(source, storage)
            break
    exports = [export for export, _ in members_of(source, storage)]
    for export in exports:
        if not snapshot_of(export).has_log:
            raise UsageError(follow, f" needs a log, and {export.uri} has none: DL4J wrote it.")
    return [Member(export, is_given=False) for export in exports]


class Follower:
    """For follow="all". It waits for nothing."""

    def __init__(self, options: Options, data: Data, peers: Peers) -> None:
        self._options, self._peers, self._turn, self._is_turn_taken = options, peers, 0, False

    def advance(self, data: Data, epoch: int) -> Data:
        """The versions for the next pass, which are the same on all ranks."""
        snapshots = self._newest(snapshots_of(data))
        self._turn, self._is_turn_taken = self._turn + self._is_turn_taken, False
        snapshots = self._peers.agree_on_pass(
            f"{self._turn}/{epoch}", snapshots, self._floors(data)
        )
        for old, new in zip(snapshots_of(data), snapshots, strict=True):
            _check_ids(old, new)
        is_same = all(a is b for a, b in zip(snapshots, snapshots_of(data), strict=True))
        return data if is_same else with_snapshots(data, snapshots)

    def take_turn(self) -> None:
        """Counts this pass among all ranks. A peek is not counted: one rank may peek alone."""
        self._is_turn_taken = True

    def finish(self) -> None:
        self.take_turn()

    def _floors(self, data: Data) -> list[int]:
        """The oldest version of each source that the next pass may read."""
        return [0] * len(snapshots_of(data))

    def _newest(self, snapshots: Sequence[Snapshot]) -> Sequence[Snapshot]:
        return list(map(_newest_of, snapshots))


class NewRows(Follower):
    """For follow="new". It keeps what passes have had as ranges of the rows of the version in use.

    A pass takes the first unseen rows that fill its steps. Compaction moves no row, and an append
    only lengthens a partition, so the ranges stay few.
    """

    def __init__(self, options: Options, data: Data, peers: Peers) -> None:
        super().__init__(options, data, peers)
        self._batching = options.rank_batching
        self._seen: list[list[range]] = [[] for _ in snapshots_of(data)]  # before this pass
        self._rows = self._seen  # that this pass delivers
        self._snapshots, self._is_done = snapshots_of(data), False

    def advance(self, data: Data, epoch: int) -> Data:
        self._seen, self._is_done = self._seen_by_now(), False
        newer = super().advance(data, epoch)
        self._seen = list(map(_carried, self._seen, snapshots_of(data), snapshots_of(newer)))
        return newer

    def begin(self, data: Data, size: int | None = None) -> Data:
        """What a pass of these versions reads."""
        snapshots = self._snapshots = snapshots_of(data)
        unseen = list(
            map(examples_in, snapshots, map(without, map(rows_of, snapshots), self._seen))
        )
        size = self._fitting(sum(map(len, unseen))) if size is None else size
        self._rows = []
        for each in unseen:
            self._rows.append(each.cut(0, size))
            size -= min(size, len(each))
        return with_snapshots(data, list(map(with_rows, snapshots, self._rows)))

    def finish(self) -> None:
        super().finish()
        self._is_done = True

    def state(self, position: Position) -> Seen:
        if position.legs:
            return Seen(self._seen, position.num_examples)
        return Seen(self._seen_by_now(), 0)

    def restore(self, data: Data, saved: LoaderState) -> tuple[Data, Batching]:
        """What the saved pass reads, and how the rest of it is batched."""
        assert saved.seen
        self._seen, self._is_done = saved.seen.rows, False
        batching, size = self._batching, saved.seen.pass_size
        if saved.legs and saved.legs[-1].batching != batching:
            rest = len(unseen_after(saved.legs, size))
            if not (is_even(rest, batching) and is_even(size, batching)):
                batching = batching._replace(drop_last=True)
        return self.begin(data, size if saved.legs else None), batching

    def hold_back(self, position: Position, ids_at: Callable[[list[range]], Indices]) -> None:
        """A pass that goes on with other ranks or batches may leave rows. They stay unseen."""
        to_the_end = Leg(position.batching, position.num_examples)
        left = unseen_after((*position.earlier, to_the_end), position.num_examples)
        if not len(left):
            return
        ids = sorted(ids_at(left.ranges).tolist())
        for number, rows in enumerate(map(examples_in, self._snapshots, self._rows)):
            own = [part for i in ids if 0 <= i < len(rows) for part in rows.cut(i, i + 1)]
            self._rows[number] = without(rows.ranges, union(own))
            ids = [i - len(rows) for i in ids]

    def _seen_by_now(self) -> list[list[range]]:
        pairs = zip(self._seen, self._rows, strict=True)
        return [union([*seen, *rows]) for seen, rows in pairs] if self._is_done else self._seen

    def _fitting(self, count: int) -> int:
        ranks, batch_size, drop_last, _ = self._batching
        if drop_last:
            return count - count % (ranks * batch_size)
        return count if is_even(count, self._batching) else count - count % ranks

    def _floors(self, data: Data) -> list[int]:
        return [
            s.version * bool(seen) for s, seen in zip(snapshots_of(data), self._seen, strict=True)
        ]

    def _newest(self, snapshots: Sequence[Snapshot]) -> Sequence[Snapshot]:
        """Waits for rows enough for one step."""
        newest: Sequence[Snapshot] = ()
        for _ in _polls(self._options.follow_timeout):
            if newest and not any(map(_has_successor, newest)):
                continue
            newest = super()._newest(newest or snapshots)  # a filter then reads only newer shards
            seen = map(_carried, self._seen, snapshots, newest)
            unseen = map(without, map(rows_of, newest), seen)
            if self._fitting(sum(map(len, map(examples_in, newest, unseen)))):
                break
        return newest


def _polls(timeout: float) -> Iterator[None]:
    """Yields at once, and then after growing pauses until the time is up."""
    deadline, pause = time.monotonic() + timeout, _FIRST_PAUSE
    yield
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(pause, left))
        pause = min(2 * pause, _LONGEST_PAUSE)
        yield


def _newest_of(snapshot: Snapshot) -> Snapshot:
    newest = open_snapshot(snapshot.root)
    return snapshot if newest.head.id == snapshot.head.id else select_alike(newest, snapshot)


def _has_successor(snapshot: Snapshot) -> bool:
    """One small request, where opening the export reads the list of all its shards."""
    return ExportFolder(snapshot.root).commit(snapshot.version + 1).stat() is not None


def _check_ids(old: Snapshot, new: Snapshot) -> None:
    if new.first_version > old.version and (differences := id_differences(old, new)):
        raise UsageError(
            f"Version {new.first_version} overwrote {old.root}, and its ids may mean other values "
            f"than those that the loader has delivered ({differences[0]}). Make a new loader, and ",
            phrase("pass {like} to an overwrite that is to keep the ids."),
        )


def _carried(seen: list[range], old: Snapshot, new: Snapshot) -> list[range]:
    if export_of(old.head.id) != export_of(new.head.id) or (seen and new.version < old.version):
        raise replaced_error(old.root)
    if new.first_version > old.version:
        raise UsageError(
            f"Version {new.first_version} overwrote {old.root}, so ",
            Option("follow", "new"),
            " cannot tell which rows are new. Make a new loader to read them all.",
        )
    return carried_over(seen, whole_of(old), whole_of(new))


def carried_state(saved: LoaderState, data: Any) -> LoaderState | None:
    """A state from between passes, moved to `data` since gc took the shards that its filter read.

    Its ranges count all stored rows, so the log alone can move them.
    """
    version = saved.data.version or 0
    if not (saved.seen and saved.is_between_epochs_of(data) and version < data.version):
        return None
    with suppress(NotFoundError):
        old = open_snapshot(data.root, version)
        try:
            select_alike(old, data)
        except NotFoundError:
            if (saved.data.fingerprint or "").startswith(old.head.id):
                seen = Seen([_carried(saved.seen.rows[0], old, data)], 0)
                return replace(saved, data=DataIdentity.of(data, 0), seen=seen)
    return None


def reworded(error: NotFoundError, follow: str) -> NotFoundError:
    """For shards that gc took during a pass. Opening the export again would repeat rows."""
    cause, is_advised, _ = str(error).partition(" Open the export again")
    if not (is_advised and "gc has removed" in cause):
        return error
    advice = (
        "Load a state that was saved between passes: only the rows since then come again. A new "
        "loader without one would repeat every row."
        if follow == "new"
        else "Call set_epoch() with the next epoch, which reads the newest version."
    )
    return NotFoundError(f"{cause} {advice} Give gc an --older-than that is longer than a pass.")
