"""Each translates a batch with 4 beams, to exactly so many tokens."""

import importlib
import tempfile
from collections.abc import Callable
from types import SimpleNamespace
from unittest import mock

import torch
from transformers import PreTrainedModel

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
    """The encoder, and the decoder's layers as kbest.hf runs them: no projection, search or reordering."""
    engines, decoders, requests = (
        importlib.import_module(f"kbest.hf._{name}") for name in ("engine", "decoder", "request")
    )
    engine = engines.Engine(model, [])
    engine.twin.model.get_output_embeddings().forward = lambda hidden: hidden.new_zeros(1, 1, 1)

    def translate(inputs: Inputs, length: int) -> object:
        prompts, mask = inputs["input_ids"], inputs["attention_mask"]
        with torch.inference_mode():
            if model.config.is_encoder_decoder:
                encoded = model.get_encoder()(**inputs).last_hidden_state
                request = requests.Request(BEAMS, length, prompts[:, :1], None, None, encoded, mask)
            else:
                request = requests.Request(BEAMS, length, prompts, mask, mask.cumsum(1) - 1, None, None)
            decoder = decoders.Decoder(engine, model, request)
            tokens = engine.buffer("tokens", (decoder.sentences * BEAMS,), torch.int64).fill_(4)
            for _ in range(length):
                decoder.prepare()
                engine.run((None, decoder.shape), lambda: decoder.step(tokens))
            return tokens.cpu()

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
