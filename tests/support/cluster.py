"""A standalone Spark master and its workers on loopback, whose Python does not have sparkdata."""

import os
import site
import subprocess
import sys
import sysconfig
import venv
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from tests.support.processes import LIGHT_JVM, REPOSITORY, free_ports, running

_DEPLOY = "org.apache.spark.deploy"


@dataclass(frozen=True)
class Cluster:
    folder: Path  # holds every log of the master, the workers and the executors
    url: str
    master_web_port: int
    worker_web_ports: list[int]
    environment: dict

    def run(self, *words, cwd, env=None):
        """As a user would, on a machine that has Spark and sparkdata's dependencies."""
        return subprocess.run(
            [str(word) for word in words],
            cwd=cwd,
            env=self.environment | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def submit(self, *words, **options):
        return self.run("spark-submit", "--master", self.url, *words, **options)


@contextmanager
def spark_cluster(folder, s3_endpoint, workers=2):
    """It knows where S3 is, so that no request can leave this machine, but has no credentials."""
    port, *web_ports = free_ports(2 + workers)
    url, environment = f"spark://127.0.0.1:{port}", _environment(folder, s3_endpoint, workers)

    def start(name, kind, web_port, *arguments):
        (folder / name).mkdir()
        command = ["spark-class", f"{_DEPLOY}.{kind}", "--host", "127.0.0.1"]
        command += ["--webui-port", web_port, *arguments]
        return stack.enter_context(running(command, folder / name / "log", environment))

    with ExitStack() as stack:
        start("master", "master.Master", web_ports[0], "--port", port).wait_for_line("ALIVE")
        resources = ["--cores", 1, "--memory", "1g", "--work-dir", "work", url]
        numbered = list(enumerate(web_ports))[1:]
        started = [start(f"worker-{n}", "worker.Worker", web, *resources) for n, web in numbered]
        for worker in started:
            worker.wait_for_line("Successfully registered")
        yield Cluster(folder, url, web_ports[0], web_ports[1:], environment)


def zip_package(folder):
    """With the command that the manual gives."""
    command = [sys.executable, "-m", "zipfile", "--create", folder / "sparkdata.zip", "sparkdata"]
    subprocess.run(command, cwd=REPOSITORY, check=True)
    return folder / "sparkdata.zip"


def _environment(folder, s3_endpoint, workers):
    spark_home = Path(find_spec("pyspark").origin).parent
    python = _python_without_sparkdata(folder / "python")
    for name in ("conf", "events", "scratch"):
        (folder / name).mkdir()
    settings = {
        "spark.ui.enabled": "false",
        "spark.master.rest.enabled": "false",
        "spark.eventLog.enabled": "true",
        "spark.eventLog.compress": "false",
        "spark.eventLog.dir": folder / "events",
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.cores.max": workers,
        "spark.task.maxFailures": 1,
        "spark.driver.extraJavaOptions": LIGHT_JVM,
        "spark.executor.extraJavaOptions": LIGHT_JVM,
    }
    lines = (f"{key} {value}\n" for key, value in settings.items())
    (folder / "conf/spark-defaults.conf").write_text("".join(lines))
    inherited = {name: os.environ[name] for name in ("JAVA_HOME", "LANG") if name in os.environ}
    return inherited | {
        "PATH": os.pathsep.join([str(python.parent), str(spark_home / "bin"), os.environ["PATH"]]),
        "HOME": str(folder),
        "PYSPARK_PYTHON": str(python),
        "SPARK_HOME": str(spark_home),
        "SPARK_CONF_DIR": str(folder / "conf"),
        "SPARK_LOCAL_DIRS": str(folder / "scratch"),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_DAEMON_JAVA_OPTS": LIGHT_JVM,
        "AWS_ENDPOINT_URL": s3_endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def _python_without_sparkdata(folder):
    """It sees our packages, but not their .pth files, which is how the checkout is installed."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    return folder / "bin/python"
