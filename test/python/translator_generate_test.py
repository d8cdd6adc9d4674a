"""In float32, Translator gives what `generate` gives for each sentence alone. Narrower types come close."""

import json
import os
import random
import shutil
import warnings

import kbest
import numpy as np
import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
safetensors = pytest.importorskip("safetensors.torch")
from translator_models import (  # noqa: E402
    END,
    PAD,
    SIZES,
    VARIANTS,
    assert_equals_generate,
    forward,
    make_model,
    make_sources,
    reopen,
    write_settings,
)

pytestmark = [pytest.mark.torch, pytest.mark.transformers]

MIXES = int(os.environ.get("KBEST_TEST_MIXES", "12"))
PLAIN = {"num_beams": 4, "num_return_sequences": 2, "max_new_tokens": 10}
NARROW_TYPES = {"cpu": ("bfloat16", "int8"), "cuda": ("float16", "bfloat16")}
# Of the mean error in a token's log-probability, where the logits have a deviation of 2.5.
TOLERANCES = {"float16": 0.01, "bfloat16": 0.06, "int8": 0.15}

# The settings that a call can give too, as its options.
OPTIONS = {
    "num_beams": lambda value: {"beams": value},
    "num_return_sequences": lambda value: {"n_best": value},
    "max_new_tokens": lambda value: {"max_length": value},
    "min_new_tokens": lambda value: {"min_length": value + 1},
    "length_penalty": lambda value: {"length_exponent": value},
    "early_stopping": lambda value: {
        "stop_rule": {"never": "exact", False: "current_length", True: "list_full"}[value]
    },
    "repetition_penalty": lambda value: {"repetition_penalty": value},
    "no_repeat_ngram_size": lambda value: {"no_repeat_ngram_size": value},
    "bad_words_ids": lambda value: {"banned_sequences": value},
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Gives a variant's folder and its model, which tests share and so must not change."""
    made = {}

    def get(variant, size="odd"):
        if (variant, size) not in made:
            folder = tmp_path_factory.mktemp(variant)
            make_model(variant, size).save_pretrained(folder)
            made[variant, size] = folder, reopen(folder)
        return made[variant, size]

    return get


def exact(folder, where):
    return kbest.Translator(folder, device=where, compute_type="float32")


def as_options(settings):
    return {name: option for key, value in settings.items() for name, option in OPTIONS[key](value).items()}


def compare_plainly(folder, where, sentences=2):
    model = reopen(folder)
    sources = make_sources(model, sentences)
    found = exact(folder, where).translate_tokens(sources, **as_options(PLAIN))
    assert_equals_generate(found, model, sources, **PLAIN)
    return found


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("variant", VARIANTS)
def test_each_family(saved, variant, size, where):
    folder, model = saved(variant, size)
    translator, sources = exact(folder, where), [[END], *make_sources(model, 2)]
    found = translator.translate_tokens(sources, **as_options(PLAIN))
    assert_equals_generate(found, model, sources, **PLAIN)
    assert len({tuple(one.tokens) for hypotheses in found for one in hypotheses}) > 2

    # These reach the last position, and hold the padding token.
    sources, targets = (
        [one + [5] * (64 - len(one)), *rest]
        for one, *rest in (make_sources(model, 4, seed, 64) for seed in (1, 2))
    )
    for source, target, [one] in zip(
        sources, targets, translator.score_tokens(sources, targets), strict=True
    ):
        np.testing.assert_allclose(one.token_scores, forward(model, source, target), atol=2e-4, rtol=1e-4)


def draw_settings(draw, free):
    """`free` has the tokens that the model likes, so that a ban on them changes the result."""
    beams, length = draw.choice([1, 1, 2, 3, 4, 5, 8]), draw.randint(1, 16)
    liked = [token for token in free if token > 3] or [4]
    pairs = [free[i : i + 2] for i in range(len(free) - 1) if min(free[i : i + 2]) > 3] or [[4, 5]]
    # `generate` ignores a bad word that is an end token, and a call's own bans do not.
    banned, other_end = draw.choices(liked, k=2)
    choices = {
        "repetition_penalty": draw.choice([0.8, 1.3, 2.0]),
        "no_repeat_ngram_size": draw.randint(1, 3),
        "encoder_no_repeat_ngram_size": draw.randint(1, 2),
        "bad_words_ids": [[3 if banned == other_end else banned], draw.choice(pairs)],
        "suppress_tokens": [draw.choice(liked), PAD],
        "renormalize_logits": True,
        "forced_bos_token_id": 0,
        "forced_eos_token_id": END,
    }
    least = draw.randint(0, length - 1)
    choices |= draw.choice([{"min_new_tokens": least}, {"min_length": least + 1}])
    if beams > 1:
        choices["num_return_sequences"] = draw.randint(1, beams)
        choices["length_penalty"] = draw.choice([-0.5, 0.0, 0.6, 2.0])
        choices["early_stopping"] = draw.choice([True, False, "never"])
    settings = {"num_beams": beams} | draw.choice([{"max_new_tokens": length}, {"max_length": length + 1}])
    # With an end token that the model likes, hypotheses end at many lengths, and the stop rule matters.
    settings["eos_token_id"] = draw.choice([END, other_end, [END, other_end]])
    return settings | {name: value for name, value in choices.items() if draw.random() < 0.4}


@pytest.mark.parametrize("seed", range(5 * MIXES))
def test_mixes_of_settings(saved, tmp_path, seed, where):
    draw = random.Random(seed)
    shared, model = saved(draw.choice(list(VARIANTS)), draw.choice(list(SIZES)))
    sources = make_sources(model, 3, seed)
    free = exact(shared, where).translate_tokens(sources[:1], min_length=6, max_length=6)[0][0].tokens
    settings = draw_settings(draw, free)

    # Each setting is either the folder's or the call's.
    in_call = {name: value for name, value in settings.items() if name in OPTIONS and draw.random() < 0.5}
    if "num_beams" in in_call and "num_return_sequences" in settings:
        in_call["num_return_sequences"] = settings["num_return_sequences"]
    folder = shutil.copytree(shared, tmp_path / "copy")
    write_settings(folder, model, {name: value for name, value in settings.items() if name not in in_call})
    found = exact(folder, where).translate_tokens(sources, **as_options(in_call))
    assert_equals_generate(found, model, sources, **settings)


@pytest.mark.parametrize("variant", ["marian", "t5-gated-untied"])
@pytest.mark.parametrize("size", ["odd", "round"])
def test_a_large_batch_gives_each_sentence_its_own_result(saved, variant, size, where):
    folder, model = saved(variant, size)
    translator, sources = exact(folder, where), make_sources(model, 300)
    found = translator.translate_tokens(sources, **as_options(PLAIN))
    assert_equals_generate(found[::60], model, sources[::60], **PLAIN)
    for source, [one, _] in zip(sources[::10], found[::10], strict=True):
        np.testing.assert_allclose(one.token_scores, forward(model, source, one.tokens), atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("variant", ["m2m100", "t5"])
def test_long_sentences(tmp_path, variant, where):
    make_model(
        variant, "round", **{"max_position_embeddings": 1024} if variant == "m2m100" else {}
    ).save_pretrained(tmp_path)
    model = reopen(tmp_path)
    sources = [make_sources(model, 1, seed, 2000)[0][:length] for seed, length in ((0, 700), (5, 33))]
    assert list(map(len, sources)) == [700, 33]
    # Every cache that a beam has inherited shows in the scores of its tokens.
    found = exact(tmp_path, where).translate_tokens(sources, n_best=4, min_length=300, max_length=300)
    for source, hypotheses in zip(sources, found, strict=True):
        for one in hypotheses[::3]:
            np.testing.assert_allclose(
                one.token_scores, forward(model, source, one.tokens), atol=5e-4, rtol=1e-4
            )


def test_a_prefix_replaces_the_forced_first_token(saved, tmp_path, where):
    shared, model = saved("m2m100")
    folder, sources = shutil.copytree(shared, tmp_path / "copy"), make_sources(model, 2)
    write_settings(folder, model, PLAIN | {"forced_bos_token_id": 40})
    found = exact(folder, where).translate_tokens(sources, prefixes=[[41], []])
    assert_equals_generate(found[:1], model, sources[:1], **PLAIN, forced_bos_token_id=41)
    assert_equals_generate(found[1:], model, sources[1:], **PLAIN, forced_bos_token_id=40)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
@pytest.mark.parametrize("variant", ["marian", "t5-gated-untied"])
def test_shards_of_any_float_type(tmp_path, variant, dtype, where):
    make_model(variant).to(getattr(torch, dtype)).save_pretrained(tmp_path, max_shard_size="30KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    compare_plainly(tmp_path, where)


@pytest.mark.parametrize("name", ["shared", "encoder.embed_tokens", "decoder.embed_tokens", "lm_head"])
@pytest.mark.parametrize("variant", ["marian", "m2m100", "t5"])
def test_tied_weights_under_any_of_their_names(saved, tmp_path, variant, name, where):
    shared, model = saved(variant)
    folder, sources = shutil.copytree(shared, tmp_path / "copy"), make_sources(model, 1)
    tensors = safetensors.load_file(shared / "model.safetensors")
    tied = [
        one for one in tensors if one.endswith(("shared.weight", "embed_tokens.weight", "lm_head.weight"))
    ]
    table, *_ = [tensors.pop(one) for one in tied]
    tensors[f"{'' if variant == 't5' or name == 'lm_head' else 'model.'}{name}.weight"] = table
    safetensors.save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    found = exact(folder, where).translate_tokens(sources, **as_options(PLAIN))
    assert_equals_generate(found, model, sources, **PLAIN)


def test_a_t5_config_as_older_versions_wrote_it(saved, tmp_path, where):
    folder = shutil.copytree(saved("t5-gated-untied")[0], tmp_path / "copy")
    config = json.loads((folder / "config.json").read_text()) | {"tie_word_embeddings": False}
    newer = ("scale_decoder_outputs", "dense_act_fn", "is_gated_act")
    (folder / "config.json").write_text(json.dumps({name: config[name] for name in config.keys() - newer}))
    (folder / "generation_config.json").unlink()
    compare_plainly(folder, where)


@pytest.mark.parametrize(
    "settings",
    [{}, {"bad_words_ids": [[46]]}, {"bad_words_ids": [[46]], "renormalize_logits": True}],
    ids=repr,
)
def test_marian_with_a_large_bias_on_its_padding(tmp_path, settings, where):
    model = make_model("marian", pad_token_id=46, decoder_start_token_id=46)
    model.final_logits_bias[0, 46] += 20
    model.generation_config.update(forced_eos_token_id=END, **settings)
    model.save_pretrained(tmp_path)
    found = compare_plainly(tmp_path, where)
    assert (46 in found[0][0].tokens) == (not settings)


def mean_error(folder, model, where, compute_type, sentences=6):
    """Of the scores of the tokens that this type's own search chooses."""
    sources = make_sources(model, sentences)
    translator = kbest.Translator(folder, device=where, compute_type=compute_type)
    assert translator.compute_type == compute_type
    found = translator.translate_tokens(sources, min_length=12, max_length=12)
    step = max(sentences // 6, 1)
    pairs = zip(sources[::step], found[::step], strict=True)
    return np.mean([abs(one.token_scores - forward(model, source, one.tokens)) for source, [one] in pairs])


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("variant", VARIANTS)
def test_narrow_types_are_close_to_float32(saved, variant, size, where):
    for compute_type in NARROW_TYPES[where]:
        # A GPU takes other products for many rows.
        for sentences in (1, 6, 200) if where == "cuda" else (6,):
            error = mean_error(*saved(variant, size), where, compute_type, sentences)
            assert 1e-5 < error < TOLERANCES[compute_type], (compute_type, sentences)


def test_auto_gives_t5_a_type_that_it_cannot_overflow(saved, where):
    for variant in ("t5", "mt5"):
        translator = kbest.Translator(saved(variant)[0], device=where)
        assert translator.compute_type == {"cpu": "float32", "cuda": "bfloat16"}[where]


@pytest.mark.parametrize("part", ["wo", "wi_1"])
def test_a_feed_forward_block_past_the_range_of_float16(tmp_path, part, where):
    model = make_model("t5-gated-untied", "round")
    block, peaks = model.encoder.block[1].layer[-1].DenseReluDense, []
    getattr(block, part).weight.data *= 1e5
    model.save_pretrained(tmp_path)
    block.register_forward_hook(lambda _, __, output: peaks.append(output.abs().max()))
    assert mean_error(tmp_path, model, where, "bfloat16") < TOLERANCES["bfloat16"]
    assert min(peaks) > 65504
    if where == "cuda":
        # It may report the sentences instead, but it must not give other scores in silence.
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            try:
                assert mean_error(tmp_path, model, where, "float16") < TOLERANCES["float16"]
            except RuntimeWarning as warning:
                assert "NaN or infinite" in str(warning)


def widen_a_channel(layer):
    """One of the feed-forward block's output channels is 1,000 times the rest, and so is the residual's."""
    layer.fc2.weight[5] *= 1000


def widen_an_inner_channel(layer):
    """The model is the same, but one input of the second product is 1,000 times the rest."""
    layer.fc1.weight[5] *= 1000
    layer.fc1.bias[5] *= 1000
    layer.fc2.weight[:, 5] /= 1000


def zero_rows(layer):
    """Rows of weights that are all 0, and a ReLU that gives only rows of 0."""
    layer.self_attn.v_proj.weight[:3] = 0
    layer.fc1.bias[:] = -100


def fill_the_range(layer):
    """Every weight and every input of a product is at the end of its range."""
    layer.fc1.weight[:] = 0
    layer.fc1.bias[:] = 1
    layer.fc2.weight[:] = layer.fc2.weight[:, :1].sign() / layer.fc2.in_features


@pytest.mark.parametrize("change", [widen_a_channel, widen_an_inner_channel, zero_rows, fill_the_range])
def test_int8_with_extreme_weights(tmp_path, change):
    model = make_model("m2m100", "round")
    with torch.no_grad():
        change(model.model.encoder.layers[0])
        change(model.model.decoder.layers[1])
    model.save_pretrained(tmp_path)
    assert mean_error(tmp_path, model, "cpu", "int8") < TOLERANCES["int8"]


@pytest.mark.parametrize("compute_type", ["float32", "bfloat16", "int8"])
@pytest.mark.parametrize("variant", ["marian", "t5-gated-untied"])
def test_on_the_cpu_a_result_depends_on_neither_batch_nor_threads(saved, variant, compute_type):
    folder, model = saved(variant, "round")
    alone, together = (
        kbest.Translator(folder, device="cpu", compute_type=compute_type, threads=threads)
        for threads in (1, 3)
    )
    sources, options = make_sources(model, 40), as_options(PLAIN)
    expected = [alone.translate_tokens([source], **options)[0] for source in sources]
    assert together.translate_tokens(sources, **options) == expected
