#!/usr/bin/env python3
"""Translate sentences with a Hugging Face encoder-decoder model and kbest.hf.

Needs `pip install '.[translate]'`. The model is downloaded on first use.
"""

import argparse
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import kbest
import kbest.hf
import torch
from tqdm import tqdm
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

T5_TASK = "translate English to German: "
# Sentences are sorted by length within this many batches, so that output comes before the input's end.
BATCHES_SORTED_TOGETHER = 32


class Translation(NamedTuple):
    text: str
    score: float | None  # only in an n-best list


class Translator:
    """A model, its tokeniser and the command line's settings."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self._tokenizer: Any = AutoTokenizer.from_pretrained(args.model)
        self._glossary = kbest.hf.Glossary.read(self._tokenizer, args.glossary) if args.glossary else None
        self._model = AutoModelForSeq2SeqLM.from_pretrained(args.model).to(args.device).eval()
        torch.backends.cuda.enable_cudnn_sdp(False)  # it would plan anew for nearly every batch
        self._model.generation_config.update(
            num_beams=args.beams,
            max_new_tokens=args.max_length,
            max_length=None,
            num_return_sequences=args.n_best or 1,
            return_dict_in_generate=args.n_best is not None,
        )
        default_prefix = T5_TASK if self._model.config.model_type == "t5" else ""
        self._prefix: str = default_prefix if args.prefix is None else args.prefix

    def translate(self, sentences: Sequence[str]) -> Iterator[list[Translation]]:
        """Each sentence's translations in order, with a progress bar if stderr is a terminal."""
        lengths = [self._checked_length(number, one) for number, one in enumerate(sentences, 1)]
        size = self._args.batch_size
        with tqdm(
            total=sum(bool(one.strip()) for one in sentences), unit="sentence", disable=None
        ) as progress:
            for start in range(0, len(sentences), size * BATCHES_SORTED_TOGETHER):
                places = range(len(sentences))[start : start + size * BATCHES_SORTED_TOGETHER]
                order = sorted((i for i in places if sentences[i].strip()), key=lambda i: -lengths[i])
                found: dict[int, list[Translation]] = {}
                for first in range(0, len(order), size):
                    batch = order[first : first + size]
                    found.update(
                        zip(batch, self._translate_batch([sentences[i] for i in batch]), strict=True)
                    )
                    progress.update(len(batch))
                yield from (found.get(place, []) for place in places)

    def _checked_length(self, number: int, sentence: str) -> int:
        """Refuses a bad sentence before any time has gone into the others."""
        try:
            sentence.encode()
        except UnicodeEncodeError:
            raise ValueError(f"sentence {number} is not valid UTF-8") from None
        length = len(self._tokenizer(self._prefix + sentence, verbose=False).input_ids)
        if length > (limit := self._tokenizer.model_max_length):
            raise ValueError(f"sentence {number} has {length} tokens but the model takes at most {limit}")
        return length

    def _translate_batch(self, sentences: list[str]) -> list[list[Translation]]:
        texts = [self._prefix + one for one in sentences]
        inputs = dict(self._tokenizer(texts, padding=True, return_tensors="pt").to(self._model.device))
        if self._glossary is not None:
            # Looked up here, so that the prefix's words do not count as terms.
            inputs["required_phrases"] = list(map(self._glossary.required_phrases, sentences))
        output = self._generate(inputs, sentences)
        if self._args.n_best is None:
            rows, scores = output.tolist(), [None] * len(output)
        elif output.sequences_scores is not None:
            rows, scores = output.sequences.tolist(), output.sequences_scores.tolist()
        else:
            # The model's settings need Transformers' own loop, which gives scores only on request.
            self._model.generation_config.output_scores = True
            return self._translate_batch(sentences)

        count, limit = len(rows) // len(sentences), self._args.max_length
        endings = (self._tokenizer.pad_token_id, self._tokenizer.eos_token_id)
        is_end_forced = self._model.generation_config.forced_eos_token_id is not None
        for sentence, row in zip(sentences, rows[::count], strict=True):
            if len(row) > limit and (row[-2] if is_end_forced else row[-1]) not in endings:
                tqdm.write(f"--max-length {limit} may have cut the translation of {sentence!r}", sys.stderr)
        found = list(map(Translation, self._tokenizer.batch_decode(rows, skip_special_tokens=True), scores))
        return [found[first : first + count] for first in range(0, len(found), count)]

    def _generate(self, inputs: dict[str, Any], sentences: list[str]) -> Any:  # noqa: ANN401
        """A sentence whose terms do not fit goes without them, so that it does not cost the others."""
        while True:
            try:
                return self._model.generate(**inputs, custom_generate=kbest.hf.generate)
            except kbest.hf.UnmetTermsError as error:
                tqdm.write(f"no translation holds all the terms of {sentences[error.row]!r}", sys.stderr)
                inputs["required_phrases"][error.row] = []


def read_lines(path: str) -> Iterator[str]:
    """Unlike splitlines, it breaks at no form feed or U+2028, so output lines match input lines."""
    source = sys.stdin.fileno() if path == "-" else path
    with open(source, encoding="utf-8-sig", errors="surrogateescape", closefd=path != "-") as file:
        yield from (line.rstrip("\n") for line in file)


def usable_device(text: str) -> str:
    gpus = range(min(kbest.gpu_count(), torch.cuda.device_count()))
    usable = ["cpu", *(["cuda"] if gpus else []), *(f"cuda:{gpu}" for gpu in gpus)]
    if text not in usable:
        raise argparse.ArgumentTypeError(f"{text} is not one that both kbest and PyTorch can use: {usable}")
    return text


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not at least 1")
    return int(text)


def add_options(parser: argparse.ArgumentParser, model: str) -> None:
    has_gpu = torch.cuda.is_available() and kbest.gpu_count() > 0
    parser.add_argument("--model", default=model, help="a model's name, or its folder (default: %(default)s)")
    parser.add_argument("--prefix", help="text before each sentence (default for T5: its German task)")
    parser.add_argument("--glossary", metavar="FILE", help="on each line a term, a tab and its translation")
    parser.add_argument("--beams", type=positive, default=4)
    parser.add_argument("--max-length", type=positive, default=256, help="of a translation, in tokens")
    parser.add_argument("--batch-size", type=positive, default=16, help="in sentences")
    parser.add_argument(
        "--device", type=usable_device, default="cuda" if has_gpu else "cpu", help="default: %(default)s"
    )


def output_lines(found: Iterable[list[Translation]], is_n_best: bool) -> Iterator[str]:
    for number, translations in enumerate(found, 1):
        if is_n_best:
            yield from (f"{number}\t{one.score:.4f}\t{one.text}" for one in translations)
        else:
            yield translations[0].text if translations else ""


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="*", help="without any, each line of the input")
    parser.add_argument(
        "-i", "--input", nargs="+", metavar="FILE", help="UTF-8 text (default: standard input)"
    )
    parser.add_argument(
        "--n-best",
        type=positive,
        metavar="N",
        help="print N lines a sentence: its number, a score and a translation",
    )
    add_options(parser, model="Helsinki-NLP/opus-mt-en-de")
    args = parser.parse_args(arguments)
    if args.sentences and args.input:
        parser.error("give sentences or --input, not both")
    if args.n_best and args.beams < (least := max(args.n_best, 2)):
        parser.error(f"--n-best {args.n_best} needs --beams of at least {least}, not {args.beams}")
    try:
        sentences = args.sentences or [line for path in args.input or ["-"] for line in read_lines(path)]
        for line in output_lines(Translator(args).translate(sentences), args.n_best is not None):
            tqdm.write(line)
    except (OSError, ValueError) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
