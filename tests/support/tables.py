"""The sample tables, read with none of our code."""

import csv
from pathlib import Path

import numpy as np

from tests.support.processes import REPOSITORY

IRIS = REPOSITORY / "examples/data/iris.csv"
SPECIES = ["setosa", "versicolor", "virginica"]


def iris():
    """Features, and the index of each row's species."""
    _, *rows = csv.reader(IRIS.read_text().splitlines())
    return np.float32([row[:4] for row in rows]), np.array([SPECIES.index(r[4]) for r in rows])


def assert_holds_iris(export):
    features, species = iris()
    np.testing.assert_array_equal(
        np.concatenate([d.features for d in export]), features, strict=True
    )
    one_hot = np.eye(3, dtype=np.float32)[species]
    np.testing.assert_array_equal(np.concatenate([d.labels for d in export]), one_hot, strict=True)


def shard_names(folder):
    """What DL4J would list."""
    return sorted(path.name for path in Path(folder).glob("*") if path.is_file())
