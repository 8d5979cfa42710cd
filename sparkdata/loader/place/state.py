"""A loader's place in an epoch as JSON, which is checked when it is loaded."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import xxhash

from sparkdata.arguments import shown
from sparkdata.errors import NotFoundError, UsageError
from sparkdata.exports.export import at_version
from sparkdata.exports.log.folder import export_of
from sparkdata.exports.log.snapshot import Snapshot
from sparkdata.loader.mix import Mix, snapshots_of, with_snapshots
from sparkdata.loader.order.schedule import Batching, Leg, share_of
from sparkdata.messages import Option, phrase

# Raised with any change to the order, so that an old state is refused and not misread.
_FORMAT = 3
_EARLIER_FORMATS = (1, 2)  # the same order, with a dict for each leg
_LEG_ENTRIES = (*Batching._fields, "steps")
# Left out where they are None: torch.distributed.checkpoint wants every key of a loader's state
# in the file that it loads, and a state of an earlier format has none of these.
_OPTIONAL_ENTRIES = ("versions", "virtual_ranks", "bucket_by", "seen", "pass_size", "id_sizes")
MAX_WORLD_SIZE = 1 << 20  # a leg is replayed rank by rank


@dataclass(frozen=True)
class DataIdentity:
    """What is being read. A map-style dataset has only its length to go by."""

    num_examples: int
    version: int | None = None
    fingerprint: str | None = None
    versions: tuple[int, ...] | None = None  # of the sources of a mix

    @classmethod
    def of(cls, data: Any, num_examples: int) -> "DataIdentity":
        if isinstance(data, Snapshot):
            return cls(data.num_examples, data.version, data.fingerprint)
        if isinstance(data, Mix):
            versions = tuple(each.version for each in snapshots_of(data))
            return cls(data.num_examples, None, data.fingerprint, versions)
        return cls(num_examples)

    def __str__(self) -> str:
        if self.fingerprint is None:
            return f"a dataset of {self.num_examples:,} examples"
        details = f"({self.fingerprint}, {self.num_examples:,} examples)"
        if self.versions is not None:
            return f"a mix of the versions {shown(list(self.versions))} {details}"
        return f"version {self.version} {details}"


@dataclass(frozen=True)
class Ordering:
    shuffle: bool
    seed: int
    shuffle_window: int | None  # None where it has no effect
    virtual_ranks: int | None = None
    bucket_by: str | None = None


class Seen(NamedTuple):
    """How far follow="new" has come."""

    rows: list[list[range]]  # that earlier passes had, in the saved version of each source
    pass_size: int  # the rows of the pass that the legs are in


@dataclass(frozen=True)
class LoaderState:
    data: DataIdentity
    ordering: Ordering
    epoch: int
    legs: tuple[Leg, ...]  # none of them empty
    seen: Seen | None = None
    id_sizes: tuple[int, ...] = ()  # that a following loader began with

    def to_json(self) -> dict[str, Any]:
        """torch.distributed.checkpoint loads only the keys that a new loader's state has.

        It makes keys of the dicts in a list too, so a leg is a list.
        """
        state = {
            "format": _FORMAT,
            **asdict(self.data),
            **asdict(self.ordering),
            "epoch": self.epoch,
            "step": sum(leg.steps for leg in self.legs),
            "legs": [[*leg.batching, leg.steps] for leg in self.legs],
        }
        state["versions"] = self.data.versions and list(self.data.versions)
        state["id_sizes"] = list(self.id_sizes) or None
        if self.seen:
            state["seen"] = [[[part.start, part.stop] for part in own] for own in self.seen.rows]
            state["pass_size"] = self.seen.pass_size
        state = {k: v for k, v in state.items() if v is not None or k not in _OPTIONAL_ENTRIES}
        return state | {"checksum": _checksum(state)}

    @classmethod
    def from_json(cls, saved: Any, ordering: Ordering, follow: str | None = None) -> "LoaderState":
        """For a loader with this ordering. A state of format 1 may have no checksum."""
        if (number := _entry(saved, "format", int)) not in (*_EARLIER_FORMATS, _FORMAT):
            raise UsageError(
                f"This state has format {number}, and this sparkdata resumes formats 1 to "
                f"{_FORMAT}. "
                "Use the release that saved it, or start the epoch with set_epoch()."
            )
        saved = {**dict.fromkeys(_OPTIONAL_ENTRIES), **saved}
        versions = _entry(saved, "versions", Sequence, or_none=True)
        sizes = _entry(saved, "id_sizes", Sequence, or_none=True)
        state = cls(
            DataIdentity(
                _count(saved, "num_examples", 0),
                _count(saved, "version", 0, or_none=True),
                _entry(saved, "fingerprint", str, or_none=True),
                versions and tuple(_count({"version": each}, "version", 0) for each in versions),
            ),
            Ordering(
                _entry(saved, "shuffle", bool),
                _entry(saved, "seed", int),
                _count(saved, "shuffle_window", 1, or_none=True),
                _count(saved, "virtual_ranks", 1, or_none=True),
                _entry(saved, "bucket_by", str, or_none=True),
            ),
            _count(saved, "epoch", 0),
            tuple(map(_leg_from_json, _entry(saved, "legs", Sequence))),
            None if saved["seen"] is None else _seen_from_json(saved),
            tuple(_count({"id size": each}, "id size", 1) for each in sizes or ()),
        )
        state._check_ordering(ordering)
        if (follow == "new") != bool(state.seen):
            then, now = ("with", "without") if state.seen else ("without", "with")
            text = "This state was saved {} {}, so it does not fit a loader {} it."
            raise UsageError(phrase(text, then, Option("follow", "new"), now))
        expected = state.to_json()
        if number in _EARLIER_FORMATS:
            legs = [dict(zip(_LEG_ENTRIES, leg, strict=True)) for leg in expected["legs"]]
            expected["checksum"] = _checksum(expected | {"format": number, "legs": legs})
        if _count(saved, "step", 0) != expected["step"]:
            raise _damaged(f'one with "step" {saved["step"]} but legs of {expected["step"]} steps')
        if "checksum" in saved and _entry(saved, "checksum", str) != expected["checksum"]:
            raise _damaged("one that no longer matches its checksum")
        return state

    def find_data(self, data: Any, num_examples: int) -> Any:
        """What the state was saved on: the loader's data, or other versions of its exports."""
        saved, ours = self.data, DataIdentity.of(data, num_examples)
        if saved == ours:
            return data
        found = f"this loader reads {ours}"
        snapshots = snapshots_of(data)
        versions = saved.versions or (() if saved.version is None else (saved.version,))
        if snapshots and len(versions) == len(snapshots):
            try:
                others = list(map(at_version, snapshots, versions))
            except NotFoundError as error:
                found += f". {str(error).removesuffix('.')}"
            else:
                other = with_snapshots(data, others)
                if DataIdentity.of(other, other.num_examples) == saved:
                    return other
        if saved.versions and ours.versions:
            found += ". The sources, their order, the weights and epoch_size must all be the same"
        raise UsageError(
            f"This state belongs to other data. It was saved on {saved}, but {found}. "
            "To go on with this data from the start of an epoch, call set_epoch() instead."
        )

    def is_between_epochs_of(self, data: Any) -> bool:
        """Of any version of this export, even one that has been overwritten."""
        own = export_of(data.head.id) if isinstance(data, Snapshot) else None
        return not self.legs and export_of(self.data.fingerprint or "") == own

    def check_legs(self) -> None:
        """Refuses steps that the epoch does not have. Call it once the data is known to match."""
        count = self.seen.pass_size if self.seen else self.data.num_examples
        for index, (batching, steps) in enumerate(self.legs):
            most = share_of(0, batching, count, self.legs[:index]).steps
            if steps > most:
                raise _damaged(f"one that took {steps:,} steps where there are {most:,}")

    def _check_ordering(self, ordering: Ordering) -> None:
        ours = asdict(ordering)
        # The window last: whether it counts depends on the others.
        for name, value in sorted(asdict(self.ordering).items(), key=lambda e: "window" in e[0]):
            if value != ours[name]:
                saved, own = Option(name, value), Option(name, ours[name])
                raise UsageError(
                    phrase("This state was saved with {}, but the loader has {}, ", saved, own),
                    phrase("which gives another order. Pass {}.", saved),
                )


def _checksum(state: Mapping[str, Any]) -> str:
    """Not of "id_sizes", which the user deletes once the model has larger tables."""
    entries = {key: value for key, value in state.items() if key not in ("checksum", "id_sizes")}
    return xxhash.xxh64_hexdigest(json.dumps(entries, sort_keys=True).encode())


def _seen_from_json(saved: Any) -> Seen:
    try:
        rows = [[range(start, stop) for start, stop in own] for own in saved["seen"]]
    except (TypeError, ValueError):
        raise _damaged(f'one whose "seen" is {shown(saved["seen"])}') from None
    _entry(saved, "checksum", str)
    return Seen(rows, _count(saved, "pass_size", 0))


def _leg_from_json(leg: Any) -> Leg:
    if isinstance(leg, Sequence) and len(leg) == len(_LEG_ENTRIES):
        leg = dict(zip(_LEG_ENTRIES, leg, strict=True))
    batching = Batching(
        _count(leg, "world_size", 1),
        _count(leg, "batch_size", 1),
        _entry(leg, "drop_last", bool),
        _entry(leg, "equal_steps", bool),
    )
    if batching.world_size > MAX_WORLD_SIZE:
        raise _damaged(f"one of {batching.world_size:,} ranks")
    return Leg(batching, _count(leg, "steps", 1))


def _count(saved: Any, key: str, minimum: int, or_none: bool = False) -> Any:
    value = _entry(saved, key, int, or_none)
    if value is not None and value < minimum:
        raise _damaged(f'one whose "{key}" is {value}')
    return value


def _entry(saved: Any, key: str, kind: type, or_none: bool = False) -> Any:
    if not isinstance(saved, Mapping):
        raise _damaged(f"{shown(saved)} in place of a dict")
    if key not in saved:
        raise _damaged(f'a dict without "{key}"')
    value = saved[key]
    # To isinstance, a bool is an int and text is a Sequence.
    is_lookalike = isinstance(value, bool | str | bytes) and type(value) is not kind
    if (is_lookalike or not isinstance(value, kind)) and not (or_none and value is None):
        raise _damaged(f'one whose "{key}" is {shown(value)}')
    return value


def _damaged(found: str) -> UsageError:
    return UsageError(
        f"Expected a state from DataLoader.state_dict(), found {found}. It is damaged or was "
        "edited: load another, or start an epoch with set_epoch()."
    )
