"""Each scenario times its contenders in turns, and gives the lines of a Markdown table."""

import functools
import importlib
import importlib.util
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
import transformers

from . import TITLES, Plan
from .contenders import BEAMS, Translate, in_ctranslate2, in_kbest_hf, in_transformers, in_translator
from .models import Inputs, random_inputs, random_model

SENTENCES = Path(__file__).parents[3] / "sample/python/sentences.txt"
NEW_TOKENS = 32
# Each model's batch sizes on a GPU, and the length of its inputs.
BATCHES = {"marian": ((1, 16, 64, 256), 32), "nllb": ((1, 8, 64), 32), "llama": ((8,), 200)}
CPU_BATCHES = (1, 8, 32)
STREAM_BATCHES = 200


class WrongError(Exception):
    """kbest's output differs from generate's, or a contender's has the wrong length."""


def run(name: str, device: torch.device, plan: Plan) -> Iterator[str]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # cuDNN's attention plans each new shape anew, which in a stream takes longer than all else.
    torch.backends.cuda.enable_cudnn_sdp(name != "stream")
    if name == "stream":
        return _stream(device)
    return _t5(device) if name == "t5" else _batches(name, device, plan)


def _table(*names: str) -> str:
    return f"{_row(*names)}\n{'|---' * len(names)}|"


def _row(*cells: object) -> str:
    return f"| {' | '.join(f'{cell:.1f}' if isinstance(cell, float) else str(cell) for cell in cells)} |"


def _seconds(call: Callable[[], object]) -> float:
    """Each contender has waited for its result when it returns."""
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _check_tokens(model: transformers.PreTrainedModel, folder: Path, names: list[str], length: int) -> None:
    """In float32, since random weights give near ties that float16 breaks either way."""
    dtype, inputs = model.dtype, random_inputs(model, 2, length)
    theirs = in_transformers(model.float())(inputs, 6)
    makers = {
        "translator": lambda: in_translator(folder, model.device.type, "float32", 0),
        "hf": lambda: in_kbest_hf(model),
    }
    for name in makers.keys() & names:
        if (ours := makers[name]()(inputs, 6)) != theirs:
            raise WrongError(
                f"{model.config.model_type}: {TITLES[name]} gives {ours} and generate gives {theirs}"
            )
    model.to(dtype)


def _check_lengths(name: str, translate: Translate, inputs: Inputs, end: int) -> None:
    """A contender that stopped early would have done less work. `generate` would pad what it cut short."""
    found = translate(inputs, NEW_TOKENS)
    lengths = [tokens.index(end) + 1 if end in tokens else len(tokens) for tokens in found]
    if lengths != [NEW_TOKENS] * len(inputs["input_ids"]):
        raise WrongError(f"{TITLES[name]} gives {lengths} tokens, and not {NEW_TOKENS} for each sentence")


def _make(
    name: str, compute_type: str, model: transformers.PreTrainedModel, folder: Path, threads: int
) -> Translate | None:
    """None if this contender does not run in this type. Those on torch run only in the model's own."""
    if name == "translator":
        return in_translator(folder, model.device.type, compute_type, threads)
    if name == "ctranslate2":
        return in_ctranslate2(folder, model.config, model.device.type, compute_type, threads)
    if getattr(torch, compute_type) != model.dtype:
        return None
    return {"hf": in_kbest_hf, "generate": in_transformers}[name](model)


def _batches(scenario: str, device: torch.device, plan: Plan) -> Iterator[str]:
    model = random_model(scenario, device)
    sizes, length = BATCHES[scenario]
    unfit = set() if model.config.is_encoder_decoder else {"translator", "ctranslate2"}
    if "ctranslate2" in set(plan.contenders) - unfit and importlib.util.find_spec("ctranslate2") is None:
        unfit.add("ctranslate2")
        yield "CTranslate2 is not installed.\n"
    names = [name for name in plan.contenders if name not in unfit]

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if {"translator", "ctranslate2"}.intersection(names):
            model.save_pretrained(folder)
        _check_tokens(model, folder, names, length)
        contenders = {
            (name, kind): translate
            for kind in plan.compute_types
            for name in names
            if (translate := _make(name, kind, model, folder, plan.threads))
        }

    yield _table("Sentences", "Type", *(f"{TITLES[name]}, ms" for name in names))
    for sentences in plan.sentences or (CPU_BATCHES if device.type == "cpu" else sizes):
        inputs = random_inputs(model, sentences, length)
        for (name, _), translate in contenders.items():
            _check_lengths(name, translate, inputs, model.config.eos_token_id)  # and warms it up
        calls = [functools.partial(translate, inputs, NEW_TOKENS) for translate in contenders.values()]
        rounds = [list(map(_seconds, calls)) for _ in range(plan.rounds)]
        best = {key: 1e3 * min(times) for key, *times in zip(contenders, *rounds, strict=True)}
        for kind in plan.compute_types:
            yield _row(sentences, kind, *(best.get((name, kind), "-") for name in names))


def _stream(device: torch.device) -> Iterator[str]:
    """kbest starts cold, and `generate` warm."""
    model, draw = random_model("marian", device), random.Random(0)
    batches = []
    for _ in range(STREAM_BATCHES):
        sentences, length = round(2 ** draw.uniform(0, 6)), draw.randint(5, 60)
        batches.append((random_inputs(model, sentences, length), round(length * draw.uniform(0.8, 1.3))))
    ours, theirs = in_kbest_hf(model), in_transformers(model)
    theirs(*batches[0])

    yield _table("Batches", "kbest.hf, s", "generate, s", "Gain", "GPU memory in use after kbest's, MiB")
    quarter = max(STREAM_BATCHES // 4, 1)
    times, memory = [], []
    for batch in batches:
        times.append(_seconds(functools.partial(ours, *batch)))
        free, total = torch.cuda.mem_get_info() if device.type == "cuda" else (0, 0)
        memory.append((total - free) >> 20)
    other = 0.0
    for end in range(quarter, STREAM_BATCHES + 1, quarter):
        own = sum(times[:end])
        other += sum(_seconds(functools.partial(theirs, *batch)) for batch in batches[end - quarter : end])
        yield _row(f"the first {end}", f"{own:.2f}", f"{other:.2f}", other / own, memory[end - 1] or "-")


def _t5(device: torch.device) -> Iterator[str]:
    """A real model and real sentences, in their given order."""
    tokenizer = transformers.AutoTokenizer.from_pretrained("google-t5/t5-small")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small").to(device).eval()
    texts = [
        f"translate English to German: {line}" for line in SENTENCES.read_text(encoding="utf-8").splitlines()
    ]
    hook = {"custom_generate": importlib.import_module("kbest.hf").generate}

    def translate(batch: list[str], settings: dict[str, object]) -> tuple[float, list[str]]:
        inputs = tokenizer(batch, padding=True, return_tensors="pt").to(device)
        start = time.perf_counter()
        output = model.generate(**inputs, num_beams=BEAMS, max_new_tokens=256, **settings).cpu()
        return time.perf_counter() - start, tokenizer.batch_decode(output, skip_special_tokens=True)

    translate(texts[:1], hook), translate(texts[:1], {})
    own = other = 0.0
    for start in range(0, len(texts), 16):
        (our_time, ours), (their_time, theirs) = (
            translate(texts[start : start + 16], one) for one in (hook, {})
        )
        if ours != theirs:
            raise WrongError(f"t5-small: kbest gives {ours} and generate gives {theirs}")
        own, other = own + our_time, other + their_time
    yield _table("Sentences, all translated alike", "kbest.hf, s", "generate, s", "Gain")
    yield _row(len(texts), own, other, f"{other / own:.2f}")
