"""A DataLoader's arguments, checked."""

import inspect
import os
import re
from collections.abc import Callable, Collection
from numbers import Real
from types import SimpleNamespace
from typing import Any

import numpy as np

from sparkdata.arguments import byte_size, flag, one_of, refusal, whole_number
from sparkdata.errors import UsageError
from sparkdata.exports.export import Export
from sparkdata.exports.log.folder import META
from sparkdata.loader.mix import Mix
from sparkdata.loader.order.ranks import play_ranks, resolve_rank
from sparkdata.loader.order.schedule import Batching
from sparkdata.loader.place.state import MAX_WORLD_SIZE, Ordering
from sparkdata.messages import Option, phrase
from sparkdata.transforms.steps import refuse_torchvision

_IN_A_STORE = re.compile(r"(?!https?:)\w[\w+.-]+://\S+$")


class Options:
    def __init__(self, given: SimpleNamespace) -> None:
        """`given` has the arguments of DataLoader."""
        # The caller did not say whether to split the data.
        self.is_rank_open = given.world_size is None and given.distributed is None
        self.rank, world_size = resolve_rank(given.rank, given.world_size, given.distributed)
        self.is_rank_of_process = given.rank is None and world_size > 1
        _check_source(given.source, given.collate_fn, given.transform)
        self.cache_dir = _cache_dir(given.cache_dir, given.cache_size)
        self.cache_size = _optional(byte_size, "cache_size", given.cache_size)
        self.shuffle_window = byte_size("shuffle_window", given.shuffle_window)
        self.batching = Batching(
            world_size,
            whole_number("batch_size", given.batch_size),
            flag("drop_last", given.drop_last),
            flag("equal_steps", given.equal_steps),
        )
        self.ordering = _ordering(given, self.shuffle_window)
        self.has_generator = given.generator is not None
        # The virtual ranks that this one stands for, or else itself, and the batching of each.
        self.ranks, self.rank_batching = play_ranks(
            self.rank, self.batching, self.ordering.virtual_ranks
        )
        self.device, self.output = given.device, given.output
        self.augment, self.preprocessor = given.augment, given.preprocessor
        self.collate_fn, self.transform = given.collate_fn, _transform(given.transform)
        self.num_workers = whole_number("num_workers", given.num_workers, 0)
        self.prefetch = _optional(whole_number, "prefetch", given.prefetch, 0)
        self.pin_memory = flag("pin_memory", given.pin_memory)
        self.follow = one_of("follow", given.follow, (None, "all", "new"))
        self.follow_timeout = _timeout(given.follow_timeout)
        self.device_memory = _optional(byte_size, "device_memory", given.device_memory, 0)
        self.decode = one_of("decode", given.decode, ("host", "device"))
        self.jagged = _jagged_names(given.jagged)
        self.pad_to = _optional(whole_number, "pad_to", given.pad_to)
        if not is_export(given.source):
            self._check_map_style()

    def _check_map_style(self) -> None:
        is_collated = phrase("gives what {collate_fn} makes of its examples")
        for name, is_given, reason in (
            ("cache_dir", self.cache_dir, "does its own reading"),
            ("bucket_by", self.ordering.bucket_by is not None, "does not tell its rows' lengths"),
            ("follow", self.follow, "has no versions"),
            ("jagged", self.jagged, is_collated),
            ("pad_to", self.pad_to, is_collated),
            ("decode", self.decode != "host", is_collated),
        ):
            if is_given:
                text = "{} is for exports: a map-style dataset {}. Write it with sd.export() first."
                raise UsageError(phrase(text, Option(name), reason))


def is_export(source: Any) -> bool:
    """Or a mix of them."""
    return isinstance(source, str | os.PathLike | Export | Mix)


def _optional(check: Callable[..., int], name: str, value: Any, least: int = 1) -> int | None:
    return None if value is None else check(name, value, least)


def _check_source(source: Any, collate_fn: Any, transform: Any) -> None:
    """Refuses a source that cannot be read, and options that do not go with its kind."""
    if not is_export(source) and not all(hasattr(source, m) for m in ("__len__", "__getitem__")):
        raise UsageError(
            "source must be the URI of an export, an Export, a mix, or a dataset with __len__ and "
            f"__getitem__, not a {type(source).__name__}. Write other data with sd.export() first."
        )
    if collate_fn is None:
        _check_not_exports(source, transform)
    elif not callable(collate_fn):
        raise refusal("collate_fn", "a function of a list of examples", collate_fn)
    elif is_export(source):
        raise UsageError(
            phrase(
                "{collate_fn} is for map-style datasets: an export's batches are gathered whole. "
                "To change them, pass a function as {transform} or {preprocessor}."
            )
        )


def _cache_dir(folder: Any, size: Any) -> str | None:
    if folder is None:
        if size is not None:
            needed = Option("cache_dir", python="cache_dir")
            raise UsageError(Option("cache_size"), " needs ", needed, " as well.")
        return None
    if not isinstance(folder, str | os.PathLike) or "://" in os.fspath(folder):
        raise refusal("cache_dir", "a folder on this machine", folder)
    return os.path.abspath(os.path.expanduser(folder))


def _check_not_exports(source: Any, transform: Any) -> None:
    is_list = isinstance(source, list | tuple) and len(source) > 0
    if is_list and transform is None and all(map(_names_export, source[:100])):
        raise UsageError(
            f"A {type(source).__name__} is read as a map-style dataset, so the batches would hold "
            "these paths or exports themselves, not their rows. To read several exports as one, "
            "pass sd.mix([...]). ",
            phrase("If they are the examples, pass the function that reads them as {collate_fn}."),
        )


def _names_export(example: Any) -> bool:
    if isinstance(example, str | os.PathLike):
        return bool(_IN_A_STORE.match(str(example))) or os.path.isdir(f"{example}/{META}")
    return is_export(example)


def _timeout(seconds: Any) -> float:
    if isinstance(seconds, bool) or not isinstance(seconds, Real) or not float(seconds) >= 0:
        raise refusal("follow_timeout", "zero or more seconds, or math.inf", seconds)
    return float(seconds)


def _transform(transform: Any) -> Any:
    expected = "a function of a batch and a random generator"
    if transform is not None and (isinstance(transform, type) or not callable(transform)):
        advice = "Crops, flips and normalizers go into augment= and preprocessor=."
        raise refusal("transform", expected, transform, advice)
    refuse_torchvision("transform", transform)
    if inspect.isfunction(transform):
        try:
            inspect.signature(transform, follow_wrapped=False).bind("batch", "rng")
        except TypeError as error:
            found = f" must be {expected}, but {transform.__name__}(batch, rng) fails: {error}."
            raise UsageError(Option("transform"), found) from None
    return transform


def _ordering(given: SimpleNamespace, window: int) -> Ordering:
    if not isinstance(bucket_by := given.bucket_by, str | None):
        raise refusal("bucket_by", "the name of an array", bucket_by)
    virtual_ranks = _optional(whole_number, "virtual_ranks", given.virtual_ranks)
    if virtual_ranks and virtual_ranks > MAX_WORLD_SIZE:
        raise refusal("virtual_ranks", f"at most {MAX_WORLD_SIZE:,}", virtual_ranks)
    seed, shuffle = whole_number("seed", given.seed, None), flag("shuffle", given.shuffle)
    if given.generator is not None:
        if seed:
            raise UsageError(phrase("{generator} stands for {seed}: pass one, not both."))
        seed = _seed_of(given.generator)
    has_effect = is_export(given.source) and (shuffle or bucket_by is not None)
    return Ordering(shuffle, seed, window if has_effect else None, virtual_ranks, bucket_by)


def _jagged_names(jagged: Any) -> tuple[str, ...]:
    names = (jagged,) if isinstance(jagged, str) else () if jagged is None else jagged
    if not isinstance(names, Collection) or not all(isinstance(name, str) for name in names):
        raise refusal("jagged", "a list of the names of arrays", jagged)
    return tuple(names)


def _seed_of(generator: Any) -> int:
    if isinstance(generator, np.random.Generator):
        return int(generator.bit_generator.random_raw()) >> 11  # exact in any JSON reader
    if hasattr(generator, "initial_seed"):
        return int(generator.initial_seed())
    raise refusal("generator", "a torch or NumPy Generator", generator)
