"""`run` checks and times operators, `report` shows earlier runs, and `translations` times whole models."""

import argparse
import io
import math
import os
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path

from . import report
from .case_file import BUNDLED_CASES, CPU_CASES, read_cases
from .cases import Case
from .csv_input import InputError
from .native import NativeError, NotBuiltError, UnsupportedError
from .operators import OPERATORS
from .random_cases import draw_cases
from .results import (
    CONTENDERS,
    OK,
    OURS,
    TOPK,
    UNSUPPORTED,
    Job,
    Outcome,
    Results,
    ResultWriter,
    read_results,
)
from .suites import CASES, DATA, HOST, SUITES, SWEEP, Choice, plan_jobs, shrink_for_cpu, sweep_cases
from .supervisor import Limits, Measure, WorkerError, supervise
from .translations import (
    COMPUTE_TYPES,
    DEFAULT_SCENARIOS,
    SCENARIOS,
    SENTENCES,
    TITLES,
    Plan,
    WrongError,
    vectors,
)

_LINES_PRINTED = 15


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a family's name may not be in the locale
    try:
        return int(args.command(args))
    except (InputError, WorkerError, OSError, NativeError, NotBuiltError, UnsupportedError) as error:
        print(f"kbench: {error}", file=sys.stderr)
        return 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="kbench", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="run|report|translations")

    run = commands.add_parser("run", help="check and time; write results.csv, summary.txt and charts")
    run.set_defaults(command=_run)
    add = run.add_argument
    add("--libs", type=Path, action="append", required=True, help="a folder of built libraries; repeatable")
    add("--out", type=Path, required=True, help="the folder to write to")
    add("--op", type=_names(OPERATORS), default=[TOPK], help=f"of {','.join(OPERATORS)}, or all")
    add("--device", choices=("gpu", "cpu"), default="gpu")
    add("--threads", type=_positive, nargs="+", help="on the CPU, a run for each (default: 1, and up to 16)")
    add("--vectors", nargs="+", help="on the CPU, a run for each, as avx2 avx512 (default: the best)")
    shapes = run.add_mutually_exclusive_group().add_argument
    shapes("--cases", type=Path, help="a case file of TopK's shapes, for every suite")
    shapes("--draw", type=_positive, help="so many of TopK's shapes, drawn at random, for every suite")
    add("--seed", type=int, help="of that draw (0)")
    add("--suites", type=_names(SUITES), default=[CASES, DATA, HOST], help=f"of {','.join(SUITES)}, or all")
    add("--family", type=lambda text: text.lower().split(","), help="only these families, as beam,sampling")
    add("--contenders", type=_names(CONTENDERS), default=CONTENDERS, help=f"of {', '.join(CONTENDERS)}")
    add("--time-limit", type=_positive, default=math.inf, help="seconds after which jobs are skipped")
    add("--job-limit", type=_positive, default=30, help="seconds after which a job counts as hung (30)")
    add("--crashes", type=_positive, default=3, help="crashes after which a contender is skipped (3)")

    redraw = commands.add_parser("report", help="print the summary or the docs' tables from results")
    redraw.set_defaults(command=_report)
    redraw.add_argument(
        "results", type=Path, nargs="+", help="results.csv files; later rows replace earlier ones"
    )
    redraw.add_argument("--markdown", action="store_true", help="print the tables as Markdown")
    redraw.add_argument("--out", type=Path, help="a folder to draw the charts in")

    whole = commands.add_parser("translations", help="time whole models beside generate and CTranslate2")
    whole.set_defaults(command=_translate)
    add = whole.add_argument
    add("--device", choices=("gpu", "cpu"), default="gpu")
    add(
        "--scenarios",
        type=_names(SCENARIOS),
        help=f"of {','.join(SCENARIOS)} (default: those that suit the device)",
    )
    add("--contenders", type=_names(TITLES), default=list(TITLES), help=f"of {','.join(TITLES)}")
    add(
        "--types",
        type=lambda text: text.split(","),
        help="by default float16, or on the CPU float32,bfloat16,int8",
    )
    add("--sentences", type=_positive, nargs="+", help="the sizes of the batches")
    add("--threads", type=_positive, nargs="+", help="on the CPU, a run for each (default: 1)")
    add("--rounds", type=_positive, default=5, help="a time is the least of so many (5)")
    add("--vectors", choices=("avx2",), help="on the CPU, hold every contender to this instruction set")
    add("--processor-time", action="store_true", help="on one thread of the CPU, in place of the wall clock")
    add("--cache", type=Path, help="a folder that keeps the models and their conversions for later runs")
    add("--corpus-size", type=_positive, default=10_000, help="the sentences of corpus (10000)")
    add("--settings", type=_positive, default=30, help="how many settings random draws (30)")
    add("--seed", type=int, default=0, help="of random's draw (0)")
    add("--text", type=Path, default=SENTENCES, help="a file of English sentences for text, one on each line")
    add("--lines", type=_positive, default=192, help="how many of them, evenly spaced (192)")
    add("--build", type=Path, required=True, help="the build folder, which bench/run gives")

    for command in (run, redraw):
        command.add_argument("--fresh-only", action="store_true", help="ignore the cases' recorded times")
    return parser


def _names(choices: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = list(choices) if text == "all" else text.split(",")
        for name in names:
            if name not in choices:
                raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(choices)}")
        return names

    return parse


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive whole number")
    return int(text)


def _choose(args: argparse.Namespace, threads: int, vectors: str) -> Choice:
    if args.cases:
        cases = sweep = read_cases(args.cases)
    elif args.draw:
        cases = sweep = draw_cases(args.draw, args.seed or 0)
    else:
        cases, sweep = read_cases(BUNDLED_CASES) + (read_cases(CPU_CASES) if threads else []), sweep_cases()
    if threads and not args.cases:
        cases, sweep = ([shrink_for_cpu(case, threads) for case in some] for some in (cases, sweep))
    offered = [*(cases if set(args.suites) != {SWEEP} else []), *(sweep if SWEEP in args.suites else [])]
    families = list(dict.fromkeys(case.family for case in offered))
    for name in args.family or ():
        if name not in families:
            raise InputError(f"no family is named '{name}': there are {', '.join(families)}")

    def keep(some: list[Case]) -> list[Case]:
        return [case for case in some if case.family in (args.family or families)]

    return Choice(args.op, args.suites, args.contenders, keep(cases), keep(sweep), threads, vectors)


def _choices(args: argparse.Namespace) -> list[Choice]:
    """One for each machine: the GPU, or the CPU with some threads and vectors."""
    for folder in args.libs:
        if not folder.is_dir():
            raise InputError(f"--libs {folder} is not a folder")
    if (args.cases or args.draw or args.family) and TOPK not in args.op:
        raise InputError("--cases, --draw and --family choose TopK's shapes, but --op leaves out topk")
    if args.seed is not None and not args.draw:
        raise InputError("--seed needs --draw")
    if args.device == "gpu":
        if args.threads or args.vectors:
            raise InputError("--threads and --vectors need --device cpu")
        return [_choose(args, 0, "")]
    threads = args.threads or sorted({1, min(16, len(os.sched_getaffinity(0)))})
    return [_choose(args, *machine) for machine in product(threads, args.vectors or [""])]


def _measure(choices: Sequence[Choice], args: argparse.Namespace) -> Iterator[tuple[Job, Outcome]]:
    began = time.monotonic()
    # Imported here, as torch takes seconds to load and `report` does without it.
    from .measure import Measurer
    from .timing import Cpu, Gpu

    def start(threads: int) -> Measure:
        return Measurer(Cpu(threads) if threads else Gpu(), args.libs)

    for choice in choices:
        jobs = plan_jobs(choice)
        limits = Limits(args.time_limit - (time.monotonic() - began), args.job_limit, args.crashes)
        for done, result in enumerate(supervise(jobs, partial(start, choice.threads), limits), 1):
            yield result
            if done % 200 == 1 or done == len(jobs):
                print(f"{done} of {len(jobs)} jobs, {time.monotonic() - began:.0f} s", flush=True)


def _run(args: argparse.Namespace) -> int:
    choices = _choices(args)
    results: Results = {}
    args.out.mkdir(parents=True, exist_ok=True)
    # Renamed once it holds a row, so that a run that cannot start leaves the last results whole.
    fresh = args.out / "results.tmp"
    try:
        with fresh.open("w", encoding="utf-8", newline="") as file:
            writer = ResultWriter(file)
            for job, outcome in _measure(choices, args):
                writer.write(job, outcome)
                if not results:
                    fresh.replace(fresh.with_suffix(".csv"))
                results[job] = outcome
    finally:
        fresh.unlink(missing_ok=True)
    (args.out / "summary.txt").write_text(
        report.summary(results, not args.fresh_only) + "\n", encoding="utf-8"
    )
    print(report.summary(results, not args.fresh_only, _LINES_PRINTED), flush=True)
    _draw(results, args)
    return int(any(job.contender in OURS and o.status not in (OK, UNSUPPORTED) for job, o in results.items()))


def _report(args: argparse.Namespace) -> int:
    results = read_results(args.results)
    print(report.summary(results, not args.fresh_only, markdown=args.markdown))
    if args.out:
        args.out.mkdir(parents=True, exist_ok=True)
        _draw(results, args)
    return 0


def _plan(args: argparse.Namespace, names: Collection[str]) -> Plan:
    on_gpu, known = args.device == "gpu", COMPUTE_TYPES[args.device]
    types = args.types or (known[:1] if on_gpu else known)
    if not set(types) <= set(known):
        raise InputError(f"--types with --device {args.device} takes only {', '.join(known)}")
    if on_gpu and (args.threads or args.vectors or args.processor_time or "text" in names):
        raise InputError("--threads, --vectors, --processor-time and the scenario text need --device cpu")
    if args.processor_time and set(args.threads or [1]) != {1}:
        raise InputError("--processor-time needs one thread")
    if args.vectors and "random" in names:
        raise InputError("--vectors cannot hold the programs that random starts; choose other --scenarios")
    return Plan._make(vars(args)[name] for name in Plan._fields)._replace(types=types, threads=1)


def _translate(args: argparse.Namespace) -> int:
    names = args.scenarios or DEFAULT_SCENARIOS[args.device]
    plan = _plan(args, names)
    if plan.vectors:
        vectors.hold_peers(plan.vectors)  # before torch is loaded
        vectors.hold_kbest(plan.vectors, plan.build)

    from .timing import Cpu, Gpu
    from .translations import scenarios
    from .translations.folders import Folders

    with tempfile.TemporaryDirectory() as temporary:
        folders = Folders(args.cache or Path(temporary))
        scenarios.prepare(names, plan, folders)
        for threads in args.threads or [1]:
            machine = Gpu() if args.device == "gpu" else Cpu(threads)
            print(f"{machine.description}, {scenarios.versions()}")
            for name in names:
                print(f"\n## {name}{'' if args.device == 'gpu' else f', threads: {threads}'}\n")
                try:
                    for line in scenarios.run(name, machine, plan._replace(threads=threads), folders):
                        print(line, flush=True)
                except WrongError as error:
                    print(f"kbench: {error}", file=sys.stderr)
                    return 1
            print()
    return 0


def _draw(results: Results, args: argparse.Namespace) -> None:
    from .charts import draw  # matplotlib is slow to load too

    draw(results, not args.fresh_only, args.out)


if __name__ == "__main__":
    sys.exit(main())
