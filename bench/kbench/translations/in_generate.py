"""The scenarios that compare only kbest.hf and `generate`."""

import functools
import importlib
import random
import time
from collections.abc import Iterator

import torch
import transformers

from . import BEAMS, SENTENCES, Plan, WrongError
from .clock import timed
from .contenders import in_kbest_hf, in_transformers
from .models import CONFIGS, TRAINED, random_inputs, random_model
from .tables import header, row

STREAM_BATCHES = 200


def stream(device: torch.device, plan: Plan) -> Iterator[str]:
    """kbest starts cold, and `generate` warm."""
    model, draw = random_model(CONFIGS["marian"](), device), random.Random(0)
    batches = []
    for _ in range(STREAM_BATCHES):
        sentences, length = round(2 ** draw.uniform(0, 6)), draw.randint(5, 60)
        batches.append((random_inputs(model, sentences, length), round(length * draw.uniform(0.8, 1.3))))
    ours, theirs = in_kbest_hf(model), in_transformers(model)
    theirs(*batches[0])

    yield header("Batches", "kbest.hf, s", "generate, s", "Gain", "GPU memory in use after kbest's, MiB")
    quarter = max(STREAM_BATCHES // 4, 1)
    times, memory = [], []
    for batch in batches:
        times.append(timed(functools.partial(ours, *batch), plan).seconds)
        free, total = torch.cuda.mem_get_info() if device.type == "cuda" else (0, 0)
        memory.append((total - free) >> 20)
    other = 0.0
    for end in range(quarter, STREAM_BATCHES + 1, quarter):
        own = sum(times[:end])
        other += sum(
            timed(functools.partial(theirs, *batch), plan).seconds for batch in batches[end - quarter : end]
        )
        yield row(f"the first {end}", f"{own:.2f}", f"{other:.2f}", other / own, memory[end - 1] or "-")


def t5(device: torch.device) -> Iterator[str]:
    """A real model and real sentences, in their given order."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(TRAINED)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(TRAINED).to(device).eval()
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
    yield header("Sentences, all translated alike", "kbest.hf, s", "generate, s", "Gain")
    yield row(len(texts), own, other, f"{other / own:.2f}")
