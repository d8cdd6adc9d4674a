"""Glossary: which terms a text holds, its files, and what it does to a translation."""

import csv
import pickle
import random

import kbest
import pytest


@pytest.fixture
def read(tmp_path):
    def read(content, **languages):
        (tmp_path / "terms.tsv").write_bytes(content.encode() if isinstance(content, str) else content)
        return kbest.Glossary.read(tmp_path / "terms.tsv", **languages).to_dict()

    return read


@pytest.mark.parametrize(
    ("term", "text", "is_found"),
    [
        ("car", "The CAR's door.", True),
        ("car", "A scar, cars, car_id", False),
        ("US", "Please tell us the price.", False),
        ("US", "The US price.", True),
        ("कार", "अधिकार", False),
        ("कार", "कारें", False),
        ("कार", "मेरी कार लाल है", True),
        ("서버", "서버를 다시 시작", True),
        ("서버", "옵서버", False),
        ("차", "차이가 크다", False),
        ("Widget", "Buy Widget™ now", True),
        ("izin", "İzin verildi", True),
        ("ılık", "ILIK su", True),  # noqa: RUF001
        ("ılık", "ilik", False),  # noqa: RUF001
        ("服务器", "请重启服务器。", True),
        ("Straße", "STRASSE", True),
        ("café", "cafe\u0301", True),
        ("driver's seat", "the driver\u2019s\u00a0 seat", True),
        ("C++", "C++で", True),
    ],
)
def test_terms_are_found_as_whole_words(term, text, is_found):
    assert list(kbest.Glossary({term: "x"}).find(text)) == [term] * is_found


def test_the_first_and_then_the_longest_term_counts():
    glossary = kbest.Glossary(
        dict.fromkeys(["floor", "ground floor", "floor plan", "ground", "US", "us"], "x")
    )
    assert list(glossary.find("ground floor plan, ground, US")) == ["ground floor", "ground", "US"]


@pytest.mark.parametrize(
    ("wanted", "translation", "is_met"),
    [
        ("usine", "L'usine est fermée.", True),
        ("Gerät", "Geräteinformationen", True),
        ("Konto", "Ihr Bankkonto", True),
        ("服务器", "请重启服务器。", True),
        ("USA", "Jerusalem", False),
        ("Ei", "Kein Problem", False),
        ("Wagen", "Mein Auto", False),
    ],
)
def test_when_a_translation_holds_a_term(wanted, translation, is_met):
    assert bool(kbest.Glossary({"term": wanted}).find("term", unmet_in=translation)) != is_met


@pytest.mark.parametrize(
    "content",
    [
        "house\tGebäude\nlift\tAufzug\tFahrstuhl\n",
        "\ufeffhouse\tGebäude\t\r\n\t\t\r\nlift\tAufzug\tFahrstuhl",
        '"house"\t"Gebäude"\r lift \t Aufzug\r\rlift\tFahrstuhl\r',
        "house\tGeba\u0308ude\nlift\tAufzug\tFahrstuhl\nlift\tAufzug\n",
        "English\tGerman\nhouse\tGebäude\nlift\tAufzug\tFahrstuhl\n",
        "Englisch\tDeutsch\tNotiz\nhouse\tGebäude\tformal\nlift\tAufzug\nlift\tFahrstuhl\tor this\n",
        "ID\tTarget\tSource\tNotes\n1\tGebäude\thouse\tformal\n2\tAufzug\tlift\n3\tFahrstuhl\tlift\n",
        "English\tTranslation\tNotes\nhouse\tGebäude\tformal\nlift\tAufzug\nlift\tFahrstuhl\n",
        "Source\tGerman\tNotes\nhouse\tGebäude\tformal\nlift\tAufzug\nlift\tFahrstuhl\n",
        "English term\tGerman 1\tGerman 2\tNotes\nhouse\tGebäude\t\tformal\nlift\tAufzug\tFahrstuhl\n",
        "en-US\tde-DE\t\tnotes\nhouse\tGebäude\t\tformal\nlift\tAufzug\tFahrstuhl\n",
    ],
)
def test_a_file_as_users_save_it(read, content):
    assert read(content) == {"house": ["Gebäude"], "lift": ["Aufzug", "Fahrstuhl"]}


def test_the_languages_choose_among_the_columns(read):
    content = "en\tde\tfr\nhouse\tHaus\tmaison\nlift\t\tascenseur\n"
    assert read(content, target_language="de") == {"house": ["Haus"]}
    assert read(content, source_language="fra", target_language="en") == {
        "maison": ["house"],
        "ascenseur": ["lift"],
    }
    with pytest.raises(ValueError, match="columns for en, de, fr, so the target language must be given"):
        read(content)
    with pytest.raises(ValueError, match="columns for en, de, fr, but none for es"):
        read(content, target_language="es")


@pytest.mark.parametrize(
    "row", ["English\tEnglisch", "German\tDeutsch", "source\tQuelle", "it\tes", "to\tzu", "Polish\tpolieren"]
)
def test_a_first_term_that_looks_like_a_header_is_kept(read, row):
    term, translation = row.split("\t")
    assert read(f"{row}\ncar\tWagen\n", source_language="en", target_language="de") == {
        term: [translation],
        "car": ["Wagen"],
    }


def test_varieties_of_one_language_are_not_mixed(read):
    content = "en\tzh-Hans\tzh-Hant\tpt-BR\tpt-PT\nbus\t车\t車\tônibus\tautocarro\n"
    for code, translation in (("zh", "车"), ("zh-TW", "車"), ("zh-Hant", "車"), ("pt-PT", "autocarro")):
        assert read(content, target_language=code) == {"bus": [translation]}
    for refused in (content, "English\tPortuguese (Brazil)\tPortuguese (Portugal)\nbus\ta\tb\n"):
        with pytest.raises(ValueError, match="several columns for pt"):
            read(refused, target_language="pt")


def test_terms_are_found_beside_markup_and_not_inside_it():
    glossary = kbest.Glossary({"car": "Wagen"})
    assert not glossary.find("See https://a.com/car, {car} and <car>.")
    assert all(map(glossary.find, ["a &quot;car&quot;", "my&nbsp;car", "<b>car</b>"]))


@pytest.mark.parametrize("languages", [{}, {"target_language": "de"}])
def test_two_short_words_are_a_header_only_for_a_likely_language(read, languages):
    assert read("it\tes\tihn\ncar\tWagen\n", **languages) == {"it": ["es", "ihn"], "car": ["Wagen"]}
    assert read("en\tde\tnotes\ncar\tWagen\tformal\n", **languages) == {"car": ["Wagen"]}
    assert read("it\tes\ncasa\thogar\n", target_language="es") == {"casa": ["hogar"]}


def test_whatever_the_csv_module_writes_opens_whole(read, tmp_path):
    """Earlier releases read glossaries with that module."""
    draw = random.Random(0)

    def cell():
        return "x" + "".join(draw.choices("ab \"',;#\\é東", k=draw.randrange(6))).rstrip()

    for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL):
        terms = {f'"{number} {cell()}'[number % 2 :]: [cell(), f"y{cell()}"] for number in range(300)}
        with open(tmp_path / "written", "w", encoding="utf-8", newline="") as file:
            rows = ([term, *translations] for term, translations in terms.items())
            csv.writer(file, delimiter="\t", quoting=quoting).writerows(rows)
        assert read((tmp_path / "written").read_bytes()) == terms
    assert read('screen 24"\tBildschirm\n"two\nlines"\tzwei\n') == {
        'screen 24"': ["Bildschirm"],
        "two lines": ["zwei"],
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"lift\tAufzug\nhouse,Haus\n", "line 2 of .*terms.tsv needs a term, a tab .*Haus. has no tab"),
        (b"\tAufzug\n", "line 1 of .* the cell for the term is empty"),
        (b'a\t"b\n\xe9"', "line 1 of .* is not UTF-8"),
        (b'"smart home\tSmart Home\ncar\tWagen\nscreen 24"\tBildschirm\n', "line 1 .* opens a quote"),
        ("house\tGebäude".encode("cp1252"), "must be UTF-8"),
        ("house\tHaus".encode("utf-16"), "must be UTF-8"),
        ("house\tHaus".encode("utf-16-le"), "must be UTF-8"),
        (b"a\tb\nc\t" + b"d" * 4097, "line 2 .* a cell of 4097 bytes but the limit is 4096"),
        (b"a\tb\n" * 1_000_001, "line 1000001 .* past the limit of 1000000 terms"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_an_endless_file_is_refused():
    with pytest.raises(ValueError, match="more than the limit of 67108864 bytes"):
        kbest.Glossary.read("/dev/zero")


@pytest.mark.parametrize(
    ("terms", "error", "message"),
    [
        ("terms.tsv", TypeError, r"For a file, call Glossary\.read"),
        ({"car": 3}, TypeError, "translations"),
        ({"car": []}, ValueError, '"car" has a text that is empty'),
        ({" ": "x"}, ValueError, "empty"),
    ],
)
def test_bad_terms_are_refused(terms, error, message):
    with pytest.raises(error, match=message):
        kbest.Glossary(terms)


def test_a_large_glossary(read):
    glossary = kbest.Glossary(read("".join(f"part {i}\tTeil {i}\n" for i in range(50_000))))
    assert len(glossary) == 50_000
    assert glossary.find("part 49999, not part 50000") == {"part 49999": ["Teil 49999"]}


def test_it_pickles_with_its_languages(shouter):
    glossary = kbest.Glossary({"car": ["Wagen", "Auto"]}, source_language="eng", target_language="de")
    copy = pickle.loads(pickle.dumps(glossary))
    assert copy.to_dict() == {"car": ["Wagen", "Auto"]}
    with pytest.raises(ValueError, match="the target language is fr but the glossary's is de"):
        shouter.translate(["a car"], target_language="fr", glossary=copy)


def translate(translator, text, terms, **options):
    return translator.translate([text], glossary=kbest.Glossary(terms), **options)[0]


def test_a_translation_that_holds_its_terms_is_not_changed(shouter):
    text = "my car is red."
    assert translate(shouter, text, {"car": ["Wagen", "Car"]}) == shouter.translate([text])[0]


@pytest.mark.parametrize("options", [{}, {"beams": 1}, {"sample": True, "top_k": 1}])
def test_a_missing_term_takes_its_sources_place(shouter, options):
    result = translate(
        shouter, "my car is red. The bus is <b>not</b>.", {"car": "WAGEN", "bus": "TRAM"}, **options
    )
    assert (result.text, result.warnings) == ("MY WAGEN IS RED. THE TRAM IS <b>NOT</b>.", [])


def test_every_hypothesis_holds_the_terms(shouter):
    for wanted in ("CAR", "WAGEN"):
        result = translate(shouter, "my car is red.", {"car": wanted}, n_best=3)
        assert [wanted in one.text for one in result.hypotheses] == [True] * 3


def test_a_term_that_the_model_cannot_spell_travels_in_a_stand_in(shouter):
    terms = {"Sao Paulo": "São Paulo", "Łódź": "Lodz", "server": "服务器"}
    result = translate(shouter, "from Sao Paulo to Łódź's server.", terms)
    assert (result.text, result.warnings) == ("FROM São Paulo TO Lodz'S 服务器.", [])


def test_a_term_in_markup_or_in_the_task_is_none(shouter):
    text, terms = '<a href="car">go</a> to {car} or www.car.com', {"car": "WAGEN", "task": "JOB"}
    assert translate(shouter, text, terms).text == '<a href="car">GO</a> TO {car} OR www.car.com'
    assert translate(shouter, "go", terms, task_prefix="task: ").text == "TASK: GO"


def test_a_prefix_counts(shouter):
    assert translate(shouter, "my car is red.", {"car": "van"}, prefixes=["MY van"]).text == "MY van IS RED."


def test_a_sentence_with_many_terms_gets_them_all(shouter):
    terms = {f"a{number}": f"B{number}" for number in range(10, 40)}
    result = translate(shouter, " ".join(terms), terms)
    assert (result.text, result.warnings) == (" ".join(terms.values()), [])


def test_a_term_that_does_not_fit_is_reported(shouter):
    result = translate(shouter, "car", {"car": "KRAFTFAHRZEUG"}, max_length=6)
    assert (result.text, [one.kind for one in result.warnings]) == ("CAR", ["unmet_term"])
