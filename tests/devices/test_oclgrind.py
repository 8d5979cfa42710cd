"""Runs the kernels' tests on oclgrind, a simulator that finds races and stray accesses."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

pytestmark = pytest.mark.servers

HERE = Path(__file__).parent
FAULTY = """
import pyopencl as cl
queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()))
source = "kernel void f(global int *x) { x[0] = get_global_id(0); x[1] = 0; }"
buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 4)
cl.Program(queue.context, source).build().f(queue, (2,), None, buffer).wait()
"""
THREADED = """
from concurrent.futures import ThreadPoolExecutor
import pyopencl as cl
context = cl.Context(cl.get_platforms()[0].get_devices())
def copy(queue):
    for _ in range(20_000):
        cl.enqueue_copy(queue, cl.Buffer(context, cl.mem_flags.READ_WRITE, 64), bytes(64))
list(ThreadPoolExecutor(4).map(copy, [cl.CommandQueue(context) for _ in range(4)]))
"""
# No function of OpenCL takes more than 14 arguments, and each is an integer or a pointer.
LOCKING = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
#define ALL(T) T a, T b, T c, T d, T e, T f, T g, T h, T i, T j, T k, T l, T m, T n
#define LOCKED(name) long name(ALL(long)) {          \\
    static long (*next)(ALL(long));                  \\
    pthread_mutex_lock(&lock);                       \\
    if (!next) next = dlsym(RTLD_NEXT, #name);       \\
    long result = next(ALL());                       \\
    pthread_mutex_unlock(&lock);                     \\
    return result;                                   \\
}
"""


@pytest.fixture(scope="module")
def locking(tmp_path_factory):
    """A library that lets one thread at a time into OpenCL.

    The standard allows any number, and the loader uses several, but oclgrind then corrupts its own
    tables: https://github.com/jrprice/Oclgrind/issues/28
    """
    library = tmp_path_factory.mktemp("oclgrind") / "locking.so"
    symbols = subprocess.check_output(["nm", "-Du", find_spec("pyopencl._cl").origin], text=True)
    names = re.findall(r" (cl[A-Z]\w+)", symbols)
    source = LOCKING + "\n".join(f"LOCKED({name})" for name in names)
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=source, text=True, check=True)
    return library


@pytest.fixture
def findings(locking, tmp_path):
    """oclgrind hides all other devices. It exits with 0 whatever it finds, so read its log."""

    def run(*arguments):
        command = ["oclgrind", "--data-races", "--log", tmp_path / "log"]
        command += ["sh", "-c", 'LD_PRELOAD="$0:$LD_PRELOAD" exec "$@"', locking]
        command += [sys.executable, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, cwd=HERE.parent.parent)
        assert result.returncode == 0, result.stdout + result.stderr
        return (tmp_path / "log").read_text()

    return run


def test_oclgrind_finds_planted_faults(findings):
    found = findings("-c", FAULTY)
    assert "Invalid write" in found
    assert "data race" in found


def test_threads_can_share_oclgrind(findings):
    assert findings("-c", THREADED) == ""


@pytest.mark.parametrize("file", ["test_kernels.py", "test_classifier.py"])
def test_the_kernels_are_clean(findings, file):
    assert findings("-m", "pytest", "-xq", "-knot cpu", HERE / file) == ""
