"""kbest.hf follows each change to a model, and runs the model's own forward for one that it does not know."""

import functools
import gc
import importlib
import sys
import weakref

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
hf = importlib.import_module("kbest.hf")
import hf_compare  # noqa: E402
from hf_compare import FAST, ON_FORWARD  # noqa: E402
from hf_models import WORDS, make_inputs, make_model  # noqa: E402

pytestmark = [pytest.mark.transformers, pytest.mark.on("torch")]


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
        lambda: model.load_state_dict(other.state_dict(), assign=True),
        lambda: model.resize_token_embeddings(WORDS + 9, mean_resizing=False),
    ]
    outputs = set()
    for change in changes:
        change()
        output, path = compare(model, make_inputs(model), num_beams=3)
        assert path == FAST
        outputs.add(str(output.tolist()))
    assert len(outputs) >= len(changes) - 1
    for sentences, length in ((1, 3), (40, 100), (5, 7), (3, 600)):
        compare(model, make_inputs(model, sentences, length), num_beams=3)


@pytest.mark.torch
def test_weights_that_a_file_left_unaligned_take_the_fast_path(caplog):
    caplog.set_level("INFO", "kbest.hf")
    model, outputs = make_model("gpt2"), []
    for weight in model.parameters():
        memory = bytearray(1) + weight.detach().numpy().tobytes()
        weight.data = torch.frombuffer(memory, dtype=torch.float32, offset=1).view(weight.shape)
    for _ in range(2):
        output, path = hf_compare.compare(caplog, model, make_inputs(model), num_beams=3)
        assert path == FAST and output.tolist() not in outputs
        outputs.append(output.tolist())
        model.lm_head.weight.data.neg_()


def test_no_change_to_a_copied_buffer_gives_a_stale_answer(compare, device):
    model = make_model("gemma", device)
    changes = [
        lambda: None,
        lambda: model.model.rotary_emb.inv_freq.data.fill_(2.5),
        lambda: model.model.embed_tokens.embed_scale.data.fill_(0.1),
        lambda: setattr(model.config, "pad_token_id", 5) or model.model.norm.weight.data.normal_(),
    ]
    outputs = set()
    for change in changes:
        change()
        output, path = compare(model, make_inputs(model), num_beams=3)
        assert path == FAST
        outputs.add(str(output.tolist()))
    assert len(outputs) == len(changes)


def test_rotary_tables_grow_with_the_prompt(compare, device):
    model = make_model("llama", device, num_hidden_layers=1, max_position_embeddings=8192)
    for length in (5, 4200):
        prompt = torch.randint(4, WORDS, (1, length), device=device)
        assert compare(model, {"input_ids": prompt}, max_new_tokens=4)[1] == FAST


def negate_last_position(_module, _inputs, output):
    return torch.cat([output[:, :-1], -output[:, -1:]], 1)


class Wobble(torch.nn.Module):
    def forward(self, hidden):
        return hidden.relu() * -2


class OwnTensor(torch.nn.Parameter):
    """As a quantised weight is."""


def shift_each_steps_tokens(model):
    original = model.prepare_inputs_for_generation

    @functools.wraps(original)
    def prepare(input_ids, **inputs):
        return original((input_ids + 1) % WORDS, **inputs)

    model.prepare_inputs_for_generation = prepare


def replace_forward(module):
    module.forward = functools.partial(lambda forward, hidden: -forward(hidden), module.forward)


def override(model, name):
    original = getattr(type(model), name)

    def negate_logits(*arguments, **keywords):
        output = original(*arguments, **keywords)
        output.logits = -output.logits
        return output

    model.__class__ = type("Subclass", (type(model),), {name: negate_logits})


def mlp(model):
    return model.model.layers[0].mlp


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda model: mlp(model).register_forward_hook(negate_last_position), "layers.0.mlp has a hook"),
        (lambda model: model.register_forward_pre_hook(lambda *_: None), "the model has a hook"),
        (lambda model: replace_forward(mlp(model)), "forward of model.layers.0.mlp was replaced"),
        (lambda model: setattr(mlp(model), "act_fn", Wobble().eval()), "act_fn is a Wobble"),
        (lambda model: setattr(mlp(model), "act_fn", torch.nn.Tanh().eval()), "act_fn is a Tanh"),
        (
            lambda model: setattr(mlp(model).up_proj, "weight", OwnTensor(mlp(model).up_proj.weight)),
            "OwnTensor",
        ),
        (lambda model: setattr(model.model.layers[1].self_attn, "scaling", 4.0), "the scaling of"),
        (lambda model: setattr(model.model.embed_tokens, "max_norm", 1.0), "the max_norm of"),
        (lambda model: setattr(model.config, "rms_norm_eps", 5.0), "variance_epsilon"),
        (lambda model: setattr(model.config, "is_causal", False), "is_causal"),
        (lambda model: setattr(model.config, "attention_chunk_size", 4), "attention_chunk_size"),
        (lambda model: setattr(model.config, "output_hidden_states", True), "output_hidden_states"),
        (
            lambda model: setattr(model, "lm_head", torch.nn.Sequential(model.lm_head).eval()),
            "lm_head.weight",
        ),
        (lambda model: torch.nn.utils.parametrizations.weight_norm(model.lm_head).eval(), "lm_head.weight"),
        (lambda model: model.model.layers.pop(1), "lacks layers.1"),
        (lambda model: model.double(), "float64"),
        (lambda model: model.train(), "training mode"),
        (shift_each_steps_tokens, "prepare_inputs_for_generation"),
        (lambda model: vars(model.model.norm).update(weight=-model.model.norm.weight), "the weight of"),
        (functools.partial(override, name="__call__"), "__call__ was replaced"),
        (functools.partial(override, name="_prefill"), "_prefill was replaced"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_changed_model_runs_its_own_forward(compare, device, change, named):
    model = make_model("llama", device)
    assert compare(model, make_inputs(model), num_beams=2)[1] == FAST
    change(model)
    path = compare(model, make_inputs(model), num_beams=2)[1]
    assert path.startswith(ON_FORWARD) and named in path


@pytest.mark.parametrize(
    ("family", "fields", "named"),
    [
        ("gpt_neox", {}, "gpt_neox"),
        ("mamba", {}, ""),
        ("gemma", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
        ("phi3", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        (
            "llama",
            {"rope_parameters": {"rope_type": "dynamic", "rope_theta": 9.0, "factor": 2.0}},
            "rope_type",
        ),
        ("marian", {"something_new": 1}, "something_new"),
    ],
)
def test_an_unknown_model_runs_its_own_forward(compare, device, family, fields, named):
    model = make_model(family, device, **fields)
    output, path = compare(model, make_inputs(model), num_beams=2, return_dict_in_generate=True)
    assert path.startswith(ON_FORWARD) and named in path
    assert {"cache", "cache_params", "past_key_values"} & output.keys()


def test_a_change_to_all_modules_of_a_class_is_seen(compare, device, monkeypatch):
    model = make_model("llama", device)
    assert compare(model, make_inputs(model), num_beams=2)[1] == FAST
    with torch.nn.modules.module.register_module_forward_hook(lambda *_: None):
        assert compare(model, make_inputs(model), num_beams=2)[1].endswith("all modules have a hook")
    assert compare(model, make_inputs(model), num_beams=2)[1] == FAST
    forward = type(mlp(model)).forward
    monkeypatch.setattr(type(mlp(model)), "forward", functools.wraps(forward)(lambda *both: -forward(*both)))
    assert compare(model, make_inputs(model), num_beams=2)[1].startswith(ON_FORWARD)


def attentions(_model):
    return transformers.AttentionInterface._global_mapping


@pytest.mark.parametrize(
    ("family", "owner", "name"),
    [
        ("llama", type, "prepare_inputs_for_generation"),
        ("llama", lambda model: sys.modules[type(model).__module__], "apply_rotary_pos_emb"),
        ("llama", lambda _: torch.nn.functional, "scaled_dot_product_attention"),
        ("llama", attentions, "sdpa"),
        ("t5", lambda model: type(model.decoder.block[0].layer[0].SelfAttention), "compute_bias"),
    ],
)
def test_a_replaced_helper_is_called(compare, device, monkeypatch, family, owner, name):
    model = make_model(family, device)
    assert compare(model, make_inputs(model), num_beams=2)[1] == FAST
    place = owner(model)
    original = place[name] if owner is attentions else getattr(place, name)
    wrapper = functools.wraps(original)(lambda *arguments, **keywords: original(*arguments, **keywords))
    (monkeypatch.setitem if owner is attentions else monkeypatch.setattr)(place, name, wrapper)
    path = compare(model, make_inputs(model), num_beams=2)[1]
    assert path.startswith(ON_FORWARD) and name in path


def test_harmless_changes_keep_the_fast_path(compare, device):
    model = make_model("llama", device)
    model.resize_token_embeddings(WORDS + 5, mean_resizing=False)
    model.config._notes = torch.arange(3).numpy()
    for _ in range(2):
        assert compare(model, make_inputs(model), num_beams=2)[1] == FAST


@pytest.mark.parametrize("family", ["marian", "llama"])
def test_the_forward_is_called_as_generate_calls_it(device, family):
    model, calls = make_model(family, device), []

    def describe(value):
        return value.tolist() if isinstance(value, torch.Tensor) else type(value)

    model.register_forward_pre_hook(
        lambda _, arguments, keywords: calls.append(
            (arguments, {k: describe(v) for k, v in keywords.items()})
        ),
        with_kwargs=True,
    )
    for extra in ({"custom_generate": hf.generate}, {}):
        model.generate(**make_inputs(model), num_beams=3, min_new_tokens=5, max_new_tokens=5, **extra)
    assert len(calls) == 10 and calls[:5] == calls[5:]


def test_a_hook_on_the_encoder_costs_nothing(compare, device):
    model = make_model("marian", device)
    model.get_encoder().layers[0].fc2.register_forward_hook(negate_last_position)
    assert compare(model, make_inputs(model), num_beams=2)[1] == FAST


def test_a_weight_that_a_hook_computes_is_never_stale(compare, device):
    model = make_model("marian", device)
    layer = model.get_decoder().layers[0].fc1
    importlib.import_module("torch.nn.utils.prune").l1_unstructured(layer, "weight", 0.3)
    before = compare(model, make_inputs(model))[0]
    layer.weight_orig.detach().normal_()
    assert compare(model, make_inputs(model))[0].tolist() != before.tolist()


def test_peft_adapters_for_each_row(compare, device):
    peft = pytest.importorskip("peft")
    settings = {"target_modules": ["q_proj", "v_proj"], "init_lora_weights": False, "task_type": "CAUSAL_LM"}
    model = peft.get_peft_model(make_model("llama", device), peft.LoraConfig(**settings))
    model.add_adapter("other", peft.LoraConfig(**settings))
    model.eval()
    inputs = make_inputs(model, 3)
    mixed, path = compare(model, inputs, num_beams=3, adapter_names=["default", "other", "__base__"])
    assert path.startswith(ON_FORWARD)
    assert compare(model, inputs, num_beams=3)[0].tolist() != mixed.tolist()
    assert compare(model.merge_and_unload(), inputs, num_beams=3)[1] == FAST


def test_seq2seq_trainer_gets_the_fast_path(device, tmp_path, caplog):
    pytest.importorskip("accelerate")
    caplog.set_level("INFO", "kbest.hf")
    model = make_model("marian", device)
    rows = [
        {"input_ids": row, "attention_mask": [1] * 7, "labels": row[:4]}
        for row in make_inputs(model, 6)["input_ids"].tolist()
    ]
    arguments = transformers.Seq2SeqTrainingArguments(
        str(tmp_path),
        predict_with_generate=True,
        gradient_checkpointing=True,
        max_steps=1,
        save_strategy="no",
        use_cpu=device == "cpu",
        dataloader_pin_memory=False,
    )
    trainer = transformers.Seq2SeqTrainer(model, arguments, train_dataset=rows)
    trainer.train()
    ours, theirs = (
        trainer.predict(rows, num_beams=3, max_length=9, **extra).predictions.tolist()
        for extra in ({"custom_generate": hf.generate}, {})
    )
    assert ours == theirs and FAST in caplog.messages


def test_nothing_that_is_kept_holds_the_model_or_its_weights(compare, device):
    decoders = importlib.import_module("kbest.hf._borrowed")._decoders
    model = make_model("m2m_100", device)
    model.generate = functools.partial(model.generate)
    compare(model, make_inputs(model), num_beams=2)
    decoder, replaced = weakref.ref(decoders[model]), weakref.ref(model.lm_head.weight)
    compare(model, make_inputs(model, 9, 70), do_sample=True)
    assert decoders[model] is decoder()
    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight * 2)
    assert replaced() is None
    hf.release(model)
    gc.collect()
    assert decoder() is None

    compare(model, make_inputs(model), num_beams=2)
    decoder, weight = weakref.ref(decoders[model]), weakref.ref(model.lm_head.weight)
    del model
    gc.collect()
    assert (decoder(), weight()) == (None, None)


def test_nothing_that_refers_to_the_model_is_kept(compare, device):
    class Probe:
        def __init__(self, model, layer):
            self.model = model
            layer.register_forward_hook(self.look)

        def look(self, *_):
            pass

    model = make_model("marian", device)
    Probe(model, model.get_encoder().layers[0])
    model.get_decoder().layers[0].owner = (model,)
    assert compare(model, make_inputs(model), num_beams=2)[1] == FAST
    replaced = weakref.ref(model.lm_head.weight)
    model.lm_head = torch.nn.Identity()
    Probe(model, model.get_decoder().layers[1])
    alive = weakref.ref(model)
    assert replaced() is None
    del model
    gc.collect()
    assert alive() is None
