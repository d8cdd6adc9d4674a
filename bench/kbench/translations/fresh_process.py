"""A user's whole program, which real_text.py starts anew for each figure. It imports only its contender."""

import importlib
import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import BEAMS

_MAX_LENGTH = 256
_PEER_BATCH = 32

# Returns the tokens of all the translations, without their end tokens.
Translate = Callable[[list[str]], int]


def _open_translator(job: dict[str, Any]) -> Translate:
    if job["vectors"]:
        importlib.import_module(f"{__package__}.vectors").hold_kbest(job["vectors"], Path(job["build"]))
    translator = importlib.import_module("kbest").Translator(
        Path(job["folder"]), device="cpu", compute_type=job["type"], threads=job["threads"]
    )

    def translate(lines: list[str]) -> int:
        results = translator.translate(
            lines, task_prefix=job["task"], split_sentences=False, beams=BEAMS, max_length=_MAX_LENGTH
        )
        return sum(len(result.hypotheses[0].tokens) - 1 for result in results)

    return translate


def _open_ctranslate2(job: dict[str, Any]) -> Translate:
    translator = importlib.import_module("ctranslate2").Translator(
        job["converted"], compute_type=job["type"], intra_threads=job["threads"]
    )
    tokenizer = importlib.import_module("sentencepiece").SentencePieceProcessor(
        f"{job['folder']}/spiece.model"
    )

    def translate(lines: list[str]) -> int:
        sources = [[*tokenizer.encode(job["task"] + line, out_type=str), "</s>"] for line in lines]
        results = translator.translate_batch(
            sources, beam_size=BEAMS, max_decoding_length=_MAX_LENGTH, max_batch_size=_PEER_BATCH
        )
        for result in results:
            tokenizer.decode(result.hypotheses[0])
        return sum(len(result.hypotheses[0]) for result in results)

    return translate


def main() -> None:
    """Reads a job as JSON, and writes its figures likewise."""
    job = json.load(sys.stdin)
    translate = {"translator": _open_translator, "ctranslate2": _open_ctranslate2}[job["contender"]](job)
    # The monotonic clock is the same in every process, and a process's own starts with it.
    clock, origin = (time.process_time, 0) if job["processor_time"] else (time.monotonic, job["started"])
    loaded = clock()
    tokens = sum(map(translate, job["batches"]))
    ended = clock()
    # Unlike getrusage, this forgets the memory of the process that started this one.
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text(encoding="utf-8"))
    figures = {"work": ended - loaded, "whole": ended - origin, "tokens": tokens}
    json.dump(figures | {"peak": int(peak[0]) / 1024 if peak else None}, sys.stdout)


if __name__ == "__main__":
    main()
