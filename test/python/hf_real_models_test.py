"""kbest.hf with trained models and their tokenisers."""

import importlib
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
hf = importlib.import_module("kbest.hf")
from hf_compare import FAST, ON_DECODER  # noqa: E402

pytestmark = [pytest.mark.torch, pytest.mark.transformers, pytest.mark.model]

SENTENCES = (Path(__file__).parents[2] / "sample/python/sentences.txt").read_text().splitlines()
T5, CHAT = "google-t5/t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def on_decoder(compare):
    def run(model, inputs, **settings):
        output, path = compare(model, inputs, **settings)
        assert path == FAST or (path.startswith(ON_DECODER) and settings.get("do_sample"))
        return output.tolist()

    return run


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(T5)


def test_t5(on_decoder, tokenizer):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(T5)
    texts = [f"translate English to German: {one}" for one in ["The house is small.", *SENTENCES[:4]]]
    inputs = tokenizer(texts, padding=True, return_tensors="pt")
    for settings in ({"num_beams": 4, "num_return_sequences": 2}, {}, {"do_sample": True, "top_p": 0.9}):
        on_decoder(model, inputs, max_new_tokens=60, **settings)

    glossary = hf.Glossary(tokenizer, {"house": "Gebäude"})
    output = model.generate(
        **inputs, num_beams=4, max_new_tokens=30, custom_generate=hf.generate, glossary=glossary
    )
    assert tokenizer.decode(output[0], skip_special_tokens=True) == "Das Gebäude ist klein."


def test_a_term_that_the_model_dislikes_does_not_make_it_run_on(tokenizer):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(T5)
    glossary = hf.Glossary(tokenizer, {"house": "Gebäude", "car": "Wagen"})
    texts = [f"translate English to German: {one}" for one in SENTENCES if glossary.required_phrases(one)]
    inputs = tokenizer(texts, padding=True, return_tensors="pt")
    plain, forced = (
        model.generate(**inputs, num_beams=4, max_new_tokens=256, custom_generate=hf.generate, **extra)
        for extra in ({}, {"glossary": glossary})
    )
    assert len(texts) > 2
    for free, text in zip(
        *(tokenizer.batch_decode(one, skip_special_tokens=True) for one in (plain, forced)), strict=True
    ):
        assert ("Gebäude" in text or "Wagen" in text) and len(text) < len(free) + 20


@pytest.mark.parametrize("is_hooked", [False, True])
def test_a_glossary_steps_in_only_where_it_must(tokenizer, is_hooked):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(T5)
    if is_hooked:
        model.decoder.register_forward_hook(lambda *_: None)
    terms = {"factory": "usine", "device": "Gerät", "English": "Englisch", "car": "Wagen", "house": "Gebäude"}
    settings = {"num_beams": 4, "max_new_tokens": 30, "custom_generate": hf.generate}

    def translate(texts, **more):
        inputs = tokenizer(
            [f"translate English to {one}" for one in texts], padding=True, return_tensors="pt"
        )
        return tokenizer.batch_decode(model.generate(**inputs, **settings, **more), skip_special_tokens=True)

    glossary = hf.Glossary(tokenizer, terms)
    texts = ["French: The factory is closed.", "German: Open Device information.", "German: My car is red."]
    assert translate(texts, glossary=glossary) == [*translate(texts)[:2], "Mein Wagen ist rot."]
    prefix = torch.tensor([[0, *tokenizer("Das Gebäude", add_special_tokens=False).input_ids]])
    found = translate(["German: The house is small."], glossary=glossary, decoder_input_ids=prefix)
    assert found == ["Das Gebäude ist klein."]


def test_whisper(on_decoder):
    processor = transformers.AutoProcessor.from_pretrained("openai/whisper-tiny")
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained("openai/whisper-tiny")
    time = torch.arange(32_000) / 16_000
    sounds = [
        torch.sin(2_000 * time * (1 + time)),
        torch.rand(32_000, generator=torch.Generator().manual_seed(0)),
    ]
    inputs = processor([one.numpy() for one in sounds], sampling_rate=16_000, return_tensors="pt")
    for settings in ({"num_beams": 3, "language": "en"}, {"language": "de", "min_new_tokens": 6}):
        assert all(on_decoder(model, inputs, max_new_tokens=12, **settings))


def test_gpt2(on_decoder):
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    inputs = tokenizer("The capital of France is", return_tensors="pt")
    assert len(on_decoder(model, inputs, num_beams=3, no_repeat_ngram_size=2)[0]) == 17


def test_a_left_padded_chat_model(on_decoder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(CHAT, padding_side="left")
    model = transformers.AutoModelForCausalLM.from_pretrained(CHAT, dtype=torch.float32)
    chats = [[{"role": "user", "content": one}] for one in ("What is the capital of France?", "Say hello.")]
    inputs = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_tensors="pt"
    )
    assert "Paris" in tokenizer.decode(on_decoder(model, inputs, max_new_tokens=10, num_beams=3)[0])
    on_decoder(model, inputs, max_new_tokens=10, do_sample=True, temperature=0.7, repetition_penalty=1.2)

    # This tokeniser spells a word differently after a space.
    glossary = hf.Glossary(tokenizer, {"France": "Seine"})
    assert len(glossary.required_phrases("France")[0]) == 2
    output = model.generate(
        **inputs, num_beams=3, max_new_tokens=16, custom_generate=hf.generate, glossary=glossary
    )
    assert ["Seine" in text for text in tokenizer.batch_decode(output)] == [True, False]


def terms_in(glossary, tokenizer, sentence):
    return [tokenizer.batch_decode(term) for term in glossary.required_phrases(sentence)]


def test_a_glossary_matches_whole_words_and_prefers_the_longest(tokenizer):
    terms = {
        "floor": "Boden",
        "ground floor": "Erdgeschoss",
        "Lift": ["Aufzug", "Fahrstuhl"],
        "東京": "Tokio",
    }
    glossary = hf.Glossary(tokenizer, terms | {"C++": "Sprache"})
    assert terms_in(glossary, tokenizer, "The LIFT, on the ground\u00a0 floor, is a lift.") == [
        ["Aufzug", "Fahrstuhl"],
        ["Erdgeschoss"],
    ]
    assert terms_in(glossary, tokenizer, "Lifting floors") == []
    assert terms_in(glossary, tokenizer, "C++で東京へ") == [["Sprache"], ["Tokio"]]
    assert terms_in(hf.Glossary(tokenizer, {}), tokenizer, "lift") == []


def test_a_glossary_finds_terms_whose_letters_the_tokeniser_lacks(tokenizer):
    glossary = hf.Glossary(tokenizer, {"São Paulo": "Sankt Paul", "Łódź": "Lodz", "driver's seat": "Sitz"})
    text = "From São Paulo to Łódź in the driver\u2019s seat."
    for source in (text, tokenizer(text).input_ids):
        assert terms_in(glossary, tokenizer, source) == [["Sankt Paul"], ["Lodz"], ["Sitz"]]
    assert terms_in(glossary, tokenizer, tokenizer("So Paulo said.").input_ids) == []
    with pytest.raises(ValueError, match="cannot spell the term '東京'"):
        hf.Glossary(tokenizer, {"東京": "Tokio"}).required_phrases(tokenizer("to 東京").input_ids)


@pytest.mark.parametrize(
    "text",
    [
        "house\tGebäude\nlift\tAufzug\tFahrstuhl\n",
        "\ufeffhouse\tGebäude\t\r\n\t\t\r\nlift\tAufzug\tFahrstuhl",
        '"house"\t"Gebäude"\r lift \t Aufzug\r\rlift\tFahrstuhl\r',
        "house\tGeba\u0308ude\nlift\tAufzug\tFahrstuhl\nlift\tAufzug\n",
    ],
)
def test_a_glossary_file_as_users_save_it(tokenizer, tmp_path, text):
    (tmp_path / "terms").write_bytes(text.encode())
    glossary = hf.Glossary.read(tokenizer, tmp_path / "terms")
    assert terms_in(glossary, tokenizer, "a house with a lift") == [["Gebäude"], ["Aufzug", "Fahrstuhl"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"lift\tAufzug\nhouse,Haus\n", "line 2 of .* needs a term, a tab and a translation"),
        (b"\tAufzug\n", "line 1 of"),
        ("house\tGebäude".encode("cp1252"), "must be UTF-8"),
        ("house\tHaus".encode("utf-16"), "must be UTF-8"),
        ("house\t家".encode(), "cannot spell the translation '家'"),
    ],
)
def test_a_bad_glossary_file_is_named(tokenizer, tmp_path, content, message):
    (tmp_path / "terms").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        hf.Glossary.read(tokenizer, tmp_path / "terms")
