"""Makes each model's folder and its conversion for CTranslate2 once, and keeps them."""

import hashlib
import importlib
import multiprocessing
import os
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import safetensors.torch
import tokenizers
import torch
import transformers

from . import models


def _once(folder: Path, write: Callable[[Path], object]) -> Path:
    """A folder gets its name only when it is whole, so a run that was stopped leaves nothing to trip over."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
            write(Path(temporary, "model"))
            Path(temporary, "model").rename(folder)
    return folder


def _write(name: str, folder: Path) -> None:
    config = models.CONFIGS[name]()
    # Every family gets T5's kind of tokeniser, which needs no languages.
    config.update({"dtype": "float16", "tokenizer_class": "T5Tokenizer"})
    config.save_pretrained(folder)
    transformers.GenerationConfig.from_model_config(config).save_pretrained(folder)
    safetensors.torch.save_file(models.random_weights(config), folder / "model.safetensors", {"format": "pt"})
    pieces = models.vocabulary(config)
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.Unigram([(piece, -1.0) for piece in pieces], pieces.index("<unk>"))
    )
    tokenizer.pre_tokenizer, tokenizer.decoder = (
        tokenizers.pre_tokenizers.Metaspace(),
        tokenizers.decoders.Metaspace(),
    )
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)


def _convert(name: str, source: Path, folder: Path) -> None:
    pieces = models.vocabulary(models.CONFIGS[name]())
    tokenizer = SimpleNamespace(
        bos_token="<s>",
        eos_token="</s>",
        unk_token="<unk>",
        pad_token="<pad>",
        special_tokens_map={},
        convert_ids_to_tokens=pieces.__getitem__,
        get_vocab=lambda: {piece: token for token, piece in enumerate(pieces)},
    )
    converter = importlib.import_module("ctranslate2.converters").TransformersConverter(str(source))
    with mock.patch.object(converter, "load_tokenizer", return_value=tokenizer):
        converter.convert(str(folder))


class Folders:
    def __init__(self, root: Path) -> None:
        self._root = root

    def _path(self, name: str, suffix: str = "") -> Path:
        """A change to the code that makes the models gives them new folders."""
        code = Path(models.__file__).read_bytes() + Path(__file__).read_bytes()
        return self._root / f"{name}-{hashlib.sha256(code).hexdigest()[:8]}{suffix}"

    def model(self, name: str) -> Path:
        """A Hugging Face folder with random weights in float16, and a tokeniser."""
        return _once(self._path(name), lambda folder: _write(name, folder))

    def converted(self, name: str) -> Path:
        return _once(
            self._path(name, "-ctranslate2"), lambda folder: _convert(name, self.model(name), folder)
        )

    def trained(self, name: str) -> Path:
        """The folder of a model on the hub."""
        return Path(importlib.import_module("kbest._hub").find_model(name))

    def trained_converted(self, name: str, compute_type: str) -> Path:
        """Stored in that type, from which CTranslate2 starts soonest."""
        converter = importlib.import_module("ctranslate2.converters").TransformersConverter
        return _once(
            self._root / f"{Path(name).name}-ctranslate2-{compute_type}",
            lambda folder: converter(str(self.trained(name))).convert(str(folder), quantization=compute_type),
        )

    def prepare(self, names: Iterable[str], converts: bool) -> None:
        """Makes those that are missing side by side. Call it before this process starts any thread."""
        missing = [name for name in names if not self._path(name, "-ctranslate2" * converts).exists()]
        if len(missing) < 2:
            return
        # A forked process need not import torch again, which takes longer than making most models.
        workers, context = (
            min(len(missing), len(os.sched_getaffinity(0))),
            multiprocessing.get_context("fork"),
        )
        with ProcessPoolExecutor(workers, context, torch.set_num_threads, (1,)) as pool:
            list(pool.map(self.converted if converts else self.model, missing))
