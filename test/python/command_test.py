"""The kbest command, as the package brings it. test/sample has the tests of its options."""

import io
import signal
import subprocess
import sys

import kbest
import numpy as np
import pytest

pytestmark = pytest.mark.processes

COMMAND = [sys.executable, "-m", "kbest"]


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def run(*arguments, **streams):
    done = subprocess.run([*COMMAND, *arguments], capture_output=True, timeout=120, **streams)
    if b"needs CLI11" in done.stderr:
        pytest.skip("this build lacks the command")
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def test_its_version_and_its_exit_status():
    assert run("--version") == (0, f"kbest {kbest.__version__}\n", "")
    assert run("topk")[:2] == (2, "")


@pytest.mark.parametrize("dtype", ["uint8", ">i2", "float16", "uint64"])
def test_it_reads_a_pipe(dtype):
    status, table, _ = run("topk", "-", "-k2", input=npy(np.array([0, 255, 1, 128], dtype)))
    assert status == 0
    assert [line.split()[2:] for line in table.splitlines()[1:]] == [["1", "255"], ["3", "128"]]


def test_a_short_pipe_is_named():
    status, _, message = run("topk", "-", "-k2", input=npy(np.zeros(4))[:-1])
    assert status == 1
    assert "cannot read standard input: it is truncated" in message


def test_it_does_not_replace_its_standard_input(tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, np.zeros(4))
    with path.open("rb") as file:
        status, _, message = run("topk", "-", "-k2", "--values", path, stdin=file)
    assert (status, np.load(path).shape) == (1, (4,))
    assert "is the input" in message


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGPIPE], ids=lambda ending: ending.name)
def test_it_ends_quietly_in_the_middle_of_a_table(ending, tmp_path):
    def allow_interrupts():  # a job in the background inherits SIGINT ignored
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    run("--version")
    np.save(tmp_path / "x.npy", np.zeros(100_000))
    command = [*COMMAND, "topk", tmp_path / "x.npy", "-k100000", "--device=cpu"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, preexec_fn=allow_interrupts, **pipes) as process:
        process.stdout.readline()
        process.stdout.close() if ending == signal.SIGPIPE else process.send_signal(ending)
        assert (process.wait(60), process.stderr.read()) == (-ending, b"")
