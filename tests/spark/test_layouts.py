"""The layout changes bytes, never values."""

import pyarrow.parquet as pq
import pytest

import sparkdata as sd
from sparkdata.exports.write.job import Job
from sparkdata.exports.write.publish import publish
from sparkdata.exports.write.writer import Ticket, write_attempt
from sparkdata.storage.location import Location
from tests.support.encoding import run
from tests.support.exports import LAYOUTS
from tests.support.random_tables import random_table


def assert_loads(export, source):
    source.check(export)
    source.check(sd.DataLoader(export, 17))
    source.check(sd.DataLoader(export, 50, shuffle=True), in_order=False)
    export.verify()


@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(n, marks=pytest.mark.servers) for n in range(12, 30))]
)
def test_random_tables_load_alike_from_every_layout(seed, tmp_path):
    """As a task writes them, but with no Spark, so that there is time for many."""
    with_extras = seed % 3 == 0
    source = random_table(seed, with_extras)
    encoded = run(source.table, 1 + seed % 4, **source.options)
    for name in list(LAYOUTS)[with_extras:]:
        with Job(root := Location.parse(tmp_path / name)) as job:
            size = [3000, 1 << 20][seed % 2]
            schema, layout = encoded.encoding.schema, LAYOUTS[name]
            ticket = Ticket(root, job.id, schema, shard_bytes=size, layout=layout)
            publish(job, [write_attempt(ticket, encoded.parts)], "error")
        assert_loads(sd.open_export(tmp_path / name), source)


@pytest.mark.parametrize("seed", [100, 101])
def test_random_tables_export_append_and_encode_alike(spark, seed, tmp_path):
    source, path = random_table(seed), tmp_path / "in.parquet"
    pq.write_table(source.table, path, row_group_size=50)
    plain = sd.export(path, tmp_path / "dl4j", layout="dl4j", **source.options)
    frame = spark.read.parquet(str(path))
    compact = sd.export(frame, tmp_path / "c", layout="compact", **source.options)
    for export in (plain, compact):
        assert_loads(export, source)
        source.check([export.encode(source.table)])
        longer = sd.export(path, export.uri, mode="append")
        source.check(list(longer)[len(export.shards) :])
