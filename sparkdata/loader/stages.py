"""What a batch goes through: its source, decoding, `transform=`, the device, and its form."""

from functools import partial
from typing import Any

from sparkdata.devices.choice import open_delivery
from sparkdata.exports.log.snapshot import Snapshot
from sparkdata.loader.finish.output import OutputForm
from sparkdata.loader.finish.transform import Transformer
from sparkdata.loader.mix import Mix, snapshots_of
from sparkdata.loader.options import Options
from sparkdata.loader.shards.export_source import ExportSource
from sparkdata.loader.source import BatchSource, Pass, Ready
from sparkdata.loader.stats import Meter
from sparkdata.loader.threads import Prefetcher
from sparkdata.transforms.pipeline import has_seeded_calls


class Stages:
    def __init__(self, options: Options, meter: Meter) -> None:
        self._options, self._meter = options, meter
        self.output = OutputForm(options.output)
        opened = partial(
            open_delivery,
            pin_memory=options.pin_memory,
            prefetch=options.prefetch,
            seed=options.ordering.seed,
        )
        # A transform comes between two deliveries: the source's, to the host, and the device's.
        augment = options.augment if options.transform is None else None
        self.delivery = opened(options.device, augment=augment, preprocessor=options.preprocessor)
        self._source_delivery = self.delivery
        if options.transform is not None:
            self._source_delivery = opened(None, augment=options.augment, preprocessor=None)

    def open(self, data: Any) -> BatchSource:
        """Refuses an export whose arrays do not suit a later stage."""
        options, delivery = self._options, self._source_delivery
        if not isinstance(data, Snapshot | Mix):
            from sparkdata.loader.mapstyle.dataset_source import DatasetSource

            return DatasetSource(data, options, delivery, self._meter)
        delivery.check(data.schema)
        if options.transform is None:
            self.output.check(data.schema)
        else:  # which may add arrays, or change their shapes
            self.delivery.check(data.schema, is_exact=False)
        cache = None
        if options.cache_dir is not None:
            from sparkdata.loader.shards.cache import DiskCache

            cache = DiskCache(options.cache_dir, options.cache_size, snapshots_of(data))
        return ExportSource(data, options, cache, delivery, self._meter)

    def start(self, source: BatchSource, request: Pass) -> Prefetcher[list[Ready]]:
        options = self._options
        # The global generators can be seeded and put back only while the caller is not running.
        is_here = source.needs_callers_thread or has_seeded_calls(options.augment)
        batches = source.batches(request)
        if self._source_delivery.decodings:
            from sparkdata.loader.finish.decoding import Decoder

            batches = Decoder(options, self._source_delivery, self._meter, request).batches(batches)
        if options.transform is not None:
            is_shared = not isinstance(source, ExportSource)
            transformer = Transformer(options, self.delivery, self._meter, is_shared)
            before = sum(leg.steps for leg in request.earlier)
            batches = transformer.batches(batches, request, before)
        return Prefetcher(batches, 0 if is_here else options.prefetch, request.stop)
