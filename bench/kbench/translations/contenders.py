"""Each translates a batch with 4 beams, to exactly so many tokens."""

import ctypes
import functools
import importlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import torch
from transformers import PreTrainedModel

from ..native import load_package
from . import BEAMS
from .models import Inputs

# Neither package is imported until it is timed.
Translator: TypeAlias = Any
Peer: TypeAlias = Any

# Returns the new tokens of each sentence's best hypothesis.
Translate = Callable[[Inputs, int], list[list[Any]]]


def in_transformers(model: PreTrainedModel, **settings: object) -> Translate:
    def translate(inputs: Inputs, length: int) -> list[list[Any]]:
        output = model.generate(
            **inputs, num_beams=BEAMS, min_new_tokens=length, max_new_tokens=length, **settings
        )
        start = 1 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
        return list(output[:, start:].tolist())

    return translate


def in_kbest_hf(model: PreTrainedModel) -> Translate:
    return in_transformers(model, custom_generate=importlib.import_module("kbest.hf").generate)


def open_translator(folder: Path, device: str, compute_type: str, threads: int) -> Translator:
    return load_package().Translator(folder, device=device, compute_type=compute_type, threads=threads)


def in_translator(translator: Translator) -> Translate:
    # Only the untimed first call makes these lists.
    sources = functools.cache(torch.Tensor.tolist)

    def translate(inputs: Inputs, length: int) -> list[list[Any]]:
        found = translator.translate_tokens(
            sources(inputs["input_ids"]), beams=BEAMS, min_length=length, max_length=length
        )
        return [hypotheses[0].tokens for hypotheses in found]

    return translate


def torch_cublas() -> str | None:
    """The file of torch's cuBLAS, which may be the only one on the machine."""
    torch.cuda.current_blas_handle()
    mapped = Path("/proc/self/maps").read_text(encoding="utf-8").split()
    return next((path for path in mapped if "/libcublas.so" in path), None)


def _lend_cublas() -> None:
    """CTranslate2's wheel opens cuBLAS 12. Where there is none, torch's own serves it through a link.

    bench/run has put the link's folder on the loader's path, which cannot change once a process has started.
    """
    name, folder = "libcublas.so.12", os.environ.get("KBEST_BENCH_LINKS")
    try:
        ctypes.CDLL(name)
    except OSError:
        if folder and (own := torch_cublas()):
            Path(folder, name).unlink(missing_ok=True)
            Path(folder, name).symlink_to(own)


def open_ctranslate2(folder: Path, device: str, compute_type: str, threads: int) -> Peer | None:
    """None if it lacks this type on this device."""
    package = importlib.import_module("ctranslate2")
    if compute_type not in package.get_supported_compute_types(device):
        return None
    if device == "cuda":
        _lend_cublas()
    return package.Translator(str(folder), device, compute_type=compute_type, intra_threads=threads)


def in_ctranslate2(peer: Peer, pieces: Sequence[str]) -> Translate:
    # It takes text, which only the untimed first call makes.
    @functools.cache
    def texts(tokens: torch.Tensor) -> list[list[str]]:
        return [[pieces[token] for token in row] for row in tokens.tolist()]

    def translate(inputs: Inputs, length: int) -> list[list[Any]]:
        results = peer.translate_batch(
            texts(inputs["input_ids"]),
            beam_size=BEAMS,
            min_decoding_length=length,
            max_decoding_length=length,
        )
        return [result.hypotheses[0] for result in results]

    return translate
