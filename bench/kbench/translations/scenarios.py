"""Each scenario times its contenders in turns, and gives the lines of a Markdown table."""

import functools
import importlib
import random
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
import transformers

from .contenders import BEAMS, Translate, in_ctranslate2, in_kbest, in_transformers, layers_alone
from .models import random_inputs, random_model

SENTENCES = Path(__file__).parents[3] / "sample/python/sentences.txt"
ROUNDS = 5
NEW_TOKENS = 32
# Each model's batch sizes, and the length of its inputs.
BATCHES = {"marian": ((1, 16, 64, 256), 32), "nllb": ((8,), 32), "llama": ((8,), 200)}
STREAM_BATCHES = 200


class WrongError(Exception):
    """kbest's output differs from generate's."""


def run(name: str, device: torch.device) -> Iterator[str]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # cuDNN's attention plans each new shape anew, which in a stream takes longer than all else.
    torch.backends.cuda.enable_cudnn_sdp(name != "stream")
    if name == "stream":
        return _stream(device)
    return _t5(device) if name == "t5" else _batches(name, device)


def _table(*names: str) -> str:
    return f"{_row(*names)}\n{'|---' * len(names)}|"


def _row(*cells: object) -> str:
    return f"| {' | '.join(f'{cell:.1f}' if isinstance(cell, float) else str(cell) for cell in cells)} |"


def _seconds(call: Callable[[], object]) -> float:
    """Each contender has waited for its result when it returns."""
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _check(model: transformers.PreTrainedModel, length: int) -> None:
    """In float32, since random weights give near ties that float16 breaks either way."""
    dtype, inputs = model.dtype, random_inputs(model, 2, length)
    ours, theirs = (make(model.float())(inputs, 6) for make in (in_kbest, in_transformers))
    model.to(dtype)
    if not torch.equal(ours, theirs):
        raise WrongError(f"{model.config.model_type}: kbest gives {ours} and generate gives {theirs}")


def _batches(name: str, device: torch.device) -> Iterator[str]:
    model = random_model(name, device)
    sizes, length = BATCHES[name]
    _check(model, length)
    contenders: dict[str, Translate] = {"kbest": in_kbest(model), "generate": in_transformers(model)}
    if name == "marian" and device.type == "cuda":
        contenders["layers alone"] = layers_alone(model)
    if name == "marian":
        try:
            contenders["CTranslate2"] = in_ctranslate2(model)
        except ImportError:
            yield "CTranslate2 is not installed.\n"
    yield _table(
        "Sentences",
        *(f"{contender}, ms" for contender in contenders),
        "kbest, sentences a second",
        "Gain on generate",
    )
    for sentences in sizes:
        inputs = random_inputs(model, sentences, length)
        calls = [functools.partial(translate, inputs, NEW_TOKENS) for translate in contenders.values()]
        rounds = [list(map(_seconds, calls)) for _ in range(1 + ROUNDS)]
        best = [min(times) for times in zip(*rounds[1:], strict=True)]
        yield _row(
            sentences, *(1e3 * seconds for seconds in best), round(sentences / best[0]), best[1] / best[0]
        )


def _stream(device: torch.device) -> Iterator[str]:
    """kbest starts cold, and `generate` warm."""
    model, draw = random_model("marian", device), random.Random(0)
    batches = []
    for _ in range(STREAM_BATCHES):
        sentences, length = round(2 ** draw.uniform(0, 6)), draw.randint(5, 60)
        batches.append((random_inputs(model, sentences, length), round(length * draw.uniform(0.8, 1.3))))
    ours, theirs = in_kbest(model), in_transformers(model)
    theirs(*batches[0])

    yield _table("Batches", "kbest, s", "generate, s", "Gain", "GPU memory in use after kbest's, MiB")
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
    """A real model and real sentences, in their given order. On the CPU it has one thread."""
    tokenizer = transformers.AutoTokenizer.from_pretrained("google-t5/t5-small")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small").to(device).eval()
    texts = [
        f"translate English to German: {line}" for line in SENTENCES.read_text(encoding="utf-8").splitlines()
    ]
    hook = {"custom_generate": importlib.import_module("kbest.hf").generate}
    torch.set_num_threads(1)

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
    yield _table("Sentences, all translated alike", "kbest, s", "generate, s", "Gain")
    yield _row(len(texts), own, other, f"{other / own:.2f}")
