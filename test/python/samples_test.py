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


@pytest.mark.transformers
@pytest.mark.on("torch")
def test_slots_at_different_positions_get_the_models_own_logits(xp, load):
    pytest.importorskip("transformers")
    torch, model = xp.module, load("hf_models").make_model("t5", "cuda" if xp.on_gpu else "cpu")
    sources, targets = [[5, 6, 7, 2], [9, 2]], [[3, 11, 12, 13], [3, 14]]
    with torch.inference_mode():
        slots = load("t5_slots").T5Slots(model, slots=2, beams=3, max_length=6, max_source_length=5)
        for positions in ([0, 0], [1, 1], [2, 0], [3, 1]):
            for slot in (slot for slot, position in enumerate(positions) if position == 0):
                slots.load(slot, sources[slot])
            tokens = [[target[at]] * 3 for target, at in zip(targets, positions, strict=True)]
            logits = slots.logits(torch.tensor(tokens, device=model.device), positions)
        for source, target, found in zip(sources, targets, logits, strict=True):
            source_ids, target_ids = (torch.tensor([one], device=model.device) for one in (source, target))
            expected = model(source_ids, decoder_input_ids=target_ids).logits[0, -1]
            torch.testing.assert_close(found, expected.expand(3, -1), atol=1e-4, rtol=1e-4)


@pytest.fixture
def run(load, monkeypatch, capsys, tmp_path):
    """Runs a script with t5-small, on the bytes of its standard input."""
    pytest.importorskip("transformers")

    def run(script, *arguments, given=b""):
        (tmp_path / "stdin").write_bytes(given)
        with open(tmp_path / "stdin") as stdin:
            monkeypatch.setattr(sys, "stdin", stdin)
            load(script).main(["--model=google-t5/t5-small", *map(str, arguments)])
        return capsys.readouterr()

    return run


GLOSSARY = f"--glossary={SAMPLES / 'glossary.tsv'}"


@pytest.mark.transformers
@pytest.mark.model
def test_translations_come_in_the_inputs_order(run, tmp_path):
    given = b"Good morning.\n\nThe house is small.\n"
    assert run("translate", "--batch-size=2", given=given).out == "Guten Morgen.\n\nDas Haus ist klein.\n"
    (tmp_path / "windows.txt").write_bytes(b"\xef\xbb\xbf\r\nThe house is small.")
    output = run("translate", "--input", tmp_path / "windows.txt", "-", given=b"Good morning.\n").out
    assert output == "\nDas Haus ist klein.\nGuten Morgen.\n"


@pytest.mark.transformers
@pytest.mark.model
def test_an_n_best_list_under_a_glossary(run):
    output = run(
        "translate", GLOSSARY, "--n-best=3", "--max-length=20", "The house is small.", "My car is red."
    ).out
    numbers, scores, texts = zip(*(line.split("\t") for line in output.splitlines()), strict=True)
    assert "".join(numbers) == "111222"
    assert float(scores[0]) > float(scores[1]) > float(scores[2])
    assert (texts[0], texts[3]) == ("Das Gebäude ist klein.", "Mein Wagen ist rot.")
    assert all(term in text for term, text in zip(["Gebäude"] * 3 + ["Wagen"] * 3, texts, strict=True))


@pytest.mark.transformers
@pytest.mark.model
def test_t5_on_odd_input(run, capsys):
    output = run("translate", "--max-length=3", given="The house\u2028on the hill\fis very small.\n".encode())
    assert output.out.count("\n") == 1
    assert "--max-length 3 may have cut" in output.err

    output = run(
        "translate", GLOSSARY, "--max-length=4", "Good morning.", "The house has a lift to the ground floor."
    )
    assert output.out.startswith("Guten Morgen.\n")
    assert "no translation holds all the terms of 'The house has" in output.err

    for bad, message in [
        (b"word " * 900, "sentence 2 has 906 tokens"),
        (b"caf\xe9", "sentence 2 is not valid"),
    ]:
        with pytest.raises(SystemExit, match=message):
            run("translate", "--batch-size=1", given=b"Hello.\n" + bad)
        assert capsys.readouterr().out == ""
    for option, message in [
        ("--device=cuda:99", "cuda:99 is not one that"),
        ("--n-best=5", "at least 5, not 4"),
    ]:
        with pytest.raises(SystemExit):
            run("translate", option, "Hello.")
        assert message in capsys.readouterr().err


@pytest.mark.transformers
@pytest.mark.model
def test_a_stream_gets_the_translations_that_batches_get(run):
    lines = (SAMPLES / "sentences.txt").read_bytes().splitlines()[:5]
    given = b"\n".join([lines[0], b"", b"Take the lift in the house.", *lines[1:]])
    expected = run("translate", GLOSSARY, given=given).out.splitlines()
    assert "Gebäude" in expected[2]

    output = run(
        "serve", GLOSSARY, "--batch-size=3", "--stream", given=given + b"\ncaf\xe9\n" + b"word " * 900
    )
    found = dict(line.split("\t") for line in output.out.splitlines())
    assert found == {str(number): text for number, text in enumerate([*expected, "", ""], 1)}
    assert "line 8: " in output.err
    assert "line 9: it has 906 tokens" in output.err
    shown = [
        line.removesuffix(" ...").split("\t") for line in output.err.split("\n") if line.endswith(" ...")
    ]
    assert len(shown) > len(expected)
    assert all(found[number].startswith(start) for number, start in shown)
