import gc
import os
import sys
import threading
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from sparkdata.spark.runtime import presence
from tests.support.processes import LIGHT_JVM, REPOSITORY

os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["NO_GCE_CHECK"] = "true"
os.environ["PYSPARK_PYTHON"] = sys.executable
os.environ["SPARK_SUBMIT_OPTS"] = LIGHT_JVM

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process takes all tests that need Spark, since a second JVM would have to warm up."""
    for item in items:
        way = item.callspec.params.get("both_ways") if hasattr(item, "callspec") else None
        needs_spark = "spark" in item.fixturenames or way == "with Spark"
        item.add_marker(pytest.mark.xdist_group("spark" if needs_spark else item.path.stem))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Files go through Spark only in a test that asks for it, whatever ran before.

    A hook, because it must also hold while the fixtures of a module are set up.
    """
    with pytest.MonkeyPatch.context() as patch:
        if "spark" not in item.fixturenames:
            patch.setattr(presence, "is_present", lambda: False)
        return (yield)


@pytest.fixture(scope="module")
def no_garbage():
    """What other modules left could be finalized on a loader's thread, and hold that up."""
    gc.collect()


@pytest.fixture
def loader_threads(no_garbage):
    """A function that names the package's threads, but for those of earlier tests' passes."""
    earlier = set(threading.enumerate())
    return lambda: [
        thread.name
        for thread in threading.enumerate()
        if thread.name.startswith("sparkdata") and thread not in earlier
    ]


@pytest.fixture(params=["in this process", "with Spark"])
def both_ways(request, monkeypatch):
    """Runs a test of files once with each way to run the tasks."""
    if request.param == "with Spark":
        request.getfixturevalue("spark")
    monkeypatch.setattr(presence, "is_present", lambda: request.param == "with Spark")
    monkeypatch.setattr("sparkdata.exporting.threads.cores_for_rank", lambda: 2)
    return request.param


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """One session for the whole run. A task may fail twice, so that retries can be tested."""
    from pyspark.sql import SparkSession

    from sparkdata.spark.runtime.java import ensure_java

    ensure_java()
    session = (
        SparkSession.builder.master("local[2,3]")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.sql.shuffle.partitions", "3")
        # After a test has lost a shuffle, local heartbeats fail, and the 60th would end the JVM.
        .config("spark.executor.heartbeat.maxFailures", "100000")
        .config("spark.local.dir", str(tmp_path_factory.mktemp("spark")))
        .config("spark.executorEnv.PYTHONPATH", str(REPOSITORY))
        .getOrCreate()
    )
    session.sparkContext.setLogLevel("OFF")
    yield session
    session.stop()


@pytest.fixture(scope="session")
def dl4j_files():
    """Files that real DL4J wrote. Some have no licence, so they are not in this repository."""
    folder = Path(os.environ.get("DL4J_FILES", REPOSITORY.parent / "shared/dl4j/files"))
    if not folder.is_dir():
        pytest.skip("no folder of real DL4J files; set DL4J_FILES")
    return folder
