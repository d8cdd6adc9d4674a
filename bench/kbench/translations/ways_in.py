"""One call, made through each of kbest's ways in and through CTranslate2. None of them times its loading."""

import ctypes
import functools
import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import tokenizers

from . import Plan, WrongError
from .clock import Run, timed
from .contenders import Peer, Translator
from .settings import Call

Timer = Callable[[Plan], Run]


class Program:
    """A process that has a model loaded, and answers each line with a line."""

    def __init__(self, *command: object) -> None:
        self._command = list(map(str, command))
        # The command warns of each line that reaches its maximum length, which would fill a pipe.
        self._errors = tempfile.TemporaryFile("w+", encoding="utf-8")  # noqa: SIM115
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            self._command, stdin=pipe, stdout=pipe, stderr=self._errors, encoding="utf-8"
        )

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._errors.close()

    def ask(self, lines: Sequence[str]) -> list[str]:
        sent, received = self._process.stdin, self._process.stdout
        assert sent and received
        try:
            print(*lines, sep="\n", file=sent, flush=True)
            answers = list(itertools.islice(received, len(lines)))
        except BrokenPipeError:
            answers = []
        if len(answers) < len(lines):
            self._errors.seek(0)
            raise WrongError(f"{' '.join(self._command)} stopped: {self._errors.read()[-500:]}")
        return answers

    def processor_time(self) -> float:
        clock = ctypes.c_int()
        ctypes.CDLL(None).clock_getcpuclockid(self._process.pid, ctypes.byref(clock))
        return time.clock_gettime(clock.value)


def start_driver(build: Path, folder: Path, device: str, compute_type: str, threads: int) -> Program:
    return Program(build / "bin/kbest_bench_translate", folder, device, compute_type, threads)


def start_command(call: Call, folder: Path, device: str, compute_type: str, threads: int) -> Program:
    """The command that pip installs."""
    return Program(
        *(sys.executable, "-m", "kbest", "translate", "--model", folder, "--no-split"),
        *("--device", device, "--compute-type", compute_type, "--threads", threads),
        *("--beams", call.beams, "--max-length", call.length),
    )


def _numbers(item: object) -> Iterator[object]:
    """As ReadCall in bench/native/translate.cpp takes them."""
    if isinstance(item, list):
        yield len(item)
        for inner in item:
            yield from _numbers(inner)
    else:
        yield item


def in_cpp(driver: Program, call: Call) -> Timer:
    line = " ".join(str(number) for field in call for number in _numbers(field))

    def run(plan: Plan) -> Run:
        wall, processor, *lengths = driver.ask([line])[0].split()
        return Run(float(processor if plan.processor_time else wall), list(map(int, lengths)))

    return run


def in_python(translator: Translator, call: Call) -> Timer:
    if call.targets:
        find = functools.partial(translator.score_tokens, call.sources, call.targets)
    else:
        find = functools.partial(
            translator.translate_tokens,
            call.sources,
            beams=call.beams,
            min_length=call.length,
            max_length=call.length,
            prefixes=call.prefixes,
            required_phrases=call.terms,
            **({"sample": True, "top_k": call.top_k} if call.top_k else {}),
        )
    return functools.partial(
        timed, lambda: [hypotheses[0].tokens if hypotheses else [] for hypotheses in find()]
    )


def _lines(call: Call, pieces: Sequence[str]) -> list[str]:
    return [" ".join(pieces[token][1:] for token in source[:-1]) for source in call.sources]


def in_command(command: Program, call: Call, pieces: Sequence[str], forces_end: bool) -> Timer:
    """Each token is a word, but for an end token that the folder forces."""
    lines, end = _lines(call, pieces), ["</s>"] * forces_end
    return functools.partial(
        timed, lambda: [line.split() + end for line in command.ask(lines)], used=command.processor_time
    )


def _search(peer: Peer, call: Call, sources: list[list[str]], prefixes: list[list[str]]) -> list[list[str]]:
    """It has no required terms, so it searches freely with as many beams."""
    results = peer.translate_batch(
        sources,
        prefixes or None,
        beam_size=call.beams,
        min_decoding_length=call.length,
        max_decoding_length=call.length,
        sampling_topk=call.top_k or 1,
    )
    return [result.hypotheses[0] for result in results]


def in_peer(peer: Peer, call: Call, pieces: Sequence[str]) -> Timer:
    sources, prefixes, targets = (
        [[pieces[token] for token in phrase] for phrase in phrases]
        for phrases in (call.sources, call.prefixes, call.targets)
    )
    if not targets:
        return functools.partial(timed, lambda: _search(peer, call, sources, prefixes))
    targets = [target[:-1] for target in targets]  # it adds the end token itself
    return functools.partial(
        timed, lambda: [result.log_probs for result in peer.score_batch(sources, targets)]
    )


def in_peer_on_text(peer: Peer, call: Call, pieces: Sequence[str], tokenizer: tokenizers.Tokenizer) -> Timer:
    """It has no tokeniser, so the `tokenizers` library reads the same file as kbest does."""
    lines = _lines(call, pieces)

    def translate() -> list[list[str]]:
        sources = [[*tokenizer.encode(line).tokens, "</s>"] for line in lines]
        return [tokenizer.decoder.decode(found).split() for found in _search(peer, call, sources, [])]

    return functools.partial(timed, translate)
