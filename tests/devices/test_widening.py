"""Whole numbers reach a device in the integers that the compact layout stores them as."""

import numpy as np
import pytest

import sparkdata as sd
from tests.support.devices import KERNEL_DEVICES, assert_same_batches
from tests.support.exports import write_export, write_table

LAYOUTS = pytest.mark.parametrize("layout", ["compact", "zstd"])
DEVICES = pytest.mark.parametrize("device", KERNEL_DEVICES)


def documents(low, high, count=40, longest=30, seed=0):
    draw = np.random.default_rng(seed).integers
    return [[low, *draw(low, high + 1, size).tolist(), high] for size in draw(0, longest, count)]


def padded(rows, pad, dtype):
    out = np.full((len(rows), max(map(len, rows))), pad, dtype)
    for line, row in zip(out, rows, strict=True):
        line[: len(row)] = row
    return out


def sequences(folder, rows, layout, dtype):
    """In shards of several blocks."""
    options = {"layout": "compact", "compression": "zstd" if layout == "zstd" else None}
    spec = sd.Sequence("ids", dtype=dtype)
    return sd.export({"ids": rows}, folder, features=spec, batch_size=400, **options)


def first_batch(loader):
    """On the host, with each array that went to the device for it."""
    device, sent = loader._pipeline.device, []

    def noting(send):
        return lambda array, *rest: (sent.append(array.copy()), send(array, *rest))[1]

    device.upload, device.keep = noting(device.upload), noting(device.keep)
    (batch,) = loader
    return batch.to(None), sent


def assert_same_bits(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found.tobytes() == expected.tobytes()


@DEVICES
@pytest.mark.parametrize(
    ("dtype", "low", "high", "pad", "width"),
    [
        ("int64", 0, 50_000, 0, 2),
        ("int64", 0, 200, -100, 2),
        ("int64", 0, 50_000, -100, 4),
        ("int32", 0, 50_000, -100, 4),
        ("int64", -100, 9_000, -100, 2),
        ("int64", 2**40, 2**40 + 9, 0, 8),
        ("float32", 0, 200, 0, 1),
        ("float32", -3_000, 3_000, 0, 2),
        ("float32", 0, 200, 0.5, 4),
        ("float64", 0, 200, 0, 8),
    ],
)
def test_padded_sequences(tmp_path, device, dtype, low, high, pad, width):
    rows = documents(low, high)
    spec = sd.Sequence("ids", dtype=dtype, pad_value=pad)
    export = write_table(tmp_path, {"ids": rows}, features=spec)
    batch, sent = first_batch(sd.DataLoader(export, len(rows), device=device, device_memory=0))
    assert_same_bits(batch.features, expected := padded(rows, pad, dtype))
    assert_same_bits(batch.features_mask, padded([[1] * len(row) for row in rows], 0, "float32"))
    assert sum(array.nbytes for array in sent) == expected.size * (width + 1)


@DEVICES
@LAYOUTS
def test_jagged_sequences(tmp_path, device, layout):
    rows = documents(0, 50_000, 400, 900)  # several blocks
    export = sequences(tmp_path, rows, layout, "i8")
    loader = sd.DataLoader(export, 400, device=device, device_memory=0, jagged=["features"])
    batch, sent = first_batch(loader)
    assert_same_bits(batch.features.values, np.concatenate(rows))
    assert sum(array.nbytes for array in sent) == 2 * sum(map(len, rows)) + 8 * 401


@LAYOUTS
@pytest.mark.parametrize("device", [None, *KERNEL_DEVICES])
@pytest.mark.parametrize("dtype", ["int32", "int64", "float32"])
def test_blocks_and_windows_of_different_widths(tmp_path, device, layout, dtype):
    ends = [(0, 9), (-5, 99), (7, 7), (300, 60_000), (-70_000, 70_000), (0, 9)]
    rows = [row for low, high in ends for row in documents(low, high, 150, 200)]
    export = sequences(tmp_path, rows, layout, dtype)
    memory = {"device_memory": 0} if device else {}
    for window in ("100KB", "9MB"):
        loader = sd.DataLoader(export, 70, device=device, shuffle_window=window, **memory)
        for start, batch in zip(range(0, len(rows), 70), loader, strict=True):
            assert_same_bits(batch.to(None).features, padded(rows[start : start + 70], 0, dtype))


@DEVICES
def test_steps_get_the_arrays_own_type(tmp_path, device):
    spec = sd.Sequence("ids", dtype="float32")
    export = write_table(tmp_path, {"ids": documents(0, 200)}, features=spec)
    scaler = sd.NormalizerStandardize(100, 50)
    for steps in (
        {"preprocessor": scaler},
        {"augment": lambda x: x * 300, "preprocessor": scaler},
        {"transform": lambda batch, rng: sd.DataSet(batch.features * 300)},
    ):
        ours = sd.DataLoader(export, 7, device=device, device_memory=0, **steps)
        assert_same_batches(ours, sd.DataLoader(export, 7, **steps))


@DEVICES
@pytest.mark.parametrize("memory", ["1GB", 0])
@pytest.mark.parametrize(("low", "high", "width"), [(0, 256, 1), (-900, 900, 2)])
def test_floats_that_are_stored_as_integers(tmp_path, device, memory, low, high, width):
    values = np.random.default_rng(0).integers(low, high, (900, 3, 8, 8)).astype(np.float32)
    export = write_export(tmp_path, [sd.DataSet(values)], layout="compact")
    batch, sent = first_batch(sd.DataLoader(export, 900, device=device, device_memory=memory))
    assert_same_bits(batch.features, values)
    assert max(array.nbytes for array in sent) == values.size * width


@DEVICES
@LAYOUTS
@pytest.mark.parametrize("options", [{}, {"virtual_ranks": 2}, {"device_memory": 0}], ids=str)
def test_floats_of_which_only_some_are_whole(tmp_path, device, layout, options):
    draw = np.random.default_rng(0).integers
    ends = [(0, 200), (0, 60_000), (-9, 9), (0, 9), (0, 9), (0, 9), (0, 9), (0, 9)]
    shards = [draw(low, high, (6, 1, 20, 20)).astype(np.float32) for low, high in ends]
    shards[4] = shards[4] / 3
    export = write_export(tmp_path, map(sd.DataSet, shards), layout=layout)
    options = {"shuffle_window": 20_000, "augment": sd.HorizontalFlip()} | options
    ours = sd.DataLoader(export, 4, **{"device": device, "device_memory": "1GB"} | options)
    options.pop("device_memory", None)
    theirs = sd.DataLoader(export, 4, **options)
    for _ in range(2):
        assert_same_batches(ours, theirs)
