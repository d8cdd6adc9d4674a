"""`run` measures TopK on a GPU, `report` redraws from a CSV, and `operators` times the rest."""

import argparse
import io
import math
import sys
import time
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path

from . import report
from .case_file import BUNDLED_CASES, read_cases
from .cases import Case
from .csv_input import InputError
from .host import default_threads
from .operators import report as operator_report
from .operators import suites as operator_suites
from .results import (
    CONTENDERS,
    FLOOR,
    KBEST,
    OK,
    OURS,
    PEERS,
    UNSUPPORTED,
    Job,
    Results,
    ResultWriter,
    read_results,
)
from .suites import CASES, DATA, HOST, SUITES, SWEEP, plan_jobs, sweep_cases
from .supervisor import Limits, Measure, WorkerError, supervise

_LINES_PRINTED = 15


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a family's name may not be in the locale
    try:
        return int(args.command(args))
    except (InputError, WorkerError, OSError) as error:
        print(f"kbench: {error}", file=sys.stderr)
        return 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="kbench", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="run|report|operators")

    run = commands.add_parser("run", help="check and time; write results.csv, summary.txt and charts")
    run.set_defaults(command=_run)
    add = run.add_argument
    _add_measuring_options(run)
    add(
        "--cases",
        type=Path,
        help="a case file, for every suite (default: cases.csv, and a grid for the sweep)",
    )
    add("--suites", type=_names(SUITES), default=[CASES, DATA, HOST], help=f"of {','.join(SUITES)}, or all")
    add("--family", type=lambda text: text.lower().split(","), help="only these families, as beam,sampling")
    add(
        "--contenders",
        type=_names(CONTENDERS),
        default=[KBEST, FLOOR, *PEERS],
        help=f"whom the cases suite times, of {', '.join(CONTENDERS)}",
    )

    operators = commands.add_parser("operators", help="check and time the other operators beside torch")
    operators.set_defaults(command=_operators)
    _add_measuring_options(operators)
    add = operators.add_argument
    names, sets = operator_suites.BASELINES, operator_suites.SETS
    add("--ops", type=_names(names), help=f"of {','.join(names)} (default: all; on the CPU, beam_step)")
    add("--sets", type=_names(sets), default=list(sets), help=f"of {','.join(sets)} (default: both)")
    add("--cpu", action="store_true", help="time on the CPU")
    add("--threads", type=_positive, nargs="+", default=default_threads(), help="for --cpu: a run for each")

    redraw = commands.add_parser("report", help="print the summary or the docs' tables from results")
    redraw.set_defaults(command=_report)
    redraw.add_argument(
        "results", type=Path, nargs="+", help="results.csv files; later rows replace earlier ones"
    )
    redraw.add_argument(
        "--markdown", action="store_true", help="print tables and the cases where a peer wins"
    )
    redraw.add_argument("--out", type=Path, help="a folder to draw the charts in")

    for command in (run, redraw):
        command.add_argument("--fresh-only", action="store_true", help="ignore the cases' recorded times")
    return parser


def _add_measuring_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "--libs",
        type=Path,
        action="append",
        required=True,
        help="a folder of built libraries; may be repeated",
    )
    add("--out", type=Path, required=True, help="the folder to write to")
    add(
        "--time-limit",
        type=_positive,
        default=math.inf,
        help="seconds after which the remaining jobs are skipped",
    )
    add(
        "--job-limit",
        type=_positive,
        default=30,
        help="seconds after which a job counts as hung (default: 30)",
    )
    add(
        "--crashes", type=_positive, default=3, help="crashes after which a contender is skipped (default: 3)"
    )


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


def _choose_jobs(args: argparse.Namespace) -> list[Job]:
    cases = read_cases(args.cases or BUNDLED_CASES)
    sweep = cases if args.cases else sweep_cases()
    offered = [*(cases if set(args.suites) != {SWEEP} else []), *(sweep if SWEEP in args.suites else [])]
    families = list(dict.fromkeys(case.family for case in offered))
    for name in args.family or ():
        if name not in families:
            raise InputError(f"no family is named '{name}': there are {', '.join(families)}")

    def keep(some: list[Case]) -> list[Case]:
        return [case for case in some if case.family in (args.family or families)]

    return plan_jobs(args.suites, keep(cases), keep(sweep), args.contenders)


def _run(args: argparse.Namespace) -> int:
    began = time.monotonic()
    jobs = _choose_jobs(args)
    _check_libs(args)

    # Imported here, as torch takes seconds to load and `report` does without it.
    from .measure import Measurer
    from .timing import Gpu

    def start() -> Measure:
        return Measurer(Gpu(), args.libs)

    results = _measure(jobs, start, args.out / "results.csv", args, began)
    (args.out / "summary.txt").write_text(
        report.summary(results, not args.fresh_only) + "\n", encoding="utf-8"
    )
    print(report.summary(results, not args.fresh_only, _LINES_PRINTED), flush=True)
    _draw(results, args)
    return int(_has_failed(results))


def _operators(args: argparse.Namespace) -> int:
    began = time.monotonic()
    names = args.ops or ([operator_suites.BEAM_STEP] if args.cpu else operator_suites.BASELINES)
    jobs = operator_suites.plan_jobs(args.sets, names, not args.cpu)
    _check_libs(args)

    from .operators.measure import OperatorMeasurer
    from .timing import Cpu, Gpu, Machine

    def start(machine: Callable[[], Machine]) -> Measure:
        return OperatorMeasurer(machine(), args.libs)

    machines: dict[str, Callable[[], Machine]] = {"operators": Gpu}
    if args.cpu:
        machines = {f"operators-cpu-{threads}": partial(Cpu, threads) for threads in args.threads}
    has_failed = False
    for name, machine in machines.items():
        results = _measure(jobs, partial(start, machine), args.out / f"{name}.csv", args, began)
        tables = operator_report.summary(results, not args.cpu, markdown=True)
        (args.out / f"{name}.md").write_text(tables + "\n", encoding="utf-8")
        print(operator_report.summary(results, not args.cpu), flush=True)
        has_failed |= _has_failed(results)
    return int(has_failed)


def _check_libs(args: argparse.Namespace) -> None:
    for folder in args.libs:
        if not folder.is_dir():
            raise InputError(f"--libs {folder} is not a folder")


def _measure(
    jobs: Sequence[Job], start: Callable[[], Measure], path: Path, args: argparse.Namespace, began: float
) -> Results:
    limits = Limits(args.time_limit - (time.monotonic() - began), args.job_limit, args.crashes)
    results: Results = {}
    args.out.mkdir(parents=True, exist_ok=True)
    # Renamed once it holds a row, so that a run that cannot start leaves the last results whole.
    fresh = path.with_suffix(".tmp")
    try:
        with fresh.open("w", encoding="utf-8", newline="") as file:
            writer = ResultWriter(file)
            for job, outcome in supervise(jobs, start, limits):
                writer.write(job, outcome)
                if not results:
                    fresh.replace(path)
                results[job] = outcome
                if len(results) % 200 == 1 or len(results) == len(jobs):
                    print(f"{len(results)} of {len(jobs)} jobs, {time.monotonic() - began:.0f} s", flush=True)
    finally:
        fresh.unlink(missing_ok=True)
    return results


def _has_failed(results: Results) -> bool:
    return any(job.contender in OURS and o.status not in (OK, UNSUPPORTED) for job, o in results.items())


def _report(args: argparse.Namespace) -> int:
    results = read_results(args.results)
    print((report.markdown if args.markdown else report.summary)(results, not args.fresh_only))
    if args.out:
        args.out.mkdir(parents=True, exist_ok=True)
        _draw(results, args)
    return 0


def _draw(results: Results, args: argparse.Namespace) -> None:
    from .charts import draw  # matplotlib is slow to load too

    draw(results, not args.fresh_only, args.out)


if __name__ == "__main__":
    sys.exit(main())
