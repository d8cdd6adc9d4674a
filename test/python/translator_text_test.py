"""Translator on documents, with a model that writes its source in capitals."""

import itertools
import json
import pickle
import random
import re
import shutil

import kbest
import numpy as np
import pytest
from shouting_model import PIECES, shouting_weights, write_shouting_folder, write_tokenizer
from tiny_bart import END, make_weights, write_folder

LOST = "\N{REPLACEMENT CHARACTER}"
MAX_LINE_BYTES = 1 << 20


def kinds(result):
    return [(one.kind, one.line) for one in result.warnings]


def sentences_of(translator, text, **options):
    """What the model was given, as it wrote it back."""
    tokens = translator.translate([text], beams=1, **options)[0].hypotheses[0].tokens
    ends = [0, *(i + 1 for i, token in enumerate(tokens) if token == END)]
    return [translator.detokenize(tokens[start:end]) for start, end in itertools.pairwise(ends)]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "\n\n",
        "\u200b",
        " \t \u00a0",
        "12:30 - 3.5%",
        "Thanks! See you tomorrow.",
        "  indented\n\n\tone\ttwo\t\tthree  \n",
        "one.  Two.\r\nthree\r\n",
        "one.\rTwo.\u2028Three.\fFour.",
        "- item\n  * item\n## Title\n1. First\n> quote\n- [ ] task",
        " ".join(f"This is sentence {number}." for number in range(14)),
    ],
)
def test_all_sentences_and_all_that_lies_between_them_come_out(shouting_folder, where, text):
    [result] = kbest.Translator(shouting_folder, device=where, compute_type="float32").translate([text])
    assert (result.text, result.warnings) == (text.upper(), [])


def test_a_stray_carriage_return_ends_no_line(shouter):
    assert shouter.translate(["Good\rmorning.\nNo.\n"])[0].text == "GOOD MORNING.\nNO.\n"


@pytest.mark.parametrize(
    ("sentences", "language"),
    [
        (["Thanks!", "See you tomorrow."], None),
        (["Mr. Smith met Dr. J. R. Jones at 3.30 p.m. in the U.S. Senate.", "He left."], "en"),
        (['"Why?" he asked.', "Nobody knew."], "en"),
        (["it is broken.", "please send another"], "en"),
        (["The car is red.", "see you."], "en"),
        (["I got a TV.", "it isn't.", "buy 2.", "or pens etc. and go"], "en"),
        (["Yahoo!Mail is at example.com today."], "en"),
        (["Am 3. Mai kam z.B. Prof. Meier.", "Er blieb."], "de"),
    ],
)
def test_where_sentences_end(shouter, sentences, language):
    text = " ".join(sentences)
    assert sentences_of(shouter, text, source_language=language) == [one.upper() for one in sentences]
    assert sentences_of(shouter, text, split_sentences=False) == [text.upper()]


@pytest.mark.parametrize("positions", [24, 64, 256])
def test_a_long_sentence_is_split_and_never_cut(tmp_path, positions):
    translator = kbest.Translator(write_shouting_folder(tmp_path, positions), device="cpu")
    text = ", ".join(f"and then clause {number}" for number in range(40)) + "."
    [result] = translator.translate([text])
    assert (result.text, result.warnings) == (text.upper(), [])
    [result] = translator.translate(["abcdéfghij" * 60])
    assert (result.text.replace(" ", ""), result.warnings) == ("ABCDÉFGHIJ" * 60, [])


@pytest.mark.parametrize(
    "parts", [["word " * 8 + "end,", "word " * 12 + "end."], ["one;", "two;", "word " * 14 + "end;", "four."]]
)
def test_a_long_sentence_is_split_at_its_pauses(shouter, parts):
    assert sentences_of(shouter, " ".join(parts)) == [part.upper() for part in parts]


@pytest.mark.parametrize(
    "kept",
    [
        "<b>",
        '<a href="https://example.com/?a=1&b=2" class=x>',
        "<img src='a.png'/>",
        "<!-- a note -->",
        "<!-- drop <b>this</b> note -->",
        '<button (click)="save()">',
        "<Link to={url} style={{color: 'red'}}>",
        "<%= name %>",
        "{% if user %}",
        "{first name}",
        "{count, plural, one {# item} other {# items}}",
        "$product",
        "abcdefghij" * 60,
        "20ºc",
        "." * 46 + "7",
        "</s>",
        "<unk>",
        "{name}",
        "{{ user.name }}",
        "${total}",
        "%s",
        "%1$d",
        "%(count)d",
        "#ORDER_ID#",
        "%USER%",
        "&amp;",
        "`ls -l`",
        "https://example.com/a_(b)?c=d",
        "www.example.com",
        "anna@example.com",
        "Łódź",
        "東京",
        "\U0001f469\u200d\U0001f4bb",
    ],
)
def test_what_the_model_cannot_spell_comes_out_whole(shouter, kept):
    frames = ["see {} now.", "{} is here.", "go to {}.", "go to {}", "see ({}) and {}, please."]
    for frame, result in zip(
        frames, shouter.translate(frame.replace("{}", kept) for frame in frames), strict=True
    ):
        assert (result.text, result.warnings) == (frame.upper().replace("{}", kept), [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Click <b>Save</b>, {name}.", "CLICK <b>SAVE</b>, {name}."),
        ("<p>One <i>big <b>red</b></i> car</p><p>Two</p>", "<p>ONE <i>BIG <b>RED</b></i> CAR</p><p>TWO</p>"),
        ("\x1b[32mmy \x1b[1mred\x1b[0m car", "\x1b[32mMY \x1b[1mRED\x1b[0m CAR"),
        ("un<b>believ</b>able", "UN<b>BELIEV</b>ABLE"),
        ("the X1 and x2 of {a}", "THE X1 AND X2 OF {a}"),
        ("12 m² and ½ of it", "12 M² AND ½ OF IT"),
        ("cafe\u0301", "CAFÉ"),
        ("don&#39;t &quot;caf&eacute;&quot; caf&#233;&#39;s", "DON'T &quot;CAFÉ&quot; CAFÉ'S"),
        ("see <a title='it&#39;s'>it</a>&nbsp;now", "SEE <a title='it&#39;s'>IT</a>&nbsp;NOW"),
        ("i don`t know, it isn`t", "I DON`T KNOW, IT ISN`T"),
        ("i <3 you and > it", "I <3 YOU AND > IT"),
        ("<the car is red>", "<THE CAR IS RED>"),
        (" ".join(f"a {{n{i}}}" for i in range(40)), " ".join(f"A {{n{i}}}" for i in range(40))),
    ],
)
def test_markup_keeps_its_place(shouter, text, expected):
    [result] = shouter.translate([text])
    assert (result.text, result.warnings) == (expected, [])


def test_markup_survives_a_model_that_writes_nonsense(tmp_path):
    folder = write_tokenizer(write_folder(tmp_path, make_weights(64, len(PIECES))))
    draw, names = random.Random(0), iter(range(10**6))

    def nested(depth):
        parts = []
        for _ in range(draw.randint(1, 3)):
            name = next(names)
            inner = f"<t{name}>{nested(depth - 1)}</t{name}>" if depth else "word"
            parts.append(draw.choice(["word", "End.", f"{{p{name}}}", inner, inner]))
        return " ".join(parts)

    texts = [nested(3) for _ in range(40)]
    results = kbest.Translator(folder, device="cpu").translate(texts)
    for text, result in zip(texts, results, strict=True):
        found = re.findall(r"<.*?>|{.*?}", result.text)
        assert sorted(found) == sorted(re.findall(r"<.*?>|{.*?}", text))
        opened = []
        for tag in (one for one in found if one[0] == "<"):
            assert tag[1] != "/" or opened.pop() == tag[2:], result.text
            opened += [tag[1:]] * (tag[1] != "/")


def test_what_cannot_be_kept_is_marked_and_reported_with_its_line(shouter):
    lines = [
        "one",
        "see § two",
        "bad \ud800 text",
        "a\0b",
        "Привет мир.",
        "x" * (MAX_LINE_BYTES + 1),
        "seven",
    ]
    [result] = shouter.translate(["\n".join(lines)])
    assert result.text.split("\n") == ["ONE", f"SEE {LOST} TWO", LOST, LOST, "Привет мир.", LOST, "SEVEN"]
    assert kinds(result) == [
        ("unknown", 2),
        ("untranslated", 3),
        ("untranslated", 4),
        ("copied", 5),
        ("untranslated", 6),
    ]
    assert str(result.warnings[-1]) == "line 6: the line is longer than the limit of 1048576 bytes"


@pytest.mark.parametrize("unit", ["1 ", "<1 ", "{", "%", "`", "1@", "<!--", "東", "<b>", "\t", "\u0301"])
def test_a_long_line_of_what_starts_markup_is_kept(shouter, unit):
    line = "a\t" + unit * 20_000
    assert shouter.translate([line])[0].text == "A" + line[1:]


@pytest.mark.parametrize(
    ("start", "unit"),
    [("", "1"), ("", "."), ("$", "_"), ("11.", " "), ("<B", " "), ("<B C=", " "), ("-", " ")],
)
def test_a_run_as_long_as_the_limit_is_kept(shouter, start, unit):
    line = "a\t" + start + unit * (MAX_LINE_BYTES - 20) + "1"
    assert shouter.translate([line])[0].text == "A" + line[1:]


def test_a_line_at_the_limit_is_translated(shouter):
    line = "start" + " " * (MAX_LINE_BYTES - 9) + "\tend"
    assert shouter.translate([line])[0].text == line.upper()


def test_a_maximum_length_is_reported(shouter):
    [result] = shouter.translate(["ok\nthis is long"], max_length=6)
    assert (result.text, kinds(result)) == ("OK\nTHIS", [("cut", 2)])


def test_a_nan_costs_only_its_sentence(tmp_path):
    weights = shouting_weights()
    weights["model.encoder.embed_positions.weight"][2 + 20] = np.nan
    translator = kbest.Translator(write_tokenizer(write_folder(tmp_path, weights)), device="cpu")
    [result] = translator.translate(["one\nShort. This one has over twenty letters.\nthree"])
    assert (result.text, kinds(result)) == (f"ONE\nSHORT. {LOST}\nTHREE", [("untranslated", 2)])


def test_an_n_best_list(shouter):
    [result] = shouter.translate(["see {it}. Now."], n_best=3)
    texts, scores = [one.text for one in result.hypotheses], [one.score for one in result.hypotheses]
    assert texts[0] == result.text == "SEE {it}. NOW."
    assert len(set(texts)) == 3 and all(text.count("{it}") == 1 for text in texts)
    assert scores == sorted(scores, reverse=True)


def test_a_prefix_begins_the_translation(shouter):
    texts, prefixes = ["big car", "big car", "see {it} now", "One. Two."], ["red", "", "get {it}", "Uno. D"]
    results = shouter.translate(texts, prefixes=prefixes)
    assert [one.text for one in results] == ["red CAR", "BIG CAR", "get {it} NOW", "Uno. DWO."]


def test_a_prefix_follows_its_texts_lines_and_markup(shouter):
    texts = ["one\nbig car", "123\nbig car", "\U0001f600 big car", "<b>big</b> car", "<b>big</b>"]
    prefixes = ["\nred", "123\nred", "\U0001f600 red", "<b>red</b>", "<b>red</b>"]
    expected = ["ONE\nred CAR", "123\nred CAR", "\U0001f600 red CAR", "<b>red</b> CAR", "<b>red</b>"]
    assert [one.text for one in shouter.translate(texts, prefixes=prefixes)] == expected


def test_an_entity_for_a_space_may_follow_a_sentences_end(shouter):
    assert sentences_of(shouter, "Thanks!&nbsp;See you.") == ["THANKS!", "SEE YOU."]


def test_no_cut_falls_inside_a_term(shouter):
    glossary = kbest.Glossary({"Yahoo! Mail": "YAHOO! MAIL", "ground floor": "GROUND FLOOR"})
    assert sentences_of(shouter, "Use Yahoo! Mail. Now.", glossary=glossary) == ["USE YAHOO! MAIL.", "NOW."]
    text = "word " * 9 + "ground floor" + " word" * 9
    assert not any("GROUND FLOOR" in one for one in sentences_of(shouter, text))
    assert any("GROUND FLOOR" in one for one in sentences_of(shouter, text, glossary=glossary))


def test_a_term_may_hold_markup(shouter):
    glossary = kbest.Glossary({"dear {name}": "Hallo {name}", "R&amp;D": "F&amp;E", "www.a.com": "www.a.de"})
    [result] = shouter.translate(["Dear {name}, see <b>R&amp;D</b> at www.a.com now"], glossary=glossary)
    assert (result.text, result.warnings) == ("Hallo {name}, SEE <b>F&amp;E</b> AT www.a.de NOW", [])


def test_a_translation_keeps_what_a_tokeniser_would_flatten(shouter):
    assert shouter.translate(["my car"], glossary=kbest.Glossary({"car": "Wagen™"}))[0].text == "MY Wagen™"


def test_a_score_is_the_searchs(shouter):
    [found] = shouter.translate(["a car"])
    right, wrong, unknown = shouter.score(["a car"] * 3, ["A CAR", "A CAT", "A CAŁ"])
    assert right.hypotheses[0].tokens == found.hypotheses[0].tokens
    assert right.hypotheses[0][1:3] == pytest.approx(found.hypotheses[0][1:3], abs=1e-4)
    assert wrong.hypotheses[0].log_prob < right.hypotheses[0].log_prob - 5
    assert (kinds(right), kinds(unknown)) == ([], [("unknown", 1)])


def test_a_seed_repeats_the_draws(shouter):
    def draw(seed):
        results = shouter.translate(["the same"] * 2, sample=True, temperature=3, seed=seed, max_length=12)
        return [one.text for one in results]

    assert draw(1) == draw(1) != draw(5)
    assert len(set(draw(1))) == 2


def test_a_translator_pickles_as_its_arguments(shouting_folder, monkeypatch):
    monkeypatch.chdir(shouting_folder)
    pickled = pickle.dumps(kbest.Translator(".", compute_type="int8"))
    monkeypatch.chdir("/")
    copy = pickle.loads(pickled)
    assert len(pickled) < 500
    assert (copy.compute_type, copy.translate(["a car"])[0].text) == ("int8", "A CAR")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda t: t.translate("one text"), TypeError, "texts is one str but must be a list"),
        (lambda t: t.translate(["a", b"b"]), TypeError, r"texts\[1\] is a bytes but must be a str"),
        (lambda t: t.translate(["a"], glossary={"a": "b"}), TypeError, "must be a kbest.Glossary"),
        (lambda t: t.translate([], beams=0), ValueError, "beams is 0"),
        (lambda t: t.submit("", beams=2, n_best=3), ValueError, "n_best is 3"),
        (lambda t: t.translate(["a", "b"], prefixes=["a"]), ValueError, "prefixes has 1 entries"),
        (lambda t: t.translate([], prefixes=["a"]), ValueError, "prefixes has 1 entries"),
        (lambda t: t.submit("a", prefix="Łódź"), ValueError, 'cannot spell the prefix "Łódź"'),
        (lambda t: t.submit("a", prefix="One. Two."), ValueError, "prefix has 2 sentences but"),
        (lambda t: t.submit("a", prefix="b\nc"), ValueError, "prefix has 2 lines but"),
        (lambda t: t.score(["a"], []), ValueError, "targets has 0 entries"),
        (lambda t: t.score(["a", "a" * 300], ["a", "a"]), ValueError, "sentence 1.*256"),
        (lambda t: t.translate(["a"], task_prefix="a" * 300), ValueError, "take 302 tokens but"),
        (lambda t: t.translate(["a"], target_language="German!"), ValueError, '"German!" but must be a code'),
    ],
)
def test_a_wrong_call_is_refused(shouter, call, error, message):
    with pytest.raises(error, match=message):
        call(shouter)


def test_a_folder_with_no_tokeniser_still_translates_tokens(shouting_folder, tmp_path):
    folder = shutil.copytree(shouting_folder, tmp_path / "copy")
    (folder / "tokenizer.json").unlink()
    translator = kbest.Translator(folder, device="cpu")
    assert translator.translate_tokens([[5, END]])[0][0].tokens == [5, END]
    with pytest.raises(OSError, match=r"has no tokenizer\.json or spiece\.model"):
        translator.translate(["a"])


def test_languages_choose_a_task(shouting_folder, tmp_path):
    folder = shutil.copytree(shouting_folder, tmp_path / "copy")
    tasks = {f"translation_en_to_{code}": {"prefix": f"{code}: "} for code in ("de", "fr")}
    config = json.loads((folder / "config.json").read_text()) | {"task_specific_params": tasks}
    (folder / "config.json").write_text(json.dumps(config))
    translator = kbest.Translator(folder, device="cpu")
    for code in ("de", "deu", "de-AT", "deu_Latn", "DE"):
        assert translator.translate(["a"], target_language=code)[0].text == "DE: A"
    assert translator.translate(["a"], task_prefix="own: ")[0].text == "OWN: A"
    with pytest.raises(ValueError, match="language is en but the glossary's is fr"):
        translator.translate(["a"], target_language="de", glossary=kbest.Glossary({}, source_language="fr"))
    for languages in ({}, {"target_language": "es"}, {"source_language": "fr", "target_language": "de"}):
        with pytest.raises(ValueError, match="the model translates en to de, en to fr"):
            translator.translate(["a"], **languages)
