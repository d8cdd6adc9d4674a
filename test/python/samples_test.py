"""The programs in sample/python."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest
from backends import stable_topk

SAMPLES = Path(__file__).parents[2] / "sample" / "python"

pytestmark = pytest.mark.torch


@pytest.fixture
def load(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.syspath_prepend(SAMPLES)
    return importlib.import_module


@pytest.mark.processes
@pytest.mark.parametrize(("vocabulary", "k"), [(32001, 50), (9, 7)])
def test_two_processes_match_the_unsharded_answer(load, vocabulary, k):
    torch = load("torch")
    command = [
        sys.executable,
        SAMPLES / "sharded_topk.py",
        "--device=cpu",
        f"--vocabulary={vocabulary}",
        f"-k{k}",
    ]
    output = subprocess.check_output(command, text=True, timeout=600)
    whole = torch.randn(4, vocabulary, generator=torch.Generator().manual_seed(0)).round(decimals=1)
    assert f"tokens {stable_topk(whole.numpy(), k)[1][0].tolist()}\n2 shards gave the unsharded" in output


def test_the_timing_script_reports_every_case(load, monkeypatch, capsys):
    script = load("time_calls")
    monkeypatch.setattr(script, "ROUNDS", 1)
    monkeypatch.setattr(sys, "argv", ["time_calls.py", "--device=cpu", "--calls=1"])
    script.main()
    rows = capsys.readouterr().out.splitlines()[2:]
    assert [row[:32].strip() for row in rows] == [name for name, _, _ in script.cases("cpu")]
