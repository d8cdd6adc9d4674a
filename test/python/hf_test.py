"""kbest.hf.generate returns what generate returns, with any settings and inputs."""

import importlib
import os
import random

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
hf = importlib.import_module("kbest.hf")
from hf_compare import FAST, ON_DECODER, ON_FORWARD, OWN_LOOP  # noqa: E402
from hf_models import END, PAD, SIZES, START, WORDS, make_inputs, make_model  # noqa: E402

pytestmark = [pytest.mark.transformers, pytest.mark.on("torch")]

MIXES = int(os.environ.get("KBEST_TEST_MIXES", "6"))


@pytest.mark.parametrize("family", SIZES)
def test_each_family(compare, device, family):
    model = make_model(family, device)
    inputs = make_inputs(model)
    longer = (
        {"decoder_input_ids": torch.tensor([[START, 7, 9]] * 5, device=device)}
        if model.config.is_encoder_decoder
        else {}
    )
    for settings, expected in (
        ({"do_sample": True}, ON_DECODER),
        ({"num_beams": 4}, FAST),
        ({"max_new_tokens": 40}, FAST),
        ({"num_beams": 3, "min_new_tokens": 35, "max_new_tokens": 40, **longer}, FAST),
        (
            {"num_beams": 2, "min_new_tokens": 35, "max_new_tokens": 40, "sequence_bias": [[[5], 0.5]]},
            ON_DECODER,
        ),
    ):
        output, path = compare(model, inputs, **settings)
        assert path.startswith(expected)
        assert len({tuple(row[-12:]) for row in output.tolist()}) > 1
        assert len(output[:, -12:].unique()) > 2


@pytest.mark.parametrize(
    ("family", "fields"),
    [
        ("bart", {"scale_embedding": True, "activation_function": "gelu_new"}),
        ("marian", {"share_encoder_decoder_embeddings": False}),
        ("whisper", {"scale_embedding": True}),
        ("t5", {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "num_decoder_layers": 1}),
        ("gpt2", {"n_inner": 21, "scale_attn_weights": False}),
        ("llama", {"attention_bias": True, "mlp_bias": True, "head_dim": 10, "max_position_embeddings": 8}),
        ("llama", {"rope_parameters": {"rope_type": "yarn", "rope_theta": 50.0, "factor": 4.0}}),
        ("mistral", {"sliding_window": 4}),
        ("phi3", {"sliding_window": 5}),
        ("qwen2", {"use_sliding_window": True, "sliding_window": 3, "max_window_layers": 1}),
    ],
    ids=lambda value: value if isinstance(value, str) else next(iter(value)),
)
def test_each_form_of_a_family(compare, device, family, fields):
    model = make_model(family, device, **fields)
    assert compare(model, make_inputs(model), num_beams=3, return_dict_in_generate=True)[1] == FAST


def test_a_decoder_with_a_vocabulary_of_its_own(compare, device):
    # The beam search of Transformers 5.17 fails on such a model.
    model = make_model("marian", device, share_encoder_decoder_embeddings=False, decoder_vocab_size=WORDS + 3)
    assert compare(model, make_inputs(model))[1] == FAST


def random_settings(draw):
    def tokens(count):
        return draw.sample(range(4, WORDS), count)

    beams = draw.choice([1, 1, 2, 4, 5])
    choices = {
        "max_new_tokens": draw.choice([1, 2, 20, 37]),
        "min_new_tokens": 1,
        "min_length": 12,
        "eos_token_id": [END, *tokens(2)],
        "pad_token_id": 0,
        "repetition_penalty": draw.choice([0.8, 1.5]),
        "no_repeat_ngram_size": draw.choice([2, 3]),
        "bad_words_ids": [[END], tokens(1), *(tokens(2) for _ in range(draw.choice([0, 200])))],
        "suppress_tokens": [*tokens(5), 1000],
        "begin_suppress_tokens": tokens(20),
        "forced_bos_token_id": 0,
        "forced_eos_token_id": END,
        "renormalize_logits": True,
        "return_dict_in_generate": True,
    }
    if beams > 1:
        choices |= {
            "length_penalty": draw.choice([-0.5, 0.0, 0.6, 2.0]),
            "early_stopping": draw.choice([True, "never"]),
            "num_return_sequences": 2,
        }
    settings = {"num_beams": beams}
    if beams == 1 and draw.random() < 0.6:
        settings["do_sample"] = True
        choices |= {
            "temperature": 1.7,
            "top_k": draw.choice([0, 7]),
            "top_p": 0.8,
            "min_p": 0.05,
            "epsilon_cutoff": 0.02,
            "num_return_sequences": 3,
        }
    return settings | {name: value for name, value in choices.items() if draw.random() < 0.25}


@pytest.mark.filterwarnings("ignore:Unfeasible length")
@pytest.mark.parametrize("family", SIZES)
def test_random_mixes_of_settings(compare, device, family):
    model, draw = make_model(family, device), random.Random(family)
    hooked = make_model(family, device)
    hooked.register_forward_hook(lambda *_: None)
    for seed in range(MIXES):
        inputs = make_inputs(model, draw.choice([1, 3, 7]), draw.choice([1, 6, 40]), seed)
        settings = random_settings(draw)
        assert "on kbest's decoder" in compare(model, inputs, **settings)[1]
        if settings["num_beams"] > 1:
            assert "on the model's forward" in compare(hooked, inputs, **settings)[1]


@pytest.mark.parametrize(
    "settings",
    [
        {"repetition_penalty": 1.7},
        {"no_repeat_ngram_size": 1},
        {"bad_words_ids": [[PAD, word] for word in range(4, 30)] + [[7]]},
        {"suppress_tokens": [START, PAD], "begin_suppress_tokens": list(range(5, 40))},
        {"renormalize_logits": True, "min_new_tokens": 5, "repetition_penalty": 1.3, "bad_words_ids": [[8]]},
    ],
    ids=lambda settings: next(iter(settings)),
)
@pytest.mark.parametrize("beams", [1, 3])
def test_rules_see_a_padded_prompt_as_generate_shows_it(compare, device, beams, settings):
    model = make_model("llama", device)
    with torch.no_grad():
        model.lm_head.weight[PAD] *= 3  # so that it matters whether the padding counts as a repeat
    inputs = make_inputs(model, 9)
    inputs["input_ids"][:, -1] = START
    assert compare(model, inputs, num_beams=beams, return_dict_in_generate=True, **settings)[1] == FAST


def test_the_sequences_scores_come_without_every_tokens(compare, device):
    model = make_model("marian", device)
    settings = {"num_beams": 4, "num_return_sequences": 3, "return_dict_in_generate": True}
    ours, path = compare(model, make_inputs(model), **settings)
    assert path == FAST
    full, path = compare(model, make_inputs(model), **settings, output_scores=True, output_logits=True)
    assert path.endswith("since output_scores asks for an output of every step")
    torch.testing.assert_close(ours.sequences_scores, full.sequences_scores)


class NoOddAfterEven(transformers.LogitsProcessor):
    def __call__(self, input_ids, scores):
        odd = torch.arange(WORDS, device=scores.device) % 2 == 1
        return scores.masked_fill(odd & (input_ids[:, -1:] % 2 == 0), -torch.inf)


class StopsAtHighTokens(transformers.StoppingCriteria):
    def __call__(self, input_ids, scores):
        return input_ids[:, -1] > WORDS - 9


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"logits_processor": [NoOddAfterEven()]}, "NoOddAfterEven"),
        ({"stopping_criteria": [StopsAtHighTokens()]}, "StopsAtHighTokens"),
        (
            {"prefix_allowed_tokens_fn": lambda sentence, _: list(range(sentence, WORDS, 2))},
            "PrefixConstrained",
        ),
        ({"encoder_repetition_penalty": 5.0}, "EncoderRepetitionPenalty"),
        ({"exponential_decay_length_penalty": (1, 1.6)}, "ExponentialDecay"),
        ({"forced_eos_token_id": [4, 8], "max_new_tokens": 2}, "ForcedEOS"),
        ({"watermarking_config": {"bias": 4.0}}, "Watermark"),
        ({"do_sample": True, "typical_p": 0.5}, "random numbers"),
        ({"max_time": 1e6, "max_new_tokens": 3}, "MaxTime"),
        ({"use_cache": False, "max_new_tokens": 3}, "use_cache"),
        (
            {"output_hidden_states": True, "return_dict_in_generate": True, "max_new_tokens": 3},
            "output_hidden_states",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_other_setting_runs_as_generate_runs_it(compare, device, beams, settings, named):
    model = make_model("marian", device)
    output, path = compare(model, make_inputs(model), num_beams=beams, **settings)
    assert path.startswith("Transformers' loop") or named == "use_cache"
    assert ("kbest's decoder" in path) == (named not in ("use_cache", "output_hidden_states"))
    assert named in path
    assert str(output) != str(compare(model, make_inputs(model), num_beams=beams)[0])


def test_a_streamer_gets_every_token(device):
    model, seen = make_model("llama", device), []

    class Streamer:
        def put(self, tokens):
            seen.extend(tokens.flatten().tolist())

        def end(self):
            seen.append(None)

    output = model.generate(
        **make_inputs(model, 1), max_new_tokens=5, streamer=Streamer(), custom_generate=hf.generate
    )
    assert seen == [*output[0].tolist(), None]


def test_drafts_are_checked_as_generate_checks_them(compare, device):
    model = make_model("llama", device)
    for settings in ({"prompt_lookup_num_tokens": 3}, {"assistant_model": make_model("llama", device, 1)}):
        assert compare(model, make_inputs(model, 1), **settings)[1] == f"{OWN_LOOP} it checks drafts"


def test_whatever_generate_accepts_works(compare, device):
    model = make_model("t5", device)
    inputs, numpy = make_inputs(model), importlib.import_module("numpy")
    assert compare(model, inputs, num_beams=2, max_new_tokens=numpy.int64(5))[1] == FAST
    compare(model, inputs, num_beams=2, length_penalty=13)
    assert compare(model, inputs, max_new_tokens=4.5, eos_token_id=[])[1] == FAST
    ends = list(range(2, WORDS - 5))
    compare(model, inputs, max_new_tokens=None, max_length=float("inf"), eos_token_id=ends)
    causal = make_model("llama", device)
    settings = {"num_beams": 3, "eos_token_id": ends[:7], "length_penalty": 2.0}
    early, late = (
        compare(causal, make_inputs(causal, 6), **settings, early_stopping=one)[0] for one in (True, 1)
    )
    assert early.tolist() != late.tolist()
    compare(causal, make_inputs(causal), logits_to_keep=torch.tensor([0], device=device))

    # Every sentence ends soon, as all but one token end it. `generate` itself would take gigabytes here.
    settings = {"num_beams": 4, "eos_token_id": list(range(1, WORDS)), "early_stopping": True}
    inputs = make_inputs(model, 192)
    ours = model.generate(**inputs, **settings, max_length=131072, custom_generate=hf.generate)
    assert ours.tolist() == model.generate(**inputs, **settings, max_length=50).tolist()


def test_top_p_keeps_as_many_equal_logits_as_generate_does(compare, device):
    model = make_model("marian", device)
    with torch.no_grad():
        model.lm_head.weight.zero_()
        model.final_logits_bias.fill_(-1000)[0, 10:20] = 0
    output, path = compare(model, make_inputs(model, 20), do_sample=True, top_p=0.25)
    assert path.startswith(ON_DECODER) and len(output[:, 1:].unique()) == 3


def test_a_sample_that_ends_early_leaves_the_next_one_alone(device):
    model = make_model("marian", device)
    settings = {**make_inputs(model), "do_sample": True, "max_new_tokens": 30}

    def two_calls(**extra):
        torch.manual_seed(3)
        return [
            model.generate(**settings, eos_token_id=ends, **extra).tolist() for ends in (list(range(30)), END)
        ]

    ours = two_calls(custom_generate=hf.generate)
    assert ours == two_calls() and len(ours[0][0]) < 20


@pytest.mark.parametrize("beams", [1, 3])
def test_a_nan_costs_only_its_own_sentence(device, beams):
    model = make_model("llama", device)
    inputs = make_inputs(model)
    settings = {"num_beams": beams, "max_new_tokens": 9, "min_new_tokens": 9, "suppress_tokens": [0]}
    right = model.generate(**inputs, **settings).tolist()
    inputs["input_ids"][3, -1] = 0
    model.get_input_embeddings().weight.data[0] = torch.nan
    for has_hook in (False, True)[:beams]:
        if has_hook:
            model.register_forward_hook(lambda *_: None)
        with pytest.warns(RuntimeWarning, match=r"NaN .* for input 3$"):
            ours = model.generate(**inputs, **settings, custom_generate=hf.generate).tolist()
        assert ours.pop(3)[-9:] == [PAD] * 9 and ours == right[:3] + right[4:]


def test_m2m100_numbers_its_positions_as_generate_does(compare, device):
    model = make_model("m2m_100", device, max_position_embeddings=16, pad_token_id=2)
    inputs, settings = make_inputs(model), {"num_beams": 2, "eos_token_id": []}
    prompts = torch.tensor([[START, 2, 7, 2, 9]] * 5, device=device)
    assert compare(model, inputs, decoder_input_ids=prompts, max_new_tokens=8, **settings)[1] == FAST
    # With this pad token the table has 15 positions, until `generate` makes it grow.
    assert compare(model, inputs, max_new_tokens=15, **settings)[1] == FAST
    assert "exceeds the model's 15 positions" in compare(model, inputs, max_new_tokens=16, **settings)[1]
    assert compare(model, inputs, max_new_tokens=16, **settings)[1] == FAST


def test_what_cannot_work_is_named(device):
    model = make_model("llama", device)
    for settings, message in [
        ({"penalty_alpha": 0.6, "top_k": 4}, "penalty_alpha"),
        ({"num_beams": 4, "num_beam_groups": 2}, "num_beam_groups"),
        ({"required_phrases": [[[[5]]]], "assistant_model": model}, "it checks drafts"),
        ({"force_words_ids": [[5]], "num_beams": 2}, "force_words_ids"),
        ({"stop_strings": ["."]}, "stop strings"),
        ({"required_phrases": [[[[5]]]], "do_sample": True}, "do_sample is set"),
        ({"required_phrases": [[[[5]]]], "max_time": 1e6}, "MaxTimeCriteria"),
        ({"required_phrases": [[[[5] * 9]]]}, "input 0 has 0 of 1 outputs"),
        ({"required_phrases": [[], []]}, "has 2 entries but must have 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.generate(**make_inputs(model, 1), max_new_tokens=5, custom_generate=hf.generate, **settings)


def test_required_phrases(device):
    model = make_model("marian", device)
    terms = [[[[7, 8], [9, 9]], [[30]]], [], [[[11, 12, 11]]]]
    settings = {"num_beams": 4, "max_new_tokens": 12, "custom_generate": hf.generate}
    plain, output = (
        model.generate(**make_inputs(model, 3), **settings, **extra).tolist()
        for extra in ({}, {"required_phrases": terms})
    )
    texts = [f" {' '.join(map(str, row))} " for row in output]
    assert (" 7 8 " in texts[0] or " 9 9 " in texts[0]) and " 30 " in texts[0] and " 11 12 11 " in texts[2]
    assert [token for token in output[1] if token != PAD] == [token for token in plain[1] if token != PAD]


@pytest.mark.parametrize("beams", [1, 4])
@pytest.mark.parametrize("family", ["marian", "llama"])
def test_required_phrases_are_the_same_on_every_path(device, caplog, family, beams):
    caplog.set_level("INFO", "kbest.hf")
    model = make_model(family, device)
    settings = {
        "num_beams": beams,
        "max_new_tokens": 12,
        "no_repeat_ngram_size": 2,
        "forced_eos_token_id": END,
    }
    settings |= {"required_phrases": [[[[7, 8]], [[30]]], [], [[[11, 12]]]], "custom_generate": hf.generate}
    outputs = [model.generate(**make_inputs(model, 3), **settings)]
    outputs.append(model.generate(**make_inputs(model, 3), **settings, sequence_bias=[[[5], 0.0]]))
    model.register_forward_hook(lambda *_: None)
    outputs.append(model.generate(**make_inputs(model, 3), **settings))
    assert outputs[0].tolist() == outputs[1].tolist() == outputs[2].tolist()
    paths = [record.getMessage() for record in caplog.records if record.name == "kbest.hf"]
    assert paths[0] == FAST and paths[1].startswith(f"{FAST}, since") and paths[2].startswith(ON_FORWARD)


@pytest.mark.parametrize("family", ["gpt_neox", "mamba"])
def test_required_phrases_work_on_a_model_that_kbest_lacks(device, family):
    model = make_model(family, device)
    settings = {"num_beams": 3, "max_new_tokens": 6, "custom_generate": hf.generate}
    output = model.generate(**make_inputs(model, 2), **settings, required_phrases=[[[[11, 12]]]] * 2)
    assert all(" 11 12 " in f" {' '.join(map(str, row))} " for row in output[:, -6:].tolist())


def test_other_inputs_run_as_generate_runs_them(compare, device):
    llama, marian = make_model("llama", device), make_model("marian", device)
    prompts, sources = make_inputs(llama), make_inputs(marian)
    empty, gap = sources["attention_mask"].clone(), torch.ones_like(sources["attention_mask"])
    empty[0] = gap[:, 2] = 0
    on_the_left = {name: value.flip(1) for name, value in sources.items()}
    assert compare(marian, on_the_left, num_beams=2)[1] == FAST
    longer = {
        "max_new_tokens": None,
        "stopping_criteria": [transformers.MaxLengthCriteria(70)],
        "eos_token_id": [],
    }
    for model, inputs, named in [
        (llama, {name: value.flip(1) for name, value in prompts.items()}, "padded on the right"),
        (llama, prompts | {"is_causal": False}, "is_causal"),
        (llama, prompts | longer, "MaxLengthCriteria"),
        (llama, prompts | {"position_ids": torch.arange(7, device=device).repeat(5, 1)}, "position_ids"),
        (marian, sources | {"attention_mask": empty}, "leaves an input empty"),
        (marian, sources | {"attention_mask": gap}, "has a gap"),
    ]:
        inputs = dict(inputs)
        path = compare(model, {"input_ids": inputs.pop("input_ids")}, **inputs)[1]
        assert path.startswith(OWN_LOOP) and named in path


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("family", ["marian", "t5", "llama"])
def test_16_bit_models_score_their_outputs_as_float32_does(device, family, dtype):
    model = make_model(family, device)
    inputs = make_inputs(model, 20)
    settings = {"num_beams": 4, "max_new_tokens": 4, "return_dict_in_generate": True}
    right = model.generate(**inputs, **settings, output_scores=True).sequences_scores
    ours = model.to(getattr(torch, dtype)).generate(**inputs, **settings, custom_generate=hf.generate)
    assert (ours.sequences_scores - right).abs().median() < (0.01 if dtype == "float16" else 0.08)


def test_a_float16_t5_keeps_some_weights_in_float32(device, tmp_path, caplog):
    caplog.set_level("INFO", "kbest.hf")
    make_model("t5").save_pretrained(tmp_path)
    model = transformers.T5ForConditionalGeneration.from_pretrained(tmp_path, dtype=torch.float16).to(device)
    assert {weight.dtype for weight in model.parameters()} == {torch.float16, torch.float32}
    settings = {
        **make_inputs(model, 20),
        "num_beams": 4,
        "max_new_tokens": 4,
        "return_dict_in_generate": True,
    }
    ours = model.generate(**settings, custom_generate=hf.generate).sequences_scores
    right = model.float().generate(**settings, output_scores=True).sequences_scores
    assert FAST in caplog.messages and (ours - right).abs().median() < 0.01
