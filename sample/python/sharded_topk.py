#!/usr/bin/env python3
"""Select the best tokens of a vocabulary that is sharded across processes, and check them against the whole.

Each process sends k candidates a row instead of its logits. Run it as it is to start local processes, or
under torchrun. It uses NCCL with a GPU for each process, or Gloo on the CPU.
"""

import argparse
import os
import tempfile

import kbest
import kbest.distributed
import torch
from torch import distributed


def run(local_rank: int, args: argparse.Namespace, store: str | None) -> None:
    if args.device == "cuda":
        torch.cuda.set_device(local_rank)
    meeting = {"init_method": store, "rank": local_rank, "world_size": args.processes} if store else {}
    distributed.init_process_group("nccl" if args.device == "cuda" else "gloo", **meeting)
    try:
        rank, processes = distributed.get_rank(), distributed.get_world_size()
        # A model would compute only its shard. Rounding makes ties, which must cross shards in order.
        generator = torch.Generator().manual_seed(0)
        whole = torch.randn(args.rows, args.vocabulary, generator=generator).round(decimals=1).to(args.device)
        start, end = (args.vocabulary * place // processes for place in (rank, rank + 1))

        values, indices = kbest.distributed.topk(whole[:, start:end], args.k)

        expected = whole.sort(descending=True, stable=True)
        if not all(torch.equal(a, b[:, : args.k]) for a, b in zip((values, indices), expected, strict=True)):
            raise RuntimeError(f"process {rank} disagrees with a stable sort of the whole vocabulary")
        distributed.barrier()
        if rank == 0:
            print(f"row 0: tokens {indices[0].tolist()}\n{processes} shards gave the unsharded answer")
    finally:
        distributed.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=2, help="to start, unless under torchrun")
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: cuda if there are enough GPUs")
    parser.add_argument("--rows", type=int, default=4)
    parser.add_argument("--vocabulary", type=int, default=128_257)
    parser.add_argument("-k", type=int, default=8)
    args = parser.parse_args()
    if min(args.processes, args.rows, args.k) < 1 or args.k > args.vocabulary:
        parser.error("processes, rows and k must be at least 1, and k at most the vocabulary")
    local_processes = int(os.environ.get("LOCAL_WORLD_SIZE", args.processes))
    has_gpus = kbest.gpu_count() >= local_processes and torch.cuda.is_available()
    if args.device == "cuda" and not has_gpus:
        parser.error(f"{local_processes} processes need a GPU each, but there are {kbest.gpu_count()}")
    args.device = args.device or ("cuda" if has_gpus else "cpu")

    if "LOCAL_RANK" in os.environ:
        run(int(os.environ["LOCAL_RANK"]), args, None)
        return
    # Local processes need not listen to the network.
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(run, (args, f"file://{folder}/store"), args.processes)


if __name__ == "__main__":
    main()
