"""Translator with trained models, in their folders as they are downloaded."""

from pathlib import Path

import kbest
import pytest

transformers = pytest.importorskip("transformers")
hub = pytest.importorskip("huggingface_hub")
from translator_models import assert_equals_generate, reopen  # noqa: E402

pytestmark = [pytest.mark.torch, pytest.mark.transformers, pytest.mark.model]

SENTENCES = (Path(__file__).parents[2] / "sample/python/sentences.txt").read_text().splitlines()


@pytest.fixture(scope="module", params=["google-t5/t5-small", "google/flan-t5-small"])
def real(request):
    """A folder, its tokeniser and some sources."""
    for name in ("generation_config.json", "config.json", "model.safetensors"):
        folder = Path(hub.hf_hub_download(request.param, name)).parent
    tokenizer = transformers.AutoTokenizer.from_pretrained(request.param)
    texts = [f"translate English to German: {one}" for one in ["The house is small.", *SENTENCES[:2]]]
    return folder, tokenizer, tokenizer(texts).input_ids


def test_float32_equals_generate(real, where):
    folder, _, sources = real
    model, translator = reopen(folder), kbest.Translator(folder, device=where, compute_type="float32")
    for beams, n_best in ((4, 2), (1, 1)):
        found = translator.translate_tokens(sources, beams=beams, n_best=n_best, max_length=60)
        assert_equals_generate(
            found, model, sources, num_beams=beams, num_return_sequences=n_best, max_new_tokens=60
        )


def test_narrow_types_translate_a_plain_sentence_alike(real, where):
    folder, tokenizer, sources = real
    texts = set()
    for compute_type in ("float32", "bfloat16", "int8" if where == "cpu" else "auto"):
        translator = kbest.Translator(folder, device=where, compute_type=compute_type)
        texts.add(
            tokenizer.decode(translator.translate_tokens(sources[:1])[0][0].tokens, skip_special_tokens=True)
        )
    assert len(texts) == 1 and texts.pop().startswith("Das Haus ist klein")


def test_the_embeddings_and_not_the_tokeniser_bound_the_tokens(real):
    folder, tokenizer, _ = real
    translator = kbest.Translator(folder, device="cpu")
    assert len(tokenizer) == 32_100
    assert translator.translate_tokens([[32_127, 1]], max_length=2)[0]
    with pytest.raises(ValueError, match=r"(?=.*sentence 0)(?=.*32128)"):
        translator.translate_tokens([[32_128, 1]])
