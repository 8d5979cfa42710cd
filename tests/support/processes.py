"""Starts and stops the processes of test servers."""

import os
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
# Short jobs never repay the optimizing compiler, which would take a core from the tests.
LIGHT_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
TOOLS = REPOSITORY / ".tools"


def installed(relative_path):
    path = TOOLS / relative_path
    if not path.exists():
        raise RuntimeError(f"{path} is missing. Run tests/servers/install.sh.")
    return path


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]


class Server:
    def __init__(self, process, log):
        self.process, self.log = process, log

    def wait_until(self, is_ready, seconds=180):
        """`is_ready` may raise OSError while the server is not listening yet."""
        deadline = time.monotonic() + seconds
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError):
                if is_ready():
                    return
            time.sleep(0.1)
        raise RuntimeError(f"{self.process.args} did not start:\n{self.output()[-3000:]}")

    def wait_for_line(self, text):
        self.wait_until(lambda: text in self.output())

    def output(self):
        return self.log.read_text(errors="replace")


@contextmanager
def running(command, log, env=None):
    """In a process group of its own, which ends with the block."""
    with open(log, "wb") as output:
        process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            cwd=log.parent,
            env=env,
            start_new_session=True,
        )
    try:
        yield Server(process, log)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
