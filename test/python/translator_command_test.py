"""`kbest translate`, with a model that writes its source in capitals."""

import json
import os
import pty
import subprocess

import pytest
from command_test import COMMAND, run

pytestmark = pytest.mark.processes

LOST = "\N{REPLACEMENT CHARACTER}"


@pytest.fixture
def arguments(shouting_folder):
    run("--version")  # which skips the test in a build that lacks the command
    return ["translate", "--model", shouting_folder, "--device=cpu", "--threads=1"]


def test_line_n_translates_line_n(arguments, tmp_path):
    (tmp_path / "windows.txt").write_bytes(b"\xef\xbb\xbfOne. Two.\r\n\r\n\tmy car")
    (tmp_path / "empty.txt").write_bytes(b"")
    (tmp_path / "terms.tsv").write_text("English\tGerman\ncar\tWAGEN\n")
    files = [tmp_path / "windows.txt", tmp_path / "empty.txt", "-"]
    assert run(*arguments, "--glossary", tmp_path / "terms.tsv", *files, input=b"Good\rmorning.\nNo.\n") == (
        0,
        "ONE. TWO.\n\n\tMY WAGEN\nGOOD MORNING.\nNO.\n",
        "",
    )


def test_a_bad_line_costs_that_line_alone(arguments):
    given = b"one\ncaf\xe9\n" + b"x" * (3 << 20) + "\n§ a\nfive\n".encode()
    status, output, messages = run(*arguments, input=given)
    assert (status, output) == (1, f"ONE\n{LOST}\n{LOST}\n{LOST} A\nFIVE\n")
    assert messages.splitlines() == [
        "kbest: standard input:2: the line is not UTF-8 text",
        "kbest: standard input:3: the line is longer than the limit of 1048576 bytes",
        f'kbest: standard input:4: the model wrote a letter that its vocabulary lacks, in "{LOST} A"',
    ]


def test_json_lines(arguments):
    status, output, _ = run(*arguments, "--jsonl", "--n-best=2", input='say "hi"\n\na §\n'.encode())
    first, blank, last = map(json.loads, output.splitlines())
    assert (status, first["file"], first["line"], first["text"]) == (0, "standard input", 1, 'SAY "HI"')
    assert 0 >= first["score"] == first["hypotheses"][0]["score"] > first["hypotheses"][1]["score"]
    assert (blank["text"], first["warnings"], last["warnings"][0]["kind"]) == ("", [], "unknown")
    assert json.loads(run(*arguments, "--jsonl", input=b"bad \xe9\n")[1])["score"] is None


@pytest.mark.parametrize(
    ("more", "given", "status", "message"),
    [
        (["absent.txt"], b"", 1, "cannot read absent.txt: No such file"),
        (["/"], b"", 1, "Is a directory"),
        (["--glossary=absent.tsv"], b"a", 1, "cannot read absent.tsv: No such file"),
        ([], "text".encode("utf-16"), 1, "it is in UTF-16 but must be in UTF-8"),
        (["--beams=0"], b"a", 2, "--beams: 0 is not at least 1"),
        (["--n-best=2"], b"a", 2, "--n-best requires --jsonl"),
        (["--jsonl", "--n-best=5"], b"", 1, "is 5"),
    ],
)
def test_a_wrong_request_translates_nothing(arguments, more, given, status, message):
    done = run(*arguments, *more, input=given)
    assert done[:2] == (status, "")
    assert message in done[2] and done[2].count("\n") == 1


def start(arguments, **streams):
    return subprocess.Popen(
        [*COMMAND, *arguments], **{"stdin": subprocess.PIPE, "stdout": subprocess.PIPE} | streams
    )


def test_each_line_of_a_pipe_is_answered_at_once(arguments):
    with start(arguments, bufsize=0) as process:
        for line in (b"one\n", b"\n", b"Two. Three.\n"):
            process.stdin.write(line)
            assert process.stdout.readline() == line.upper()
        process.stdin.close()
        assert process.wait(100) == 0


def test_memory_does_not_grow_with_the_input(arguments, tmp_path):
    def peak_bytes(megabytes):
        # Lines with no letter need no model, so the reading is as fast as it can be.
        text = (b"a\n" + (b"1234567 " * 128 + b"\n") * 1024) * megabytes
        with open(tmp_path / "out", "wb") as output, start(arguments, stdout=output) as process:
            process.stdin.write(text)
            process.stdin.flush()
            with open(f"/proc/{process.pid}/status") as status:
                peak = next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))
        assert (tmp_path / "out").read_bytes() == text.upper()
        return peak

    # The lines that wait to be written add up to about 20 MB, as the two threads happen to run.
    assert peak_bytes(60) < peak_bytes(1) + (40 << 20)


def test_a_terminal_shows_the_progress(arguments, tmp_path):
    (tmp_path / "text").write_text("a line\n")
    ours, theirs = pty.openpty()
    with (
        open(ours, "rb", buffering=0) as terminal,
        start([*arguments, tmp_path / "text"], stderr=theirs) as process,
    ):
        assert process.communicate(timeout=100)[0] == b"A LINE\n"
        shown = terminal.read(4096)
    os.close(theirs)
    assert b"100%" in shown and shown.endswith(b"\r\x1b[K")


def test_a_full_disk_is_reported(arguments):
    with open("/dev/full", "wb") as full, start(arguments, stdout=full, stderr=subprocess.PIPE) as process:
        assert (
            process.communicate(b"a\n" * 100, timeout=100)[1] == b"kbest: cannot write to standard output\n"
        )
    assert process.returncode == 1
