"""The scenarios that time one batch at a time, with the contenders taking turns."""

import functools
from collections.abc import Iterator

import torch
import transformers
from transformers import PreTrainedModel

from ..timing import Machine
from . import TITLES, Plan, WrongError, floor
from .clock import check_lengths, timed
from .contenders import (
    Translate,
    in_ctranslate2,
    in_kbest_hf,
    in_transformers,
    in_translator,
    open_ctranslate2,
    open_translator,
)
from .folders import Folders
from .models import CONFIGS, Inputs, random_inputs, random_model, torch_type, vocabulary
from .tables import header, row

NEW_TOKENS = 32
# Each model's batch sizes on a GPU, and the length of its inputs.
BATCHES = {"marian": ((1, 16, 64, 256), 32), "nllb": ((1, 8, 64), 32), "llama": ((8,), 200)}
CPU_BATCHES = (1, 8, 32)


def _load(scenario: str, device: torch.device, folders: Folders) -> PreTrainedModel:
    config = CONFIGS[scenario]()
    if not config.is_encoder_decoder:
        return random_model(config, device)
    kind = transformers.AutoModelForSeq2SeqLM
    return kind.from_pretrained(folders.model(scenario), dtype=torch_type(device)).to(device).eval()


def _check_tokens(scenario: str, model: PreTrainedModel, folders: Folders, names: list[str]) -> None:
    """In float32, since random weights give near ties that float16 breaks either way."""
    dtype, inputs = model.dtype, random_inputs(model, 2, BATCHES[scenario][1])
    theirs = in_transformers(model.float())(inputs, 6)
    makers = {
        "translator": lambda: in_translator(
            open_translator(folders.model(scenario), model.device.type, "float32", 0)
        ),
        "hf": lambda: in_kbest_hf(model),
    }
    for name in makers.keys() & names:
        if (ours := makers[name]()(inputs, 6)) != theirs:
            raise WrongError(
                f"{model.config.model_type}: {TITLES[name]} gives {ours} and generate gives {theirs}"
            )
    model.to(dtype)


def _check_lengths(name: str, translate: Translate, inputs: Inputs, end: int) -> None:
    """`generate` would pad what it cut short."""
    found = translate(inputs, NEW_TOKENS)
    lengths = [tokens.index(end) + 1 if end in tokens else len(tokens) for tokens in found]
    check_lengths(TITLES[name], lengths, [NEW_TOKENS] * len(inputs["input_ids"]))


def run(scenario: str, machine: Machine, plan: Plan, folders: Folders) -> Iterator[str]:
    device = machine.device.type
    model = _load(scenario, machine.device, folders)
    config = model.config
    sizes, length = BATCHES[scenario]
    unfit = set() if config.is_encoder_decoder else {"translator", "ctranslate2"}
    names = [
        name for name in plan.contenders if name not in unfit and (name != "ctranslate2" or plan.has_peer)
    ]

    def make(name: str, kind: str) -> Translate | None:
        """None if this contender does not run in this type. Those on torch run only in the model's own."""
        if name == "translator":
            return in_translator(open_translator(folders.model(scenario), device, kind, plan.threads))
        if name == "ctranslate2":
            peer = open_ctranslate2(folders.converted(scenario), device, kind, plan.threads)
            return None if peer is None else in_ctranslate2(peer, vocabulary(config))
        if getattr(torch, kind) != model.dtype:
            return None
        return {"hf": in_kbest_hf, "generate": in_transformers}[name](model)

    ceilings = {
        kind: floor.measure(machine, config, kind) for kind in plan.types if config.is_encoder_decoder
    }
    _check_tokens(scenario, model, folders, names)
    contenders = {(name, kind): one for kind in plan.types for name in names if (one := make(name, kind))}

    yield header("Sentences", "Type", "Floor, ms", *(f"{TITLES[name]}, ms" for name in names))
    for sentences in plan.sentences or (CPU_BATCHES if device == "cpu" else sizes):
        inputs = random_inputs(model, sentences, length)
        for (name, _), translate in contenders.items():
            _check_lengths(name, translate, inputs, config.eos_token_id)  # and warms it up
        calls = [functools.partial(translate, inputs, NEW_TOKENS) for translate in contenders.values()]
        rounds = [[timed(call, plan).seconds for call in calls] for _ in range(plan.rounds)]
        best = {key: 1e3 * min(times) for key, *times in zip(contenders, *rounds, strict=True)}
        for kind, limits in ceilings.items():
            best["floor", kind] = 1e3 * floor.seconds(limits, config, kind, sentences, length, NEW_TOKENS)
        for kind in plan.types:
            yield row(sentences, kind, *(best.get((name, kind)) for name in ("floor", *names)))
    for kind, limits in ceilings.items():
        yield f"\nThe floor's ceilings in {kind}: {limits}."
