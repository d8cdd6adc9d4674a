"""Text that programs around t5-small are known to lose or to spoil."""

import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import kbest
import pytest
from command_test import run

# These need no torch, but only its environment has huggingface_hub.
pytestmark = [pytest.mark.torch, pytest.mark.model]
pytest.importorskip("huggingface_hub")

T5 = "google-t5/t5-small"
SAMPLES = Path(__file__).parents[2] / "sample/python"
SENTENCES = (SAMPLES / "sentences.txt").read_text().splitlines()


@pytest.fixture(scope="module")
def t5():
    return kbest.Translator(T5, device="cpu")


@pytest.fixture
def translate(t5):
    def translate(text, terms=None, to="de", **options):
        glossary = terms and kbest.Glossary(terms)
        return t5.submit(
            text, source_language="en", target_language=to, glossary=glossary, **options
        ).result()

    return translate


@pytest.mark.parametrize(
    ("text", "to", "terms", "held"),
    [
        ("The factory is closed.", "fr", {"factory": "usine"}, "L'usine est fermée."),
        ("Open Device information.", "de", {"device": "Gerät"}, "Geräteinformationen"),
        ("Please tell us the price.", "de", {"US": "USA"}, "uns den Preis"),
        ("My car is red.", "de", {"English": "Englisch"}, "Mein Auto ist rot."),
    ],
)
def test_a_glossary_leaves_a_right_translation_alone(translate, text, to, terms, held):
    assert translate(text, terms, to) == translate(text, to=to)
    assert held in translate(text, to=to).text


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("My car is red.", {"terms": {"car": "Wagen"}}, "Mein Wagen ist rot."),
        (
            "The house is small.",
            {"terms": {"house": "Gebäude"}, "prefix": "Das Gebäude"},
            "Das Gebäude ist klein.",
        ),
        ("We live in Sao Paulo.", {"terms": {"Sao Paulo": "São Paulo"}}, "Wir leben in São Paulo."),
        ("Thanks! See you tomorrow.", {}, "Vielen Dank! Sie sehen Sie morgen."),
        ("Click <b>Save</b>, {name}.", {}, "Klicken Sie auf <b>Speichern</b>, {name}."),
        ("You can&rsquo;t delete this file.", {}, "Sie können diese Datei nicht löschen."),
        ("We met in Łódź.", {}, "Wir trafen uns in Łódź."),
        ("\tGood morning.\t  No.", {}, "\tGuten Morgen.\t  Nein."),
        ("\u200b", {}, "\u200b"),
        ("Good\rmorning.\nNo.\n", {}, "Guten Morgen.\nNein.\n"),
    ],
)
def test_nothing_is_lost(translate, text, options, expected):
    result = translate(text, **options)
    assert (result.text, result.warnings) == (expected, [])


def test_no_clause_is_left_out_for_a_term(translate):
    text = "Please note that if you pay for faster shipping, the time for the order is still 3 days."
    for wanted in ("Bestellung", "Auftrag"):
        held = translate(text, {"order": wanted}).text
        assert all(word in held for word in ("beachten", "zahlen", "Versand", "3 Tage", wanted)), held


def test_a_long_paragraph_is_translated_to_its_end(t5, translate):
    sentences = [one for one in SENTENCES if one[0].isupper() and one.endswith(".") and len(one) > 20][:14]
    alone = t5.translate(sentences, target_language="de", beams=1)
    assert translate(" ".join(sentences), beams=1).text == " ".join(one.text for one in alone)


def test_a_sentence_past_the_models_length_is_translated_to_its_end(t5, translate):
    text = "; ".join(one[:-1].lower() for one in SENTENCES[3:58] if one[-1] == ".") + "; the house is small."
    assert len(t5.tokenize(text, target_language="de")) > 594
    result = translate(text, beams=1)
    assert result.text.endswith("Haus ist klein.") and len(result.text) > len(text)


def test_the_models_own_unknown_token_is_marked_and_reported(translate):
    result = translate("No.\nOil is expensive.")
    assert result.text == "Nein.\n\ufffdl ist teuer."
    assert [(one.kind, one.line) for one in result.warnings] == [("unknown", 2)]


@pytest.mark.transformers
def test_the_glossary_for_generate(t5):
    tokenizer = pytest.importorskip("transformers").AutoTokenizer.from_pretrained(T5)
    hf = importlib.import_module("kbest.hf")
    glossary = hf.Glossary(
        tokenizer, {"English": "Englisch", "US": "USA", "city": "São Paulo", "car": "Wagen"}
    )
    source = tokenizer("translate English to German: Tell us about the car.").input_ids
    assert [tokenizer.batch_decode(term) for term in glossary.required_phrases(source)] == [["Wagen"]]


@pytest.mark.transformers
def test_a_term_of_an_unspaced_script_is_spelt_inside_a_sentence():
    tokenizer = pytest.importorskip("transformers").AutoTokenizer.from_pretrained(
        "FacebookAI/xlm-roberta-base"
    )
    [term] = (
        importlib.import_module("kbest.hf")
        .Glossary(tokenizer, {"server": "服务器"})
        .required_phrases("server")
    )
    sentence = tokenizer("请重启服务器。").input_ids
    assert any(sentence[i : i + len(one)] == one for one in term for i in range(len(sentence)))


@pytest.mark.processes
def test_the_readmes_command():
    readme = (SAMPLES.parents[1] / "README.md").read_text()
    [(given, arguments, shown)] = re.findall(r"echo '(.*)' \| kbest (.*)\n(.*\n)", readme)
    assert run(*arguments.split(), input=given.encode()) == (0, shown, "")


@pytest.mark.processes
def test_ray_data_keeps_the_order(shouting_folder, tmp_path):
    pytest.importorskip("ray.data")
    # The first call is by far the longest, so the other actor's later ones end before it.
    lines = ["A long line. " * 100] * 4 + ["", "a\u2028Line", "a §", "my car"] + [f"n {i}" for i in range(24)]
    (tmp_path / "z").write_text("\r\n".join(lines[:10]))
    (tmp_path / "a").write_text("\n".join(lines[10:]) + "\n")
    (tmp_path / "terms").write_text("car\tWAGEN\n")
    # Ray stays on the loopback interface. Without that file it asks the clouds' metadata services where it
    # runs, even with its usage statistics off.
    local = {"RAY_ADDRESS": "local", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    # At their usual low priority, Ray's workers take minutes to start on a busy machine.
    local["RAY_worker_niceness"] = "0"
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    # Ray may report a worker's end after the last line. This does so in every run, and past sys.stdout.
    noisy = (
        "import atexit, os, runpy, sys; atexit.register(os.write, 1, b'a late message');"
        "del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
    )
    sample = [sys.executable, "-c", noisy, SAMPLES / "translate_corpus.py"]
    command = [*sample, "--model", shouting_folder, "--actors=2"]
    done = subprocess.run(
        [*command, "--lines=4", "--glossary", tmp_path / "terms", tmp_path / "z", tmp_path / "a"],
        env=os.environ | local | {"HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=200,
    )
    expected = "".join(f"{line.upper()}\n" for line in lines).replace("§", "\ufffd").replace("CAR", "WAGEN")
    assert done.stdout == expected, done.stderr
    assert "line 7: the model wrote a letter" in done.stderr
    assert "a late message" in done.stderr
