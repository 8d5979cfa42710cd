"""The Spark session that sparkdata works in."""

import logging
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from pyspark import SparkContext
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from sparkdata.arguments import refusal
from sparkdata.errors import SetupError, UsageError
from sparkdata.spark.runtime.internals import arrow_suits_java
from sparkdata.spark.runtime.java import ensure_java
from sparkdata.spark.runtime.presence import running_context, shows_log

logger = logging.getLogger(__name__)


def spark_session(verbose: bool = False) -> SparkSession:
    """The running session, or a new one that works with no Java installed and no activated venv.

    A new one takes its master and resources from spark-submit, or else uses this machine's cores.
    It keeps Spark's log to itself unless `verbose`.
    """
    with suppress(PySparkException):
        return SparkSession.active()
    builder = SparkSession.builder
    if running_context() or "SPARK_REMOTE" in os.environ:
        return builder.getOrCreate()
    verbose = verbose or shows_log.get()
    is_submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    if not is_submitted:
        logger.info("Starting Spark")
        ensure_java()
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if not verbose:
        builder.config("spark.log.level", "OFF").config("spark.ui.showConsoleProgress", "false")
    with pandas_unmentioned(), nullcontext() if verbose or is_submitted else _java_output_hidden():
        return builder.getOrCreate()


def is_local(context: SparkContext) -> bool:
    return str(context.master).partition("[")[0] == "local"


def is_connect(session: Any) -> bool:
    return ".connect." in type(session).__module__


def spark_context(session: SparkSession | SparkContext, purpose: str) -> SparkContext:
    if is_connect(session):
        raise UsageError(
            f"{purpose} needs RDDs, which Spark Connect does not have. Use a classic session, "
            "or export() and a DataLoader, which work on both."
        )
    if not isinstance(session, SparkSession | SparkContext):
        raise UsageError(f"{purpose} needs a SparkSession, not {session!r:.80}.")
    context = session if isinstance(session, SparkContext) else session.sparkContext
    use_this_python(context)
    return context


def prepare_session(spark: Any) -> None:
    """For one that the user gave, classic or of Spark Connect, before it runs tasks of ours."""
    if not hasattr(type(spark), "createDataFrame"):
        raise refusal("spark", "a SparkSession", spark)
    if not is_connect(spark):
        use_this_python(spark.sparkContext)


def check_arrow(session: SparkSession) -> None:
    """Refuses a Java on which every task would fail with an error about sun.misc.Unsafe."""
    if is_connect(session) or not session.version.startswith("3."):
        return
    if not arrow_suits_java(session.sparkContext):
        raise SetupError(
            f"Spark {session.version} cannot hand a DataFrame to Arrow on Java 21 or later. Point "
            "JAVA_HOME at Java 17, or use Spark 4. Paths need neither, unless they are shuffled."
        )


def use_this_python(context: SparkContext) -> None:
    """Outside an activated environment, local workers would get a Python without sparkdata."""
    if "PYSPARK_PYTHON" not in os.environ and str(context.master).startswith("local"):
        context.pythonExec = sys.executable


@contextmanager
def pandas_unmentioned() -> Iterator[None]:
    """pyspark warns of pandas' version here and there, but no row of ours goes through pandas."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*pandas", FutureWarning)
        yield


@contextmanager
def _java_output_hidden() -> Iterator[None]:
    """The JVM keeps the standard error that it was started with; ours comes back afterwards."""
    sys.stderr.flush()
    ours = os.dup(2)
    with tempfile.TemporaryFile() as output:
        os.dup2(output.fileno(), 2)
        try:
            yield
        except Exception as error:
            output.seek(0)
            said = output.read().decode(errors="replace").strip()[-1000:]
            reason = "\n".join(str(error).splitlines()[:2])
            raise SetupError(f"Spark did not start: {reason}\n{said}".strip()) from error
        finally:
            os.dup2(ours, 2)
            os.close(ours)
