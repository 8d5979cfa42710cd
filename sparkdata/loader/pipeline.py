"""Lines up the stages that a loader's options ask for, between its source and its caller."""

from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, Protocol

import numpy as np

from sparkdata.devices.choice import open_device
from sparkdata.devices.host import HostDevice
from sparkdata.errors import UsageError
from sparkdata.exports.log.snapshot import Snapshot
from sparkdata.loader.array_options import check_bucket_by, check_pad_to, jagged_slots
from sparkdata.loader.batch import Batch, held_bytes, plain_arrays
from sparkdata.loader.cores import cores_for_rank
from sparkdata.loader.mapstyle.nests import flattened, value_of
from sparkdata.loader.mix import Mix, snapshots_of
from sparkdata.loader.options import Options
from sparkdata.loader.order.permutations import derive_key
from sparkdata.loader.output import HostStep, OutputForm
from sparkdata.loader.place.position import Pass
from sparkdata.loader.planner import Plan
from sparkdata.loader.runner import ALL, CALLER, Limits, Runner, Stage
from sparkdata.loader.shards.export_source import ExportSource, room_on
from sparkdata.loader.stages.gather import Gatherer
from sparkdata.loader.stages.steps import Stepper
from sparkdata.loader.stages.transform import Transformer
from sparkdata.loader.stages.unseen import later_ids, without_later_ids
from sparkdata.loader.stats import LoaderStats, Meter
from sparkdata.messages import Option, phrase
from sparkdata.model.schema import Schema, numeric_arrays, with_sounds_decoded
from sparkdata.model.slots import Slot
from sparkdata.transforms.boxes import object_slots, with_masks
from sparkdata.transforms.steps import Steps

_ON_DEVICE = Option("decode", "device")


class BatchSource(Protocol):
    """An export or a map-style dataset."""

    num_examples: int
    plan: Plan  # of the steps that its batches meet first
    ahead: int | None  # `prefetch`, less what the source itself holds ahead

    def batches(self, request: Pass, runner: Runner) -> Generator[list[Batch], None, None]:
        """The pass, as the lists of batches that the runner takes one at a time."""

    def close(self) -> None:
        """Frees what is kept between passes. Another pass may still follow."""


class Pipeline:
    def __init__(self, options: Options) -> None:
        self._options, self._meter, self._output = options, Meter(), OutputForm(options.output)
        # A transform runs on the host, after `augment=` and before `preprocessor=`.
        is_parted = options.transform is not None
        self._steps = Steps(options.augment, None if is_parted else options.preprocessor)
        self._later_steps = Steps(None, options.preprocessor if is_parted else None)
        self.device = open_device(options.device, options.pin_memory, options.device_memory)
        self._engine = self._open_engine() if options.decode == "device" else None
        self._image_workers = None
        if per_image := [*self._steps.per_image, *self._later_steps.per_image]:
            from sparkdata.loader.stages.per_image import ImageWorkers

            self._image_workers = ImageWorkers(options.num_workers or cores_for_rank(), per_image)

    def open(self, data: Any, id_sizes: Sequence[int]) -> BatchSource:
        """Refuses an export whose arrays do not suit a later stage."""
        options = self._options
        device = self.device if options.transform is None else HostDevice()
        if not isinstance(data, Snapshot | Mix):
            from sparkdata.loader.mapstyle.dataset_source import DatasetSource

            if self._steps.pads_to_batch or self._later_steps.pads_to_batch:
                raise UsageError(phrase("sd.PadToBatch is for exports. Pad in a {collate_fn}."))
            self._output_step(None, ())
            return DatasetSource(data, options, Plan(self._steps, device))
        check_bucket_by(options.ordering.bucket_by, data.schema)
        check_pad_to(options.pad_to or 1, data.schema)
        jagged = jagged_slots(options.jagged, data) | (objects := object_slots(data.schema))
        later, is_padded = self._later_steps, self._steps.pads_to_batch
        if later.pads_to_batch or (objects and later.has_moves) or (is_padded and later.needs_ids):
            raise UsageError(
                phrase("Boxes and masks cannot follow the augmentations in {preprocessor}, "),
                phrase("which come after {transform}. Put them into {augment}."),
            )
        schema = with_sounds_decoded(data.schema)
        device = HostDevice() if self._output_step(schema, jagged) else device
        plan = Plan(self._steps, device, schema)
        is_plain = options.transform is None and not self._steps
        later_ranges = later_ids(schema, snapshots_of(data), id_sizes)
        plan.adopt(jagged, later_ranges, is_plain and options.output == "causal_lm")
        if self._engine and not plan.as_stored >= set(plan.decodings):
            raise UsageError(
                _ON_DEVICE,
                phrase(" leaves the pixels on the GPU, but a function in {augment}, "),
                phrase("{preprocessor} or {transform} needs them on the host. "),
                phrase("Pass {}.", Option("decode", "host")),
            )
        cache = None
        if options.cache_dir is not None:
            from sparkdata.loader.shards.cache import DiskCache

            cache = DiskCache(options.cache_dir, options.cache_size, snapshots_of(data))
        return ExportSource(data, options, plan, cache, self._meter)

    def runner(self, source: BatchSource, request: Pass) -> Runner:
        """Of one pass. Its items are lists of batches."""
        options, is_export = self._options, isinstance(source, ExportSource)
        torch_workers = request.steps.step
        threads = options.num_workers or max(cores_for_rank() // torch_workers, 2)
        taken = source.reader.device_bytes if isinstance(source, ExportSource) else 0
        limits = Limits(threads, source.ahead, room_on(self.device, taken))
        # Another thread would share the global random state with the caller's own code.
        needs_caller = not (is_export or options.num_workers)
        if needs_caller and options.transform is None:
            limits = limits._replace(ahead=0)
        runner = Runner(limits, self._meter)
        stages, in_caller = [], limits.ahead == 0
        for name, function, concurrency in self._stages(source, request, runner):
            # The caller would only wait for another thread, unless a transform runs meanwhile.
            in_caller |= concurrency == CALLER and options.transform is None
            stages.append(Stage(name, function, CALLER if in_caller else concurrency))
        name, batches = "read" if is_export else "dataset", source.batches(request, runner)
        runner.feed(name, batches, needs_caller or limits.ahead == 0, stages)
        return runner

    def receive(self, batch: Batch) -> Any:
        """All that the caller's thread does for a batch that is ready."""
        if batch.fence:
            arrays = plain_arrays(batch.arrays.values())
            self.device.hand_over((a for a in arrays if not isinstance(a, np.ndarray)), batch.fence)
        value = self._output(value_of(batch, self.device))
        self._meter.batches += 1
        return value

    def close(self) -> None:
        self.device.close()
        if self._image_workers:
            self._image_workers.close()

    def stats(self, source: BatchSource, runner: Runner | None) -> LoaderStats:
        groups = runner.values() if runner else []
        arrays = [a for group in groups for batch in list(group) for a in batch.arrays.values()]
        windows = source.reader.held_bytes() if isinstance(source, ExportSource) else (0, 0)
        held = windows, self.device.spare_bytes, held_bytes(arrays, self.device.is_host)
        return self._meter.stats(*map(sum, zip(*held, strict=True)))

    def _stages(self, source: BatchSource, request: Pass, runner: Runner) -> Iterator[Stage]:
        options, plan, seed = self._options, source.plan, self._options.ordering.seed
        name, output_step = "dataset", self._output_step(plan.schema, plan.jagged)
        if isinstance(source, ExportSource):
            yield Stage(name := "gather", Gatherer(plan, options.pad_to or 1))
        if plan.later_ids:
            yield _stage(name, partial(without_later_ids, plan.later_ids))
        if any(each.moves for each in plan.annotations.values()):
            from sparkdata.loader.stages.boxes import move_annotations

            yield _stage(name, partial(move_annotations, plan, seed))
        if plan.sounds:
            from sparkdata.loader.stages.sounds import SoundDecoder

            yield _stage(name := "decode", SoundDecoder(plan, runner, options.pad_to or 1))
        if plan.decodings:
            from sparkdata.loader.stages.decode import Decoder

            yield _stage(name := "decode", Decoder(plan, runner, seed, self._engine))
        if self._image_workers:
            self._image_workers.begin_pass()
        stepper = Stepper(plan, runner, seed, self._image_workers)
        yield from _around_calls(stepper, plan.steps)
        if options.transform is not None:
            if plan.steps:
                yield _stage("deliver", partial(stepper.on_host, "after"))
            plan = Plan(
                self._later_steps, HostDevice() if output_step else self.device, plan.schema
            )
            first = sum(leg.steps for leg in request.earlier)  # with another world or batch size
            key_of = partial(derive_key, "transform", seed, request.epoch, options.rank)
            transformer = Transformer(options.transform, lambda n: key_of(first + n), plan, runner)
            yield _stage(name := "deliver", transformer)
            stepper = Stepper(plan, runner, seed, self._image_workers)
            yield from _around_calls(stepper, plan.steps)
        if output_step:
            on_host, plan = stepper if plan.steps else None, Plan(Steps(None, None), self.device)
            yield Stage(name := "deliver", partial(_through, on_host, output_step, plan), ALL)
            stepper = Stepper(plan, runner, seed)
        yield Stage(
            "deliver" if plan.steps or self.device.handle is not None else name,
            lambda group: [each for batch in group for each in stepper.deliver(batch)],
            CALLER if self.device.needs_callers_thread else ALL,
        )

    def _output_step(self, schema: Schema | None, jagged: Collection[Slot]) -> HostStep | None:
        is_transformed = self._options.transform is not None
        if schema and self._steps.pads_to_batch:
            schema = with_masks(schema, self._steps.of(list(numeric_arrays(schema)), schema))
        return self._output.host_step(schema, jagged, self.device, is_transformed)

    def _open_engine(self) -> Any:
        if getattr(self.device.handle, "type", None) != "cuda":
            advice = phrase("Pass {}, or leave it out.", Option("device", "cuda"))
            raise UsageError(_ON_DEVICE, " is for a CUDA GPU's own JPEG decoder. ", advice)
        from sparkdata.devices.torch.jpeg import JpegEngine

        return JpegEngine(self.device)  # type: ignore[arg-type]


def _stage(name: str, function: Callable[[Batch], Batch], concurrency: int = ALL) -> Stage:
    """Not with map(), which would take a StopIteration of the user's for the end."""
    return Stage(name, lambda group: [function(batch) for batch in group], concurrency)


def _through(
    on_host: Stepper | None, step: HostStep, plan: Plan, group: list[Batch]
) -> list[Batch]:
    """Finishes each batch on the host. What `step` makes of it goes on to the plan's device."""
    batches = []
    for part in chain.from_iterable(map(on_host.deliver, group)) if on_host else group:
        for number, value in enumerate(step(value_of(part), part.edges[1:-1]), part.step):
            arrays, nest = flattened(value, plan, is_owned=True)
            batches.append(Batch(arrays, None, part.epoch, number, (0, 0), nest))
    return batches


def _around_calls(stepper: Stepper, steps: Steps) -> Iterator[Stage]:
    """A user's function gets one batch at a time, in order. A PerImage alone needs no order.

    The global generators can be seeded and put back only while the caller is not running.
    """
    if steps.has_calls or steps.per_image:
        yield _stage("deliver", partial(stepper.on_host, "before"))
        concurrency = CALLER if steps.has_seeded_calls else 1 if steps.has_calls else ALL
        yield _stage("deliver", partial(stepper.on_host, "calls"), concurrency)
