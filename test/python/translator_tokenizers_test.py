"""Each family's tokeniser and languages, against Transformers.

KBEST_TEST_TEXT may name further files to compare on, with colons between them.
"""

import functools
import importlib
import io
import json
import os
import pickle
import random
import shutil
import unicodedata
from pathlib import Path

import kbest
import pytest
from tiny_bart import make_weights, write_folder

transformers = pytest.importorskip("transformers")
sentencepiece = pytest.importorskip("sentencepiece")

pytestmark = [
    pytest.mark.torch,
    pytest.mark.transformers,
    pytest.mark.filterwarnings("ignore:Recommended. pip install sacremoses"),
]

FILES = [
    Path(__file__).parents[2] / "sample/python/sentences.txt",
    *filter(None, os.environ.get("KBEST_TEST_TEXT", "").split(":")),
]
SCRIPTS = [
    "Größe, Straße und Übermut kosten 1.000,50 €.",
    "Сегодня в городе идёт сильный дождь.",
    "Η θάλασσα είναι ήρεμη σήμερα.",  # noqa: RUF001
    "今天下午我们去图书馆看书。",
    "駅はどこですか。カタカナとひらがな。",
    "서버를 다시 시작해 주세요.",
    "Tiếng Việt có rất nhiều dấu.",
    "मुझे किताबें पढ़ना पसंद है।",
    "الطقس جميل هذا الصباح.",
    "วันนี้อากาศดีมาก",
]
TRAINING = FILES[0].read_text().splitlines() + SCRIPTS
ODD = [
    *(unicodedata.normalize("NFD", one) for one in SCRIPTS),
    *("", " ", "  two  spaces  ", "a\tb\u00a0c\u3000d", "zero\u200bwidth\u00adsoft", "a \u2581 b"),
    *(
        "\uff21\uff22 \ufb01ne ½ m² ™ …",
        "ｶﾞｷﾞ",
        "1000000 ..... !!!!!",
        "Łódź ☃☃ \U0001f469\u200d\U0001f4bb end",
    ),
]
TEXTS = [line for file in FILES for line in Path(file).read_text().splitlines()] + SCRIPTS + ODD


@functools.cache
def train(model_type, normalisation="nmt_nfkc", size=600, **options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TRAINING),
        model_writer=model,
        model_type=model_type,
        vocab_size=size,
        character_coverage=1.0,
        normalization_rule_name=normalisation,
        num_threads=1,
        minloglevel=2,
        **options,
    )
    return model.getvalue()


def vocabulary_json(first, *models, last=()):
    """With ids that are not SentencePiece's, and without some of its pieces."""
    processors = [sentencepiece.SentencePieceProcessor(model_proto=model) for model in models]
    pieces = sorted({one.id_to_piece(i) for one in processors for i in range(3, len(one))})
    random.Random(len(models)).shuffle(pieces)
    return json.dumps({piece: i for i, piece in enumerate([*first, *pieces[20:], *last])}).encode()


def marian(tags=(), separate=False, **options):
    source, target = train("unigram", **options), train("unigram", size=550, **options)
    files = {"source.spm": source, "target.spm": target}
    files["vocab.json"] = vocabulary_json(["</s>", "<unk>", *tags], source, target, last=["<pad>"])
    if separate:
        files["target_vocab.json"] = vocabulary_json(["</s>", "<unk>"], target, last=["<pad>"])
    return "Marian", files, {"separate_vocabs": separate}


def m2m100():
    vocabulary = vocabulary_json(["<s>", "<pad>", "</s>", "<unk>"], train("bpe"))
    return "M2M100", {"sentencepiece.bpe.model": train("bpe"), "vocab.json": vocabulary}, {}


def t5(**options):
    model = train("unigram", pad_id=0, eos_id=1, unk_id=2, bos_id=-1, **options)
    return "T5", {"spiece.model": model}, {}


def fairseq(kind, model_type, **settings):
    return kind, {"sentencepiece.bpe.model": train(model_type)}, settings


def nllb(**settings):
    codes = importlib.import_module(transformers.NllbTokenizer.__module__).FAIRSEQ_LANGUAGE_CODES
    added = {i: {"content": name, "special": True} for i, name in enumerate([*codes, "<mask>"], 601)}
    return fairseq("Nllb", "bpe", additional_special_tokens=codes, added_tokens_decoder=added, **settings)


# What makes the files, and Transformers' names for French and German.
KINDS = {
    "marian": (marian, None),
    "marian-two-vocabularies": (lambda: marian(separate=True), None),
    "marian-no-table": (lambda: marian(normalisation="identity"), None),
    "marian-tags": (lambda: marian(tags=[">>fra<<", ">>deu<<"]), None),
    "m2m100": (m2m100, ("fr", "de")),
    "t5": (t5, None),
    "t5-no-table": (lambda: t5(normalisation="identity"), None),
    "mbart": (lambda: fairseq("MBart", "unigram"), ("fr_XX", "de_DE")),
    "mbart50": (lambda: fairseq("MBart50", "unigram"), ("fr_XX", "de_DE")),
    "nllb": (nllb, ("fra_Latn", "deu_Latn")),
    "nllb-legacy": (lambda: nllb(legacy_behaviour=True), ("fra_Latn", "deu_Latn")),
}
FRENCH_TO_GERMAN = {"source_language": "fr", "target_language": "de"}


@pytest.fixture(scope="module")
def make(tmp_path_factory):
    """Returns a folder with a tiny model and that tokeniser, and Transformers' reading of it."""

    @functools.cache
    def make(name, is_saved_again=False):
        folder = write_folder(tmp_path_factory.mktemp(name), make_weights(64, words=1200))
        make_files, codes = KINDS[name]
        kind, files, settings = make_files()
        if is_saved_again:
            make(name)[1].save_pretrained(folder)
            for model_file in folder.glob("*.model") if (folder / "tokenizer.json").exists() else []:
                model_file.unlink()
        else:
            for file, content in files.items():
                (folder / file).write_bytes(content)
            settings |= {"tokenizer_class": f"{kind}Tokenizer"}
            (folder / "tokenizer_config.json").write_text(json.dumps(settings))
        languages = {"src_lang": codes[0], "tgt_lang": codes[1]} if codes else {}
        return folder, getattr(transformers, f"{kind}Tokenizer").from_pretrained(folder, **languages)

    return make


def assert_same_ids(translator, tokenizer, tag="", **options):
    expected = tokenizer([tag + text for text in TEXTS], verbose=False).input_ids
    found = [translator.tokenize(text, **options) for text in TEXTS]
    assert [text for text, one, other in zip(TEXTS, found, expected, strict=True) if one != other] == []


@pytest.mark.parametrize("is_saved_again", [False, True], ids=["spm", "saved"])
@pytest.mark.parametrize("name", KINDS)
def test_the_ids_are_transformers(make, name, is_saved_again):
    is_old = tuple(map(int, transformers.__version__.split(".")[:2])) < (5, 27)
    if is_old and (name in ("t5-no-table", "mbart50") or (name, is_saved_again) == ("mbart", False)):
        pytest.skip("Transformers 5.17 fails with no table, ignores mBART's, and keeps mBART-50's last space")
    folder, tokenizer = make(name, is_saved_again)
    translator = kbest.Translator(folder, device="cpu")
    assert_same_ids(translator, tokenizer, ">>deu<<" * (name == "marian-tags"), **FRENCH_TO_GERMAN)

    # The target's side shows in what is scored.
    texts = [text for text in TRAINING if len(text) < 40]
    targets = tokenizer(text_target=texts, add_special_tokens=False).input_ids
    for text, target, result in zip(
        texts, targets, translator.score(texts, texts, **FRENCH_TO_GERMAN), strict=True
    ):
        assert result.hypotheses[0].tokens[-1 - len(target) : -1] == target
        assert tokenizer.unk_token_id in target or translator.detokenize(target) == text


@pytest.mark.parametrize("name", ["marian-tags", "m2m100", "t5", "mbart50", "nllb"])
@pytest.mark.parametrize("is_passed", [False, True], ids=["folder", "passed"])
def test_text_that_looks_like_a_special_token_stays_text(make, name, is_passed):
    folder, tokenizer = make(name)
    translator = kbest.Translator(folder, device="cpu", tokenizer=tokenizer if is_passed else None)
    special = set(tokenizer.all_special_ids) | set(tokenizer.convert_tokens_to_ids([">>fra<<", "__de__"]))
    special -= {tokenizer.unk_token_id}
    frame, tokens = (
        translator.tokenize(text, **FRENCH_TO_GERMAN)
        for text in ("a", "a </s> <pad> <extra_id_0> <mask> >>fra<< __de__ de_DE deu_Latn")
    )
    assert [one for one in tokens if one in special] == [one for one in frame if one in special]


@pytest.mark.parametrize(
    ("name", "code", "tag"),
    [
        ("m2m100", "deu", "__de__"),
        ("m2m100", "pt-BR", "__pt__"),
        ("mbart50", "zh", "zh_CN"),
        ("nllb", "de", "deu_Latn"),
        ("nllb", "ko", "kor_Hang"),
        ("nllb", "ar", "arb_Arab"),
        ("nllb", "zh", "zho_Hans"),
        ("nllb", "zh-TW", "zho_Hant"),
        ("nllb-legacy", "ace_Arab", "ace_Arab"),
    ],
)
@pytest.mark.parametrize("is_passed", [False, True], ids=["folder", "passed"])
def test_the_targets_tag_is_forced(make, name, code, tag, is_passed):
    folder, tokenizer = make(name)
    translator = kbest.Translator(folder, device="cpu", tokenizer=tokenizer if is_passed else None)
    [result] = translator.translate(["Good morning."], source_language="fr", target_language=code)
    prefix = [tokenizer.convert_tokens_to_ids(tag)]
    source = tokenizer("Good morning.").input_ids
    [[expected]] = translator.translate_tokens([source], prefixes=[prefix], max_length=2 * len(source) + 16)
    assert result.hypotheses[0].tokens == expected.tokens
    assert tag not in result.text


@pytest.mark.parametrize("name", ["m2m100", "mbart", "mbart50", "nllb"])
def test_every_language_has_transformers_id(make, name):
    folder, tokenizer = make(name)
    translator = kbest.Translator(folder, device="cpu")
    tags = getattr(tokenizer, "lang_token_to_id", None) or {
        tag: tokenizer.convert_tokens_to_ids(tag) for tag in tokenizer.all_special_tokens if tag[0] != "<"
    }
    assert len(tags) >= 25
    for tag, token in tags.items():
        assert token in translator.tokenize("", source_language=tag.strip("_"), target_language="de"), tag


def test_nllbs_languages_follow_its_pieces_if_no_file_lists_them(make, tmp_path):
    folder = shutil.copytree(make("nllb")[0], tmp_path / "copy")
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "NllbTokenizer"}')
    translator, tokenizer = kbest.Translator(folder, device="cpu"), make("nllb")[1]
    for tag in tokenizer.extra_special_tokens:
        found = translator.tokenize("", source_language=tag, target_language="de")
        assert found[0] == tokenizer.convert_tokens_to_ids(tag)


@pytest.mark.parametrize("name", ["marian-tags", "m2m100", "mbart", "mbart50", "nllb"])
@pytest.mark.parametrize(("target", "shown"), [(None, "missing"), ("tlh", '"tlh"')])
def test_a_missing_or_unknown_language_lists_the_models(make, name, target, shown):
    translator = kbest.Translator(make(name)[0], device="cpu")
    with pytest.raises(ValueError, match=rf"target language is {shown} but must be one of .*\bde, .*\bfr\b"):
        translator.translate(["Hello."], source_language="fr", target_language=target)


def test_a_model_for_one_pair_refuses_another(make, tmp_path):
    folder = shutil.copytree(make("marian")[0], tmp_path / "copy")
    settings = {"tokenizer_class": "MarianTokenizer", "source_lang": "en", "target_lang": "de"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    translator = kbest.Translator(folder, device="cpu")
    assert translator.tokenize("a") == translator.tokenize("a", source_language="eng", target_language="de")
    with pytest.raises(ValueError, match='target language is "fr" but the model has only de'):
        translator.translate(["a"], target_language="fr")


@pytest.mark.parametrize("name", ["marian-two-vocabularies", "marian-tags", "t5", "mbart", "nllb"])
def test_a_passed_tokeniser_gives_the_same_translations_and_pickles(make, name):
    folder, tokenizer = make(name)
    own, passed = (kbest.Translator(folder, device="cpu", tokenizer=one) for one in (None, tokenizer))
    text, options = "Good morning. How <b>long</b>?", {**FRENCH_TO_GERMAN, "shortlist": range(500)}
    if name in ("mbart", "nllb"):
        del options["shortlist"]
    found = pickle.loads(pickle.dumps(passed)).submit(text, **options).result(timeout=100)
    assert found.hypotheses[0].tokens == own.translate([text], **options)[0].hypotheses[0].tokens


@pytest.mark.parametrize("name", ["marian", "t5"])
def test_a_damaged_file_is_named_and_nothing_is_printed(make, name, tmp_path, capfd):
    folder = shutil.copytree(make(name)[0], tmp_path / "copy")
    path = folder / {"marian": "source.spm", "t5": "spiece.model"}[name]
    whole, draw = path.read_bytes(), random.Random(0)
    for length in (0, 1, 1000, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(OSError, match=path.name):
            kbest.Translator(folder, device="cpu").tokenize("a")
    for _ in range(40):
        damaged = bytearray(whole)
        damaged[draw.randrange(draw.choice([9000, len(whole)]))] = draw.randrange(256)
        path.write_bytes(damaged)
        try:
            kbest.Translator(folder, device="cpu").tokenize(" ".join(SCRIPTS))
        except OSError as error:
            assert path.name in str(error)
    assert capfd.readouterr() == ("", "")


@pytest.mark.model
@pytest.mark.parametrize("file", ["spiece.model", "tokenizer.json"])
def test_t5s_own_files(tmp_path, file):
    write_folder(tmp_path, make_weights())
    shutil.copy(pytest.importorskip("huggingface_hub").hf_hub_download("google-t5/t5-small", file), tmp_path)
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "T5Tokenizer"}')
    assert_same_ids(
        kbest.Translator(tmp_path, device="cpu"), transformers.T5Tokenizer.from_pretrained(tmp_path)
    )


@pytest.mark.model
def test_another_kind_must_be_passed(tmp_path):
    write_folder(tmp_path, make_weights(64, words=50_265))
    with pytest.raises(ValueError, match=r'of the kind "bart".*Pass the model'):
        kbest.Translator(tmp_path, device="cpu").translate(["a"])
    tokenizer = transformers.AutoTokenizer.from_pretrained("facebook/bart-large-cnn")
    translator = kbest.Translator(tmp_path, device="cpu", tokenizer=tokenizer)
    assert translator.tokenize("Łódź is near.") == tokenizer("Łódź is near.").input_ids
    assert translator.translate(["Click <b>Save</b> now."], max_length=20)[0].text.count("<b>") == 1
