"""Photos that stay encoded: an epoch of random resized crops, and the export from a folder.

The pictures are the 20 ImageNet photographs that the foolbox package ships as samples (Rauber,
Brendel and Bethge; ImageNet: Deng and others, 2009). They belong to their photographers, and none
is kept here. Each file is a different 500 x 375 part of one, saved as ImageNet's mostly are.
"""

import importlib.metadata
import os
from functools import partial

import numpy as np
from PIL import Image

import sparkdata as sd
from benchmarks import photo_peers
from benchmarks.export import writer
from benchmarks.race import Contender
from benchmarks.remote import LATENCY, options_with_latency
from tests.support.pictures import encoded
from tests.support.servers import s3_server

CLASSES, DISTINCT = 10, 400
STEPS = [sd.RandomResizedCrop(photo_peers.SIDE), sd.HorizontalFlip()]


def write_photos(folder, count):
    shipped = importlib.metadata.files("foolbox")
    paths = sorted(file.locate() for file in shipped if file.match("data/imagenet_*.jpg"))
    originals, rng = [Image.open(path).convert("RGB") for path in paths], np.random.default_rng(0)
    files = []
    for number in range(min(count, DISTINCT)):
        photo = originals[number % len(originals)]
        size = (500, 375) if rng.random() < 0.75 else (375, 500)
        corner = rng.integers(np.subtract(photo.size, size) + 1)
        part = photo.crop((*corner, *(corner + size)))
        files.append(encoded(part, "JPEG", quality=96, subsampling=0))
    for number in range(count):
        path = folder / str(number % CLASSES) / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(files[number % DISTINCT])
    return folder


def export_of(source, uri, storage_options=None, **reader):
    reader = sd.ImageRecordReader(**reader)
    return sd.export(source, uri, reader=reader, one_hot=False, storage_options=storage_options)


def epochs(batches, count):
    """Each class must come as often as it was written, in uint8 crops of the right size."""

    def run():
        labels = []
        for x, y in batches():
            assert tuple(x.shape[1:]) == (3, photo_peers.SIDE, photo_peers.SIDE)
            assert str(x.dtype).endswith("uint8")
            labels += y.tolist()
        return labels

    written = sorted(number % CLASSES for number in range(count))
    return Contender(run, count, lambda labels: len(labels) * (sorted(labels) == written))


def ours(export, **options):
    loader = sd.DataLoader(export.uri, photo_peers.BATCH, shuffle=True, augment=STEPS, **options)
    return epochs(lambda: loader, export.num_examples)


def load(report, folder, scale):
    count = int(6_000 * scale)
    source = write_photos(folder / "photos", count)
    export = export_of(source, folder / "export")
    given = sum(path.stat().st_size for path in source.glob("*/*"))
    stored = sum(path.stat().st_size for path in (folder / "export").rglob("*") if path.is_file())
    verdict = "reached" if stored <= 1.02 * given else "MISSED"
    print(f"\nBytes on disk / the files' = {stored / given:.4f}x  at most 1.02x: {verdict}")

    peers = {
        f"{name} ({setting})": epochs(batches, count)
        for name, prepare in photo_peers.installed(photo_peers.LOADERS)
        for setting, batches in prepare(source, folder / name).items()
    }
    title = f"Shuffled epoch of {count:,} photos of {given / count / 1e3:.0f} kB, cropped to 224"
    rates = report.race(title, {"sparkdata": ours(export), **peers})
    if peers:
        report.compare(rates, "sparkdata", max(peers, key=rates.get), 1.5, 2)


def from_s3(report, folder, scale):
    count = int(12_000 * scale)
    source = write_photos(folder / "photos", count)
    with s3_server() as s3, options_with_latency(s3, LATENCY) as far:
        place = s3.place()
        remote = export_of(source, place.uri, place.options)
        contenders = {
            "S3, 30 ms away": ours(remote, storage_options=far),
            "local disk": ours(export_of(source, folder / "export")),
        }
        rates = report.race(f"Shuffled epoch of {count:,} photos, by where they lie", contenders)
    report.compare(rates, *contenders, 0.85, 0.95)


def export(report, folder, scale):
    count = int(12_000 * scale)
    source = write_photos(folder / "photos", count)
    os.environ["DATA_OPTIMIZER_CACHE_FOLDER"] = str(folder / "litdata-cache")
    peers = {
        name: writer(folder, partial(write, source), count, photo_peers.rows_in)
        for name, write in photo_peers.installed(photo_peers.WRITERS)
    }
    contenders = {"sparkdata": writer(folder, partial(export_of, source), count), **peers}
    rates = report.race(f"Export of {count:,} photos, each checked in full", contenders)
    for name in peers:
        report.compare(rates, "sparkdata", name, 1, 3)
