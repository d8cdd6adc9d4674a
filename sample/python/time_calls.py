#!/usr/bin/env python3
"""Time kbest's calls from Python against the same work in PyTorch, with no graph.

"In a row" is the time a call when many are enqueued before one wait. "Alone" waits after each call. Both are
medians of rounds in which the two take turns. It exits with 1 if the two disagree on a result.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import kbest
import torch

Call = Callable[[], Sequence[torch.Tensor]]
ROUNDS = 9


def torch_beam_step(logits: torch.Tensor, beam_scores: torch.Tensor, k: int) -> Sequence[torch.Tensor]:
    scores, places = (logits.log_softmax(-1) + beam_scores[..., None]).flatten(1).topk(k)
    return scores, places // logits.shape[-1], places % logits.shape[-1]


def cases(device: str) -> Iterator[tuple[str, Call, Call]]:
    normal = partial(torch.randn, device=device)
    sizes = (1, 16, 2), (4, 32000, 4), (4, 32000, 8), (4, 32000, 50), (1, 128256, 50), (64, 1024, 8)
    for rows, n, k in sizes:
        x = normal(rows, n)
        yield f"topk [{rows}, {n}], k={k}", partial(kbest.topk, x, k), partial(torch.topk, x, k)
    x = normal(4, 32000)
    yield "sort [4, 32000]", partial(kbest.sort, x), partial(torch.sort, x, stable=True)
    for sentences in (1, 16):
        step = normal(sentences, 4, 32000), normal(sentences, 4), 8
        name = f"beam_step [{sentences}, 4, 32000], k=8"
        yield name, partial(kbest.beam_step, *step), partial(torch_beam_step, *step)


def microseconds(call: Call, wait: Callable[[], None], batches: int, batch_size: int) -> float:
    wait()
    start = time.perf_counter()
    for _ in range(batches):
        for _ in range(batch_size):
            call()
        wait()
    return (time.perf_counter() - start) * 1e6 / (batches * batch_size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    has_gpu = torch.cuda.is_available() and kbest.gpu_count() > 0
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if has_gpu else "cpu")
    parser.add_argument("--calls", type=int, default=200, help="in a round")
    args = parser.parse_args()
    if args.calls < 1 or (args.device == "cuda" and not has_gpu):
        parser.error("--calls must be at least 1, and --device cuda needs a GPU")
    on_gpu = args.device == "cuda"
    wait = torch.cuda.current_stream().synchronize if on_gpu else lambda: None

    print(
        f"{torch.cuda.get_device_name() if on_gpu else 'CPU'}, torch {torch.__version__}, float32, us a call"
    )
    print(f"{'':32}{'in a row: kbest':>16}{'torch':>9}{'alone: kbest':>16}{'torch':>9}")
    for name, ours, theirs in cases(args.device):
        if not torch.allclose(ours()[0], theirs()[0], atol=1e-4):
            sys.exit(f"{name}: the values differ")
        row = f"{name:32}"
        for shape in ((1, args.calls), (args.calls, 1)):
            rounds = [[microseconds(call, wait, *shape) for call in (ours, theirs)] for _ in range(ROUNDS)]
            our_time, their_time = map(statistics.median, zip(*rounds, strict=True))
            row += f"{our_time:>16.1f}{their_time:>9.1f}"
        print(row, flush=True)


if __name__ == "__main__":
    main()
