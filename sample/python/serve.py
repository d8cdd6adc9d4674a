#!/usr/bin/env python3
"""Translate a stream of sentences with a T5 model: a new one takes the place of each that finishes.

It reads lines from standard input as they come. As soon as a sentence is done, it prints its line's number, a
tab and its translation. Needs `pip install '.[translate]'`.
"""

import argparse
import queue
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import kbest
import kbest.hf
import torch
from t5_slots import T5Slots
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer
from translate import T5_TASK, add_options, read_lines

# Numbered lines, and then None.
Requests = queue.Queue[tuple[int, str] | None]


@dataclass
class Job:
    number: int
    steps: int = 0
    shown: int = 0  # tokens


class Server:
    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self._tokenizer: Any = AutoTokenizer.from_pretrained(args.model)
        self._glossary = kbest.hf.Glossary.read(self._tokenizer, args.glossary) if args.glossary else None
        model = AutoModelForSeq2SeqLM.from_pretrained(args.model).to(args.device).eval()
        slots = args.batch_size
        self._model = T5Slots(model, slots, args.beams, args.max_length, self._tokenizer.model_max_length)
        self._search = kbest.BeamSearch(
            slots,
            model.config.vocab_size,
            like=torch.empty(0, device=args.device),
            beams=args.beams,
            max_length=args.max_length,
            start_token=model.config.decoder_start_token_id,
            end_tokens=[model.config.eos_token_id],
            # These three search as Transformers does by default.
            n_best=args.beams,
            length_penalty="power",
            stop_rule="current_length",
            length_penalty_with_phrases=False,  # it would reward a beam for putting a term off
        )
        self._search.reset(max_lengths=[0] * slots)  # every slot is done, and so free
        self._jobs: dict[int, Job] = {}

    def run(self, requests: Requests) -> Iterator[tuple[int, str]]:
        """Each line's number and its translation, in the order in which they finish."""
        has_more = True
        while has_more or self._jobs:
            # It waits for a request only when it has nothing else to do.
            while (
                has_more and len(self._jobs) < self._args.batch_size and not (self._jobs and requests.empty())
            ):
                if (request := requests.get()) is None:
                    has_more = False
                elif not self._admit(*request):
                    yield request[0], ""
            if self._jobs:
                self._step()
                yield from self._take_finished()

    def _admit(self, number: int, sentence: str) -> bool:
        """A bad sentence is reported and left out, and the others go on."""
        if not sentence.strip():
            return False
        slot = min(set(range(self._args.batch_size)) - self._jobs.keys())
        prefix = T5_TASK if self._args.prefix is None else self._args.prefix
        try:
            sentence.encode()
            source = self._tokenizer(prefix + sentence, verbose=False).input_ids
            if len(source) > (limit := self._tokenizer.model_max_length):
                raise ValueError(f"it has {len(source)} tokens but the model takes at most {limit}")
            terms = self._glossary.required_phrases(sentence) if self._glossary else []
            self._search.admit(slot, required_phrases=terms)
        except ValueError as error:
            print(f"line {number}: {error}", file=sys.stderr)
            return False
        self._model.load(slot, source)
        self._jobs[slot] = Job(number)
        return True

    def _step(self) -> None:
        search = self._search
        positions = [
            self._jobs[slot].steps if slot in self._jobs else 0 for slot in range(self._args.batch_size)
        ]
        search.step(self._model.logits(search.tokens, positions))
        search.reorder_caches(self._model.caches, position_dim=2)
        for job in self._jobs.values():
            job.steps += 1
        if self._args.stream:
            self._show_settled_words()

    def _show_settled_words(self) -> None:
        tokens, stable_lengths = self._search.live_tokens()
        for slot, job in self._jobs.items():
            if (length := int(stable_lengths[slot])) > job.shown:
                job.shown = length
                print(f"{job.number}\t{self._text(tokens[slot, 0, :length].tolist())} ...", file=sys.stderr)

    def _take_finished(self) -> Iterator[tuple[int, str]]:
        is_done = self._search.done_flags.tolist()
        for slot in [slot for slot in self._jobs if is_done[slot]]:
            number, found = self._jobs.pop(slot).number, self._search.take(slot)
            if not found or not found[0].has_end_token:
                print(f"line {number}: --max-length {self._args.max_length} is too short", file=sys.stderr)
            yield number, self._text(found[0].tokens if found else [])

    def _text(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode(tokens, skip_special_tokens=True))


def read_requests(requests: Requests) -> None:
    try:
        for request in enumerate(read_lines("-"), 1):
            requests.put(request)
    finally:
        requests.put(None)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stream", action="store_true", help="show words on stderr once they cannot change")
    add_options(parser, model="google-t5/t5-small")
    args = parser.parse_args(arguments)
    try:
        with torch.inference_mode():
            server, requests = Server(args), Requests(args.batch_size)
            threading.Thread(target=read_requests, args=[requests], daemon=True).start()
            for number, translation in server.run(requests):
                print(f"{number}\t{translation}", flush=True)
    except (OSError, ValueError) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
