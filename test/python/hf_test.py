"""kbest.hf.generate returns what generate returns."""

import functools
import gc
import importlib
import logging
import os
import random
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
hf = importlib.import_module("kbest.hf")
from hf_models import END, PAD, START, WORDS, make_inputs, make_model  # noqa: E402

pytestmark = [pytest.mark.transformers, pytest.mark.on("torch")]

FUSED, OWN_LOOP = "kbest's loop", "Transformers' loop"
MIXES = int(os.environ.get("KBEST_TEST_MIXES", "12"))


@pytest.fixture
def device(xp):
    return "cuda" if xp.on_gpu else "cpu"


@pytest.fixture
def compare(caplog):
    """Runs both under one seed, and returns our output and the log's last line."""
    caplog.set_level(logging.INFO, "kbest.hf")

    def run(model, inputs, **settings):
        outputs = []
        for extra in ({"custom_generate": hf.generate}, {}):
            torch.manual_seed(1)
            # Whisper's own generate wraps this one, and a real model tests that.
            outputs.append(
                transformers.GenerationMixin.generate(
                    model, **inputs, **{"max_new_tokens": 12} | settings, **extra
                )
            )
        ours, theirs = outputs
        if not isinstance(theirs, torch.Tensor):
            assert type(ours) is type(theirs)
            for name in theirs.keys() - {"cache", "past_key_values"}:
                torch.testing.assert_close(
                    ours[name], theirs[name], atol=2e-4, rtol=1e-4, msg=f"{name}, {settings}"
                )
        else:
            assert ours.tolist() == theirs.tolist(), settings
            assert (ours.dtype, ours.device, ours.is_inference()) == (theirs.dtype, theirs.device, False)
        return ours, [record.getMessage() for record in caplog.records if record.name == "kbest.hf"][-1]

    return run


def fused_on(device):
    return f"{FUSED}, with {'one graph' if device == 'cuda' else 'no graph'}"


@pytest.mark.parametrize("family", importlib.import_module("kbest.hf._twin").FAMILIES)
def test_each_family(compare, device, family):
    model = make_model(family, device)
    inputs = make_inputs(model)
    longer = (
        {"decoder_input_ids": torch.tensor([[START, 7, 9]] * 5, device=device)}
        if model.config.is_encoder_decoder
        else {}
    )
    for settings in (
        {"num_beams": 4},
        {"max_new_tokens": 40},
        {"do_sample": True},
        {"num_beams": 3, "min_new_tokens": 35, "max_new_tokens": 40, **longer},
    ):
        output, path = compare(model, inputs, **settings)
        assert path.startswith(fused_on(device))
        assert len({tuple(row[-12:]) for row in output.tolist()}) > 1
        assert len(output[:, -12:].unique()) > 3
    _, path = compare(model, inputs, num_beams=2, sequence_bias=[[[5], 2.0]])
    assert path.startswith(OWN_LOOP)
    assert ("around a graph" in path) == (device == "cuda")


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
@pytest.mark.parametrize("family", ["marian", "m2m_100", "mbart", "t5", "whisper", "llama", "qwen2"])
def test_random_mixes_of_settings(compare, device, family):
    model, draw = make_model(family, device), random.Random(family)
    paths = [
        compare(
            model,
            make_inputs(model, draw.choice([1, 3, 7]), draw.choice([1, 6, 40]), seed),
            **random_settings(draw),
        )[1]
        for seed in range(MIXES)
    ]
    assert sum(path.startswith(FUSED) for path in paths) >= MIXES // 2


def test_the_sequences_scores_come_without_every_tokens(compare, device):
    model = make_model("marian", device)
    settings = {"num_beams": 4, "num_return_sequences": 3, "return_dict_in_generate": True}
    ours, path = compare(model, make_inputs(model), **settings)
    assert path.startswith(FUSED)
    full, path = compare(model, make_inputs(model), **settings, output_scores=True, output_logits=True)
    assert path.endswith("since output_scores asks for every token's score")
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
        ({"do_sample": True, "typical_p": 0.5}, "Typical|sampled"),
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
    assert path.startswith(OWN_LOOP)
    assert any(name in path for name in named.split("|"))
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


def test_what_cannot_work_is_named(device):
    model = make_model("llama", device)
    for settings, message in [
        ({"penalty_alpha": 0.6, "top_k": 4}, "penalty_alpha"),
        ({"num_beams": 4, "num_beam_groups": 2}, "num_beam_groups"),
        ({"prompt_lookup_num_tokens": 3}, "prompt_lookup_num_tokens"),
        ({"assistant_model": model}, "assistant_model"),
        ({"force_words_ids": [[5]], "num_beams": 2}, "force_words_ids"),
        ({"stop_strings": ["."]}, "stop strings"),
        ({"required_phrases": [[[[5]]]], "do_sample": True}, "do_sample is set"),
        ({"required_phrases": [[[[5]]]], "sequence_bias": [[[5], 1.0]]}, "SequenceBiasLogitsProcessor"),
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


def test_finished_sentences_stop_costing(compare, device, monkeypatch):
    model = make_model("marian", device)
    decoder, rows = importlib.import_module("kbest.hf._decoder").Decoder, []
    prepare = decoder.prepare
    monkeypatch.setattr(decoder, "prepare", lambda self: (rows.append(self.sentences), prepare(self)))
    for settings in (
        {"num_beams": 4, "early_stopping": True},
        {"do_sample": True, "repetition_penalty": 1.2},
    ):
        rows.clear()
        compare(
            model, make_inputs(model, 150), max_new_tokens=70, eos_token_id=[END, *range(4, 10)], **settings
        )
        assert rows[0] >= 150 > 1.5 * rows[-1]


def test_no_change_gives_a_stale_answer(compare, device):
    model = make_model("marian", device)
    other = make_model("marian", device, seed=1)
    layer = model.get_decoder().layers[0]
    changes = [
        lambda: None,
        lambda: layer.fc1.weight.data.mul_(-1),
        lambda: layer.self_attn.v_proj.weight.data.mul_(-3),
        lambda: setattr(layer.fc2.weight, "data", layer.fc2.weight.data * 3),
        lambda: setattr(layer, "fc1", other.get_decoder().layers[1].fc1),
        lambda: model.final_logits_bias.normal_(),
        lambda: setattr(model.get_decoder(), "embed_scale", 4.0),
        lambda: model.load_state_dict(other.state_dict(), assign=True),
        lambda: model.resize_token_embeddings(WORDS + 9, mean_resizing=False),
    ]
    outputs = set()
    for change in changes:
        change()
        output, path = compare(model, make_inputs(model), num_beams=3)
        assert path.startswith(fused_on(device))
        outputs.add(str(output.tolist()))
    assert len(outputs) >= len(changes) - 1
    for sentences, length in ((1, 3), (40, 100), (5, 7), (3, 600)):
        compare(model, make_inputs(model, sentences, length), num_beams=3)


class Wobble(torch.nn.Module):
    """It waits for the GPU, and has a setting that lives in Python."""

    gain = 1

    def forward(self, hidden):
        return hidden.relu() * (self.gain + 0 * hidden.sum().item())


def test_a_model_that_cannot_be_captured_gives_the_same(compare, device, monkeypatch):
    model = make_model("marian", device)
    inputs, layer, called = make_inputs(model), model.get_decoder().layers[0], set()
    hook = layer.register_forward_hook(lambda module, _, output: called.add(module) or output * 2)
    assert compare(model, inputs, num_beams=3)[1].startswith(f"{FUSED}, with no graph")
    assert called == {layer}
    hook.remove()

    layer.activation_fn = Wobble().eval()
    for gain in (1, -2):
        monkeypatch.setattr(Wobble, "gain", gain)
        assert compare(model, inputs, num_beams=3)[1].startswith(f"{FUSED}, with no graph")

    # One that only a capture shows up.
    monkeypatch.setattr(Wobble.forward, "__module__", "torch.nn")
    hf.release(model)
    for settings in ({"num_beams": 3}, {"do_sample": True}):
        path = compare(model, inputs, **settings)[1]
    assert ("the capture failed" if device == "cuda" else "on the CPU") in path


def changed(change):
    def make(device):
        model = make_model("llama", device)
        change(model)
        return model.eval()

    return make


def shift_each_steps_tokens(model):
    original = model.prepare_inputs_for_generation

    @functools.wraps(original)
    def prepare(input_ids, **inputs):
        return original((input_ids + 1) % WORDS, **inputs)

    model.prepare_inputs_for_generation = prepare


def test_other_inputs_run_as_generate_runs_them(compare, device):
    llama, marian = make_model("llama", device), make_model("marian", device)
    prompts, sources = make_inputs(llama), make_inputs(marian)
    sources["attention_mask"][0] = 0
    longer = {
        "max_new_tokens": None,
        "stopping_criteria": [transformers.MaxLengthCriteria(70)],
        "eos_token_id": [],
    }
    for model, inputs, named in [
        (llama, {name: value.flip(1) for name, value in prompts.items()}, "padded on the right"),
        (llama, prompts | {"is_causal": False}, "is_causal"),
        (llama, prompts | longer, "MaxLengthCriteria"),
        (marian, sources, "leaves a source empty"),
    ]:
        inputs = dict(inputs)
        path = compare(model, {"input_ids": inputs.pop("input_ids")}, **inputs)[1]
        assert path.startswith(f"{OWN_LOOP}, since") and named in path


def test_a_weight_that_a_hook_computes_is_never_stale(compare, device):
    model = make_model("marian", device)
    layer = model.get_decoder().layers[0].fc1
    importlib.import_module("torch.nn.utils.prune").l1_unstructured(layer, "weight", 0.3)
    before = compare(model, make_inputs(model))[0]
    layer.weight_orig.detach().normal_()
    assert compare(model, make_inputs(model))[0].tolist() != before.tolist()


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda device: make_model("gpt_neox", device), "gpt_neox"),
        (lambda device: make_model("mistral", device, sliding_window=4), "sliding_window"),
        (lambda device: make_model("llama", device).double(), "float64"),
        (lambda device: make_model("llama", device).train(), "training mode"),
        (lambda device: make_model("llama", device, attention_chunk_size=4), "attention_chunk_size"),
        (lambda device: make_model("llama", device, is_causal=False), "is_causal"),
        (changed(lambda model: setattr(model.config, "output_hidden_states", True)), "output_hidden_states"),
        (
            changed(lambda model: setattr(model, "lm_head", torch.nn.Sequential(model.lm_head))),
            "output layer",
        ),
        (changed(lambda model: torch.nn.utils.parametrizations.weight_norm(model.lm_head)), "parametrized"),
        (changed(lambda model: model.model.layers.pop(1)), "layers do not match"),
        (changed(shift_each_steps_tokens), "prepare_inputs_for_generation"),
    ],
)
def test_other_models_run_as_generate_runs_them(compare, device, make, named):
    model = make(device)
    path = compare(model, make_inputs(model), num_beams=2)[1]
    assert path.startswith(f"{OWN_LOOP}, since") and named in path


def test_threads_may_share_a_model(device):
    model = make_model("llama", device)
    batches = [make_inputs(model, 1 + seed, seed=seed) for seed in range(8)]

    def run(inputs, **extra):
        return model.generate(**inputs, num_beams=2, max_new_tokens=9, **extra).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda inputs: run(inputs, custom_generate=hf.generate), batches)) == list(
            map(run, batches)
        )


def test_what_is_kept_is_bounded_and_freed_with_the_model(compare, device, monkeypatch):
    engines = importlib.import_module("kbest.hf._engine")
    monkeypatch.setattr(engines, "MOST_GRAPHS", 3)
    monkeypatch.setattr(engines, "MOST_SEARCHES", 2)
    model = make_model("m2m_100", device)
    model.generate = functools.partial(model.generate, custom_generate=hf.generate)
    for sentences, length in ((9, 70), (1, 5), (2, 5), (2, 40), (2, 60), (2, 70), (1, 5), (9, 70)):
        compare(model, make_inputs(model, sentences, length), num_beams=2)
        engine = weakref.ref(engines._engines[model])
        assert len(engine()._graphs) <= 3 and len(engine()._searches) <= 2
    graphs = list(engine()._graphs.values())
    compare(model, make_inputs(model, 9, 70), num_beams=2)
    assert list(engine()._graphs.values()) == graphs
    weight = weakref.ref(model.lm_head.weight)
    del model
    gc.collect()
    assert (engine(), weight()) == (None, None)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("family", ["marian", "t5", "llama"])
def test_16_bit_models_score_their_outputs_as_float32_does(device, family, dtype):
    model = make_model(family, device)
    inputs = make_inputs(model, 20)
    settings = {"num_beams": 4, "max_new_tokens": 4, "return_dict_in_generate": True}
    right = model.generate(**inputs, **settings, output_scores=True).sequences_scores
    ours = model.to(getattr(torch, dtype)).generate(**inputs, **settings, custom_generate=hf.generate)
    assert (ours.sequences_scores - right).abs().median() < (0.01 if dtype == "float16" else 0.08)
