#!/usr/bin/env python3
"""Translate a corpus with Ray Data, line for line, with one Translator in each actor.

    python translate_corpus.py --model google-t5/t5-small --from en --to de --actors 2 corpus.en > corpus.de

It runs on this machine, or on the cluster that RAY_ADDRESS names. There each node needs kbest, the corpus
and the model. Needs `pip install '.[translate]' 'ray[data]'`.
"""

import argparse
import os
import sys
from collections.abc import Iterable

import kbest
import ray

# Enough to keep a Translator's own batches full. The sentences of one call join them as room comes free.
LINES_IN_A_CALL = 1024


class Translate:
    """Ray makes one in each actor, which so loads the model once."""

    def __init__(self, args: argparse.Namespace, glossary: kbest.Glossary | None) -> None:
        device = "cuda" if args.gpus else "cpu"
        self._translator = kbest.Translator(
            args.model, device=device, compute_type=args.compute_type, threads=args.threads
        )
        self._args, self._glossary = args, glossary

    def __call__(self, batch: dict[str, Iterable[str]]) -> dict[str, list[str]]:
        results = self._translator.translate(
            batch["text"],
            source_language=self._args.source,
            target_language=self._args.target,
            glossary=self._glossary,
        )
        return {
            "text": [one.text for one in results],
            "warnings": ["; ".join(warning.message for warning in one.warnings) for one in results],
        }


def split_lines(file: dict[str, bytes]) -> list[dict[str, str]]:
    """Ray's read_text also ends a line at characters such as U+2028, which would shift the lines after it."""
    try:
        text = file["bytes"].decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{file['path']!r} must be UTF-8 text: {error}") from None
    return [{"text": line.removesuffix("\r")} for line in text.removesuffix("\n").split("\n") if text]


def translate(args: argparse.Namespace) -> ray.data.Dataset:
    """A dataset with a row for each line, in their order."""
    languages = {"source_language": args.source, "target_language": args.target}
    glossary = kbest.Glossary.read(args.glossary, **languages) if args.glossary else None
    ray.data.DataContext.get_current().execution_options.preserve_order = True
    files = ray.data.read_binary_files(args.files, include_paths=True)
    lines = files.flat_map(split_lines).repartition(target_num_rows_per_block=args.lines)
    # The reading ends first, since it would wait for ever for a core if the actors held them all.
    return lines.materialize().map_batches(
        Translate,
        fn_constructor_args=(args, glossary),
        batch_size=None,
        compute=ray.data.ActorPoolStrategy(size=args.actors),
        num_cpus=args.threads,
        num_gpus=args.gpus,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="+", type=os.path.abspath, help="each must fit in one node's memory")
    parser.add_argument(
        "--model", required=True, help="a model's name on the hub, or its folder's whole path"
    )
    parser.add_argument("--from", dest="source", help="the source's language, such as en")
    parser.add_argument("--to", dest="target", help="the target's language")
    parser.add_argument("--glossary", help="on each line a term, a tab and its translation")
    parser.add_argument("--compute-type", default="auto", help="such as int8")
    parser.add_argument("--actors", type=int, default=1)
    parser.add_argument("--threads", type=int, default=1, help="cores for each actor")
    parser.add_argument("--gpus", type=float, default=0, help="GPUs for each actor: 0, 1 or a fraction")
    parser.add_argument("--lines", type=int, default=LINES_IN_A_CALL, help="that an actor takes at once")
    args = parser.parse_args()

    # Ray prints to the standard output from its own threads and processes, until this program has ended. So
    # the translation keeps that file to itself, and whatever else is printed goes to the standard error.
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as output:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        sys.stdout = sys.stderr  # which holds no line back
        ray.init(include_dashboard=False)
        for number, row in enumerate(translate(args).iter_rows(), 1):
            output.write(f"{row['text']}\n".encode())
            if row["warnings"]:
                print(f"line {number}: {row['warnings']}", file=sys.stderr)


if __name__ == "__main__":
    main()
