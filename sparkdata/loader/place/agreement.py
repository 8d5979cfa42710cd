"""How ranks come to read the same data in the same order, or learn that they do not.

They meet in the key-value store of torch.distributed or jax.distributed. The first to get to a
topic proposes, and the others read that. No rank waits for another, so none can hang.
"""

import json
import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from sparkdata.devices.torch import process
from sparkdata.errors import UsageError
from sparkdata.exports.export import Export, at_version, is_pinned, snapshot_of
from sparkdata.exports.log.snapshot import Snapshot
from sparkdata.exports.write.job import is_own_job
from sparkdata.loader.mix import Member, Mix, snapshots_of
from sparkdata.loader.options import Options
from sparkdata.loader.order.ranks import jax_cluster, launched
from sparkdata.loader.place.state import LoaderState
from sparkdata.messages import Message, Option, phrase

# Ranks can differ only if a commit landed while they were starting, which takes less than this.
_START_UP_SECONDS = 30 * 60
_PIN = "Give every rank sd.open_export(uri, version=n) with the same n."
_INITIALIZE = "initialize torch.distributed or jax.distributed before the first pass."

# The n-th loader of a kind in one process belongs with the n-th in the others. On a mesh, a
# process may have another rank in each.
_counts: Counter[tuple[Any, ...]] = Counter()
# For ranks that are all in this process, as in a notebook.
_made_here: defaultdict[tuple[Any, ...], set[int]] = defaultdict(set)  # by kind of loader
_opened_here: defaultdict[tuple[str, int], dict[int, int]] = defaultdict(dict)  # rank: version
_proposed_here: dict[str, str] = {}


class KeyValueStore(NamedTuple):
    process: int
    processes: int
    first_proposal: Callable[[str, str], str]  # of a topic, given our own
    attempt: Callable[[], str] = str  # of the job, where a store outlives a restart


class Peers:
    """One loader's dealings with the same loader on the other ranks."""

    def __init__(self, options: Options, data: Any) -> None:
        self._options, self._world_size = options, options.batching.world_size
        snapshots, ordering = snapshots_of(data), options.ordering
        self._place = " ".join(sorted(str(s.root) for s in snapshots)) or type(data).__name__
        alike = [s.fingerprint for s in snapshots], ordering.shuffle and ordering.seed
        self._kind = f"{self._place}/{self._world_size}/{alike}"
        self.is_alone = self._world_size == 1
        self.doubt: Message | None = None  # what to refuse if the ranks cannot be compared
        self._do_epochs_differ = ordering.shuffle or (isinstance(data, Mix) and data.is_weighted)
        self._topic = self._follower = ""
        self._compared: set[str] = set()  # the occasions
        self._has_finished, self._moves = False, 0
        if not self.is_alone:
            self._ranks_here.add(options.rank)
        if options.follow and not self.is_alone:
            self._follower = _numbered(f"{self._place}/follower", self._world_size, options.rank)

    def check_store(self) -> None:
        """Refuses what needs a store, if there is none. It may start after the loader is made."""
        if self.is_alone or self._are_all_here or _store(self._world_size):
            return
        if follow := self._options.follow:
            raise UsageError(
                Message("With ", Option("follow", follow), f", all {self._world_size} ranks must "),
                "take the same version for each pass, but they have no way to agree. Leave it "
                f"out, or {_INITIALIZE}",
            )
        if self.doubt and not self._compared:
            raise UsageError(self.doubt, f" Or {_INITIALIZE}")

    def compare(self, start: LoaderState, occasion: Literal["pass", "to_torch"]) -> None:
        """Refuses a rank whose order or position is not the others'. Once for each occasion."""
        if self.is_alone or occasion in self._compared or not (store := _store(self._world_size)):
            return
        rank, own = self._options.rank, self._description(start)
        with suppress(RuntimeError):  # the store has ended with the rank that held it
            self._topic = self._topic or _numbered(f"{self._place}/use {store.attempt()}")
            theirs = json.loads(store.first_proposal(f"{self._topic}/{occasion}", json.dumps(own)))
            for name in own:
                if own[name] != theirs[name] and not (name == "position" and self._was_trial("no")):
                    raise _unlike(rank, name, own[name], theirs[name])
            if store.processes == self._world_size and not self._are_all_here:
                first = store.first_proposal(f"{self._topic}/rank {rank}", str(store.process))
                if int(first) != store.process:
                    raise UsageError(
                        f"Processes {first} and {store.process} both have the loader of rank "
                        f"{rank}, so another rank's rows would never be read. Make it in each "
                        "process, with ",
                        Message(Option("distributed", True), "."),
                    )
        self._compared.add(occasion)

    def moved(self) -> None:
        """The caller has set the position, so an epoch may come again."""
        self._moves += 1
        if "pass" in self._compared and not self._has_finished:
            self._was_trial("yes")

    def epoch_ended(self, epoch: int, how: str) -> None:
        """Ranks must end an epoch alike: one that alone cuts it short is an epoch ahead."""
        self._has_finished |= how == "finished"
        is_at_risk = self._do_epochs_differ and self._options.batching.equal_steps
        if not (self._topic and is_at_risk):
            return
        if (theirs := self._first_proposal(f"{self._moves}/{epoch}", how)) != how:
            raise UsageError(
                f"Rank {self._options.rank} {how} epoch {epoch}, but another rank {theirs} "
                "that epoch, so they shuffle differently and repeat or lose rows. Call "
                "set_epoch() on every rank before each pass."
            )

    def agree_on_pass(
        self, turn: str, newest: Sequence[Snapshot], floors: Sequence[int]
    ) -> Sequence[Snapshot]:
        """The versions that the first rank found.

        None is older than its floor, as a proposal from before a restart by torchrun may be.
        """
        if self.is_alone:
            return newest
        store = _store(self._world_size)
        propose = store.first_proposal if store else _proposed_here.setdefault
        own = json.dumps([[each.version, each.head.id] for each in newest])
        proposal, agreed = json.loads(propose(f"{self._follower}/{turn}", own)), []
        for snapshot, floor, (version, commit) in zip(newest, floors, proposal, strict=True):
            agreed.append(at_version(snapshot, max(version, floor)))
            if version >= floor and agreed[-1].head.id != commit:
                raise UsageError(
                    f"This rank found another version {version} at {snapshot.root} than the "
                    "others. To follow an export, all ranks must read the same folder."
                )
        return agreed

    def _was_trial(self, own: str) -> bool:
        """Whether the proposed position was only that of a few batches before a set_epoch().

        The first answer holds: "yes" from the rank that moved, or "no" from one that differs.
        """
        return self._first_proposal("trial", own) == "yes"

    def _first_proposal(self, subject: str, own: str) -> str:
        """This rank's own, once the store has ended with the rank that held it."""
        with suppress(RuntimeError):
            if store := _store(self._world_size):
                return store.first_proposal(f"{self._topic}/{subject}", own)
        return own

    def _description(self, start: LoaderState) -> dict[str, Any]:
        """All that must be alike for the shares to fit together."""
        batching = self._options.batching
        alike = vars(start.ordering) | batching._asdict()
        if not start.ordering.shuffle:
            alike["seed"] = None
        if not batching.equal_steps and not start.ordering.virtual_ranks:
            alike["batch_size"] = alike["drop_last"] = None
        epoch = f"epoch {start.epoch}, " if self._do_epochs_differ else ""
        return {
            "equal_steps": alike.pop("equal_steps"),  # first, as it decides what else counts
            **alike,
            "data": str(start.data),
            "position": f"{epoch}step {sum(leg.steps for leg in start.legs)}",
        }

    @property
    def _are_all_here(self) -> bool:
        return len(self._ranks_here) == self._world_size

    @property
    def _ranks_here(self) -> set[int]:
        """The ranks for which this process has made such a loader, since its fork or Spark task."""
        return _made_here[os.getpid(), os.environ.get("RANK"), self._kind]


def agree_on_version(member: Member, options: Options) -> Snapshot:
    """The version that the first rank opened, if there is a store to ask.

    What a view selects is compared later, since ranks may make their loaders in any order.
    """
    snapshot = snapshot_of(member.export)
    rank, world_size = options.rank, options.batching.world_size
    if world_size == 1 or not (store := _store(world_size)):
        return snapshot
    root, own = snapshot.root, f"{snapshot.version} {snapshot.head.id}"
    topic = _numbered(f"{root}/opened {store.attempt()}")
    number, commit = store.first_proposal(topic, own).split()
    if (version := int(number)) != snapshot.version:
        if member.is_given:
            raise UsageError(
                f"Rank {rank} was given version {snapshot.version} of {root}, but another rank has "
                f"version {version}. {_PIN} Or pass the URI itself, and the ranks will agree."
            )
        snapshot = at_version(snapshot, version)
    if snapshot.head.id != commit:
        raise UsageError(
            f"Rank {rank} found other files at {root} than another rank did. All ranks need the "
            "same data: wait until the folder is complete, or copy one export to every machine."
        )
    return snapshot


def doubt_about(members: Sequence[Member], options: Options) -> Message | None:
    """The refusal for ranks that have no store, if their versions or seeds may differ."""
    rank, world_size = options.rank, options.batching.world_size
    if world_size == 1 or options.follow:  # a follower is refused without a store in any case
        return None
    if unsure := [each for each, _ in members if not _is_version_sure(each, rank, world_size)]:
        return Message(
            f"{unsure[0].uri} changed a short while ago, so other ranks may not have opened "
            f"version {unsure[0].version} as this one did. {_PIN}"
        )
    if options.has_generator and options.ordering.shuffle:
        return phrase(
            "Ranks must shuffle alike, but their {generator} may differ. "
            "Give all of them the same {seed} in its place."
        )
    return None


def _is_version_sure(export: Export, rank: int, world_size: int) -> bool:
    """A script that writes a version and then plays the ranks in turn needs no store."""
    head, opened = snapshot_of(export).head, _opened_here[export.uri, world_size]
    if rank in opened:  # the ranks begin anew
        opened.clear()
    opened[rank] = head.version
    is_own = is_own_job(head.id) and len(set(opened.values())) == 1 and not launched()
    is_old = not head.version or time.time() - head.time > _START_UP_SECONDS
    return is_own or is_old or is_pinned(export) or bool(_store(world_size))


def _store(world_size: int) -> KeyValueStore | None:
    """One that all ranks can reach."""
    if process.is_worker():  # its connection is a copy of its parent's
        return None
    if (group := process.process_group()) and group[1] >= world_size:
        return KeyValueStore(*group, process.first_proposal, process.attempt)
    if (cluster := jax_cluster()) and cluster.num_processes >= world_size:
        return KeyValueStore(cluster.process_id, cluster.num_processes, _first_proposal_in_jax)
    return None


def _first_proposal_in_jax(topic: str, proposal: str) -> str:
    client, key = jax_cluster().client, f"sparkdata/{topic}"
    try:
        client.key_value_set(key, proposal)
    except RuntimeError:  # it is taken
        return str(client.key_value_try_get(key))
    return proposal


def _numbered(kind: str, *owner: int) -> str:
    key = kind, *owner, os.environ.get("MASTER_PORT")  # Spark uses a process for several jobs
    _counts[key] += 1
    return f"{kind}/{_counts[key]}"


def _unlike(rank: int, name: str, own: Any, theirs: Any) -> UsageError:
    if name == "data":
        found = Message(f"reads {own}, but another rank reads {theirs}")
        advice = Message("Give every rank the same data, and of an export the same version.")
    elif name == "position":
        found = Message(f"begins at {own}, but another rank at {theirs}")
        advice = Message("Call load_state_dict() and set_epoch() alike on every rank.")
    else:
        found = Message("has ", Option(name, own), ", but another rank has ", Option(name, theirs))
        advice = Message("Give every rank the same ", Option(name), ".")
    return UsageError(
        Message(f"Rank {rank} ", found, ", so their shares do not fit together. ", advice),
        Message(" A loader that only some ranks use needs ", Option("distributed", False), "."),
    )
