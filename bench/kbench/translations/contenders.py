"""Each translates a batch with 4 beams, to exactly so many tokens."""

import functools
import importlib
import tempfile
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from transformers import DynamicCache, EncoderDecoderCache, PreTrainedModel, StaticCache

from .models import Inputs

BEAMS = 4

Translate = Callable[[Inputs, int], object]


def in_transformers(model: PreTrainedModel, **settings: object) -> Translate:
    def translate(inputs: Inputs, length: int) -> object:
        output = model.generate(
            **inputs, num_beams=BEAMS, min_new_tokens=length, max_new_tokens=length, **settings
        )
        return output.cpu()

    return translate


def in_kbest(model: PreTrainedModel) -> Translate:
    return in_transformers(model, custom_generate=importlib.import_module("kbest.hf").generate)


def layers_alone(model: PreTrainedModel) -> Translate:
    """A Marian model's encoder, and a graph of its unchanged decoder for each step: no head or search."""

    @functools.cache
    def capture(
        sentences: int, source_length: int, length: int
    ) -> tuple[torch.cuda.CUDAGraph, tuple[Any, ...]]:
        def zeros(*sizes: int) -> torch.Tensor:
            return torch.zeros(sentences * BEAMS, *sizes, dtype=model.dtype, device=model.device)

        own = StaticCache(model.config, max_cache_len=length)
        # Ready-made masks skip the mask code, which waits for the GPU.
        inputs = (
            zeros(1).long(),
            zeros(1, 1, length),
            zeros(source_length, model.config.d_model),
            zeros(1, 1, source_length),
        )
        arguments = (*inputs, EncoderDecoderCache(own, DynamicCache()))
        model.get_decoder()(*arguments, use_cache=True)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            model.get_decoder()(*arguments, use_cache=True)
        return graph, arguments

    def translate(inputs: Inputs, length: int) -> object:
        with torch.inference_mode():
            graph, arguments = capture(*inputs["input_ids"].shape, length)
            arguments[-1].self_attention_cache.reset()
            encoded = model.get_encoder()(**inputs).last_hidden_state
            for _ in range(length):
                graph.replay()
            return encoded[0, 0, 0].item()

    return translate


def in_ctranslate2(model: PreTrainedModel) -> Translate:
    """For a Marian model. Raises ImportError if CTranslate2 is not installed."""
    package = importlib.import_module("ctranslate2")
    words = ["</s>", "<unk>", *map(str, range(2, model.config.vocab_size - 1)), "<pad>"]
    tokenizer = SimpleNamespace(
        eos_token="</s>",
        unk_token="<unk>",
        get_vocab=lambda: {word: number for number, word in enumerate(words)},
    )
    device = model.device.type
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(f"{folder}/given")
        converter = package.converters.TransformersConverter(f"{folder}/given")
        with mock.patch.object(converter, "load_tokenizer", return_value=tokenizer):
            converted = converter.convert(f"{folder}/converted")
        translator = package.Translator(
            converted, device, compute_type="float16" if device == "cuda" else "float32"
        )

    texts: dict[int, tuple[Inputs, list[list[str]]]] = {}

    def translate(inputs: Inputs, length: int) -> object:
        # It takes text, which only the untimed first call makes.
        if id(inputs) not in texts:
            texts[id(inputs)] = (
                inputs,
                [[words[token] for token in row] for row in inputs["input_ids"].tolist()],
            )
        return translator.translate_batch(
            texts[id(inputs)][1], beam_size=BEAMS, min_decoding_length=length, max_decoding_length=length
        )

    return translate
