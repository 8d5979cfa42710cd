"""The commands and jobs in processes of their own."""

import os
import shutil
import signal
import subprocess

import pytest

import sparkdata as sd
from tests.support.commands import BIN, spark_submit, sparkdata
from tests.support.exports import row_ids
from tests.support.tables import IRIS, assert_holds_iris, shard_names
from tests.support.waiting import wait_until


@pytest.mark.servers
def test_spark_submit_on_a_cluster_where_closures_are_shipped(tmp_path):
    job = ["jobs/export.py", IRIS, tmp_path, "--label", "species"]
    result = spark_submit(*job, master="local-cluster[2,1,1024]")
    assert result.returncode == 0, result.stdout
    assert "Exporting with Spark (local-cluster" in result.stdout + result.stderr
    assert_holds_iris(sd.open_export(tmp_path))


@pytest.mark.servers
def test_spark_submit_of_bad_input_prints_one_message(tmp_path):
    result = spark_submit("jobs/export.py", IRIS, tmp_path, "--label=species", "--classes=setosa,a")
    said = result.stdout + result.stderr
    assert (result.returncode, said.count('line 52, column "species"')) == (1, 1), said
    assert "\tat " not in said
    assert "Traceback" not in said, said


@pytest.mark.servers
def test_with_no_java_and_no_activated_environment(tmp_path):
    (tmp_path / "bin").mkdir()
    for tool in ("bash", "sh", "env", "dirname", "uname", "grep", "ps", "rm", "python3"):
        if found := shutil.which(tool, path=os.defpath):
            (tmp_path / "bin" / tool).symlink_to(found)
    environment = {"PATH": str(tmp_path / "bin"), "SPARK_LOCAL_IP": "127.0.0.1", "MASTER": "local"}
    command = [BIN / "sparkdata", "export", IRIS, tmp_path / "out", "--label", "species"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "embedded JRE" in result.stderr
    assert "WARN" not in result.stderr
    assert_holds_iris(sd.open_export(tmp_path / "out"))


@pytest.mark.servers
@pytest.mark.parametrize("master", ["", "local[2]"], ids=["in this process", "with Spark"])
@pytest.mark.parametrize(
    ("send", "number"),
    [(os.kill, signal.SIGINT), (os.killpg, signal.SIGTERM)],
    ids=["Ctrl-C", "timeout, which ends the JVM too"],
)
def test_an_interrupt_cancels_the_job_and_commits_nothing(
    tmp_path, monkeypatch, master, send, number
):
    monkeypatch.setenv("MASTER", master)
    (tmp_path / "in.csv").write_text("1,2\n" * 2_000_000)
    command = [BIN / "sparkdata", "export", tmp_path / "in.csv", tmp_path / "out", "--batch-size=1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            wait_until(lambda: shard_names(tmp_path / "out"), 200)
            send(process.pid, number)
            said = process.communicate(timeout=100)[1]
        finally:
            process.kill()
    assert (process.returncode, said.splitlines()[-1]) == (130, "Interrupted."), said
    assert "Traceback" not in said, said
    with pytest.raises(sd.NotFoundError):
        sd.open_export(tmp_path / "out")


@pytest.mark.servers
def test_the_stream_job_under_spark_submit(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.csv").write_text("id,y\n0,0\n1,1\n")
    flags = ["--label", "y", "--num-classes", 2, "--once"]
    result = spark_submit("jobs/stream_export.py", tmp_path / "in", tmp_path / "out", *flags)
    assert result.returncode == 0, result.stdout
    assert row_ids(sd.open_export(tmp_path / "out")) == [0, 1]


def test_version_and_help():
    assert sparkdata("--version").stdout.startswith("sparkdata 0.")
    assert "130  interrupted" in sparkdata("--help").stdout
