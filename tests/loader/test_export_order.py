from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sparkdata as sd
from sparkdata.exports.log.commit import Shard
from sparkdata.loader.order import export_order
from sparkdata.loader.order.export_order import ExportOrder, ShardTable
from tests.support.exports import row_ids, write_export
from tests.support.loading import numbered_export

ROW_BYTES = 64


def table_of(shapes, row_bytes=ROW_BYTES):
    shards = [Shard("name", rows, rows * row_bytes, block, "digest") for rows, block in shapes]
    return ShardTable.of(shards, row_bytes)


def ids_at(order, table, positions):
    ids = []
    for plan in order.windows(positions):
        held = [table.first_ids[s] + np.arange(start, stop) for s, start, stop in plan.runs]
        ids += np.concatenate(held)[plan.row_order()].tolist()
    return ids


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.integers(1, 90), st.integers(1, 20)), min_size=1, max_size=8),
    st.none() | st.integers(0, 2**32),
    st.integers(1, 400 * ROW_BYTES),
    st.integers(1, 6),
    st.data(),
)
def test_any_part_of_the_order_is_that_part_of_one_permutation(shapes, key, window, ranks, data):
    table = table_of(shapes)
    count = table.num_rows
    whole = ids_at(ExportOrder(table, key, window, ranks), table, [range(count)])
    assert (whole if key is None else sorted(whole)) == list(range(count))

    edges = sorted(data.draw(st.sets(st.integers(0, count), max_size=8)))
    parts = [range(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=False)]
    with mock.patch.object(export_order, "_CHUNK_UNITS", 4):
        found = ids_at(ExportOrder(table, key, window, ranks), table, parts)
    assert found == [whole[position] for part in parts for position in part]

    largest_unit = max(window // 128, max(block for _, block in shapes) * ROW_BYTES)
    for plan in ExportOrder(table, key, window, ranks).windows([range(count)]):
        assert plan.num_rows * ROW_BYTES <= window + largest_unit


def test_a_long_run_begins_with_a_small_window_and_still_holds_every_row():
    table = table_of([(1 << 14, 64)] * 20, row_bytes=4096)
    plans = list(ExportOrder(table, 1, 256 << 20, 1).windows([range(table.num_rows)]))
    megabytes = [plan.num_rows >> 8 for plan in plans]
    assert megabytes[0] == 64
    assert all(240 < size <= 258 for size in megabytes[1:])
    ids = ids_at(ExportOrder(table, 1, 256 << 20, 1), table, [range(table.num_rows)])
    assert sorted(ids) == list(range(table.num_rows))


def test_the_order_never_changes(tmp_path):
    export = numbered_export(tmp_path, [13, 11], width=1021)
    loader = sd.DataLoader(export, 5, shuffle=True, seed=7, shuffle_window="48KB")
    epochs = [" ".join(map(str, row_ids(loader))) for _ in range(2)]
    assert epochs == [
        "5 11 15 14 13 7 4 8 10 6 16 9 2 12 17 22 18 23 19 3 0 1 20 21",
        "4 16 15 5 13 6 14 7 12 10 2 9 1 18 20 11 22 0 8 17 23 19 3 21",
    ]
    (batch,) = sd.DataLoader(range(10), shuffle=True, seed=7)
    assert batch.tolist() == [2, 9, 5, 0, 3, 7, 6, 8, 1, 4]


def test_epochs_and_seeds_differ_and_a_rerun_repeats_them(tmp_path):
    export = numbered_export(tmp_path, [300, 200])

    def epochs(**options):
        loader = sd.DataLoader(export, 64, shuffle=True, **options)
        return [tuple(row_ids(loader)) for _ in range(3)]

    assert epochs() == epochs(prefetch=0) == epochs(prefetch=5, num_workers=2)
    assert len({*epochs(), *epochs(seed=1), *epochs(seed=-1)}) == 9


def unevenness(labels, num_classes):
    """How far the classes in a batch of 256 are from equal shares, over that in a full shuffle."""

    def distance(order):
        batches = order[: len(order) // 256 * 256].reshape(-1, 256)
        counts = np.array([np.bincount(batch, minlength=num_classes) for batch in batches])
        return abs(counts / 256 - 1 / num_classes).sum(axis=1).mean()

    return distance(labels) / distance(np.random.default_rng(0).permutation(labels))


@pytest.mark.parametrize(
    ("megabytes", "world_size", "limits"),
    [(256, 1, {10: 1.12, 100: 1.4}), (256, 8, {10: 1.2}), (1024, 1, {10: 1.03, 100: 1.1})],
)
def test_an_export_sorted_by_class_mixes_nearly_as_in_a_full_shuffle(megabytes, world_size, limits):
    table = table_of([(21_845, 85)] * 40, row_bytes=3072)  # 2.5 GB of small images
    order = ExportOrder(table, 1, megabytes << 20, world_size)
    ids = np.array(ids_at(order, table, [range(table.num_rows)]))
    for num_classes, limit in limits.items():
        assert unevenness(ids * num_classes // table.num_rows, num_classes) < limit


@pytest.mark.parametrize(("num_shards", "limit"), [(1, 2), (10, 1.35), (37, 1.35)])
def test_a_window_of_a_few_dozen_blocks_still_mixes(tmp_path, num_shards, limit):
    shards = [
        sd.DataSet(np.zeros((len(part), 62), np.float32), part)
        for part in np.array_split(np.repeat(np.arange(10), 4096), num_shards)
    ]
    loader = sd.DataLoader(write_export(tmp_path, shards), shuffle=True, shuffle_window="1MB")
    assert unevenness(np.concatenate([labels for _, labels in loader]), 10) < limit
