import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparkdata as sd
from tests.support.exports import numbered, row_ids


@given(st.lists(st.integers(0, 12), max_size=8), st.integers(1, 9))
def test_examples_are_counted_split_and_merged_in_order(sizes, batch_size):
    edges = [0, *itertools.accumulate(sizes)]
    batches = list(
        sd.MiniBatchFunction(batch_size)(numbered(*e) for e in itertools.pairwise(edges))
    )
    full, rest = divmod(sum(sizes), batch_size)
    assert [b.num_examples for b in batches] == [batch_size] * full + [rest] * bool(rest)
    assert row_ids(batches) == list(range(sum(sizes)))


def test_a_partition_is_streamed():
    endless = (numbered(i, i + 1) for i in itertools.count())
    assert row_ids(itertools.islice(sd.MiniBatchFunction(2)(endless), 2)) == [0, 1, 2, 3]


def test_a_producer_may_reuse_its_array():
    def reusing():
        dataset = sd.DataSet(np.zeros((1, 1)))
        for value in range(3):
            dataset.features[:] = value
            yield dataset

    assert row_ids(sd.MiniBatchFunction(3)(reusing())) == [0, 1, 2]


def test_sequences_are_padded_within_each_batch():
    sequences = (sd.DataSet(np.ones((1, 1, steps))) for steps in (1, 3, 1, 2))
    first, second = sd.MiniBatchFunction(3)(sequences)
    assert first.features_mask.tolist() == [[1, 0, 0], [1, 1, 1], [1, 0, 0]]
    assert (second.features.shape, second.features_mask) == ((1, 1, 2), None)


def test_a_left_over_of_one_example_is_kept_in_every_partition(spark):
    examples = spark.sparkContext.parallelize([numbered(i, i + 1) for i in range(8)], 2)
    batches = sd.RDDMiniBatches(3, examples).mini_batches().collect()
    assert [batch.num_examples for batch in batches] == [3, 1, 3, 1]
    assert row_ids(batches) == list(range(8))


def test_wrong_input_is_named():
    with pytest.raises(sd.UsageError, match="batch_size"):
        sd.MiniBatchFunction(0)
    with pytest.raises(sd.DataError, match="found a tuple"):
        list(sd.MiniBatchFunction(2)([(1, 2)]))


def test_single_examples_are_copied_as_they_arrive_and_may_change_shape():
    def examples():
        reused = np.zeros((1, 1, 2), np.float32)
        for number in range(7):
            reused[...] = number
            yield sd.DataSet(np.full((1, 1, 3), 5, np.float32) if number == 5 else reused)

    first, second = sd.MiniBatchFunction(4)(examples())
    assert first.features[:, 0].tolist() == [[0, 0], [1, 1], [2, 2], [3, 3]]
    assert second.features[:, 0].tolist() == [[4, 4, 0], [5, 5, 5], [6, 6, 0]]


def test_single_examples_keep_their_order_and_types_among_larger_datasets():
    edges = [0, *range(1, 300), 310, *range(311, 600), 600]
    parts = (numbered(*pair) for pair in itertools.pairwise(edges))
    found = sd.DataSet.merge(sd.MiniBatchFunction(64)(parts))
    for array, expected in zip(found, numbered(0, 600), strict=True):
        np.testing.assert_array_equal(array, expected, strict=True)
