"""Draws the results. Needs no GPU."""

from collections.abc import Callable
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from .comparison import Comparison, by_case, compare
from .results import Results
from .suites import CASES, SWEEP

_SERIES: tuple[tuple[str, str, str, Callable[[Comparison], float | None]], ...] = (
    ("torch.topk", "x", "#888888", lambda c: c.torch_us),
    ("best peer", "s", "#e69f00", lambda c: c.peer.us if c.peer else None),
    ("kbest", "o", "#0072b2", lambda c: c.us),
)


def draw(results: Results, use_recorded: bool, folder: Path) -> None:
    """Writes cases.png and sweep.png, each if TopK's suite has times on a GPU."""
    machine = next((outcome.machine for outcome in results.values() if outcome.machine), "")
    for suite, chart in ((CASES, _cases_chart), (SWEEP, _sweep_chart)):
        if timed := [
            c for c in compare(results, suite, use_recorded) if c.over_baseline and not c.job.threads
        ]:
            figure = chart(timed)
            figure.suptitle(f"Time over the floor of one read, lower is better ({machine})")
            figure.savefig(folder / f"{suite}.png", dpi=100)


def _label_ratios(axis: Axis) -> None:
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(FormatStrFormatter("%g"))
    axis.set_minor_formatter(NullFormatter())


def _cases_chart(comparisons: list[Comparison]) -> Figure:
    cases = by_case(comparisons)
    figure = Figure(figsize=(12, 1.8 + 0.24 * len(cases)), layout="constrained")
    for axes, is_sorted in zip(figure.subplots(1, 2, sharex=True, sharey=True), (True, False), strict=True):
        rows = [(y, orders[is_sorted]) for y, orders in enumerate(cases.values()) if is_sorted in orders]
        for label, marker, colour, time in _SERIES:
            if points := [(us / c.baseline.us, y) for y, c in rows if (us := time(c)) and c.baseline]:
                xs, ys = zip(*points, strict=True)
                axes.plot(xs, ys, marker, color=colour, label=label)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(title="sorted" if is_sorted else "unsorted", xscale="log", xlabel="time / floor")
        axes.set_yticks(range(len(cases)), [f"{case.family} {case}" for case in cases], fontsize=8)
        axes.set_ylim(len(cases) - 0.5, -0.5)
        _label_ratios(axes.xaxis)
        axes.grid(alpha=0.3, which="both")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(_SERIES))
    return figure


def _sweep_chart(comparisons: list[Comparison]) -> Figure:
    views: dict[str, Callable[[Comparison], int]] = {
        "input bytes": lambda c: c.job.case.input_bytes,
        "n": lambda c: c.job.case.n,
        "rows": lambda c: c.job.case.outer * c.job.case.inner,
    }
    figure = Figure(figsize=(15, 5), layout="constrained")
    colours = LogNorm(1, max(2, *(c.job.case.k for c in comparisons)))
    panels: list[Axes] = list(figure.subplots(1, len(views), sharey=True))
    for axes, (label, position) in zip(panels, views.items(), strict=True):
        for marker, name, strided in (("o", "last axis", False), ("^", "strided axis", True)):
            chosen = [c for c in comparisons if (c.job.case.inner > 1) == strided]
            xs, ys = [position(c) for c in chosen], [c.over_baseline or 0 for c in chosen]
            ks = [c.job.case.k for c in chosen]
            dots = axes.scatter(xs, ys, s=22, c=ks, marker=marker, norm=colours, alpha=0.8, label=name)
        axes.axhline(1, color="black", linewidth=0.8)
        axes.set(xscale="log", yscale="log", xlabel=label)
        _label_ratios(axes.yaxis)
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("time / floor")
    panels[0].legend()
    figure.colorbar(dots, ax=panels, label="k")
    return figure
