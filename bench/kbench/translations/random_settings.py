"""Times settings that were drawn at random, beside CTranslate2."""

import contextlib
import os
import statistics
from collections.abc import Iterator, Sequence

import tokenizers

from . import TITLES, Plan, ways_in
from .clock import check_lengths
from .contenders import open_ctranslate2, open_translator, torch_cublas
from .folders import Folders
from .models import CONFIGS, vocabulary
from .settings import Setting, draw, make_call
from .tables import header, ratio, row

# The most rows in all the steps of a call, which keeps a run on the CPU within minutes.
_MOST_ROWS = {"cuda": 100_000, "cpu": 1_000}
_SECONDS_FOR_ROUNDS = 0.4

Times = tuple[float | None, float | None]  # kbest's and the peer's


def _least(title: str, timer: ways_in.Timer, setting: Setting, plan: Plan) -> float:
    """There are always two calls, since the first may have had to plan its work or to open a library."""
    times: list[float] = []
    while len(times) < 2 or (len(times) <= plan.rounds and sum(times[1:]) < _SECONDS_FOR_ROUNDS):
        run = timer(plan)
        check_lengths(f"{setting}: {title}", run.lengths, [setting.tokens] * setting.sentences)
        times.append(run.seconds)
    return 1e3 * min(times)


def _time_model(
    settings: Sequence[Setting], device: str, kind: str, plan: Plan, folders: Folders
) -> Iterator[tuple[Setting, Times]]:
    """The settings of one model. All contenders load it side by side, before any of them is timed."""
    name = settings[0].model
    config, folder = CONFIGS[name](), folders.model(name)
    pieces, loading = vocabulary(config), (folder, device, kind, plan.threads)
    calls = {setting: make_call(setting, config) for setting in settings}
    ways = {setting.way for setting in settings}
    own = calls if "translator" in plan.contenders else {}

    with contextlib.ExitStack() as stack:
        programs: list[ways_in.Program] = []

        def keep(program: ways_in.Program) -> ways_in.Program:
            programs.append(stack.enter_context(contextlib.closing(program)))
            return program

        ours = {}
        driver = keep(ways_in.start_driver(plan.build, *loading)) if own and "C++" in ways else None
        forces_end = getattr(config, "forced_eos_token_id", None) is not None
        for setting, call in own.items():
            if setting.way == "command":
                command = keep(ways_in.start_command(call, *loading))
                ours[setting] = ways_in.in_command(command, call, pieces, forces_end)
            elif setting.way == "C++" and driver:
                ours[setting] = ways_in.in_cpp(driver, call)
        if own and "Python" in ways:
            translator = open_translator(*loading)
            ours |= {
                one: ways_in.in_python(translator, call) for one, call in own.items() if one.way == "Python"
            }

        theirs = {}
        if plan.has_peer and (peer := open_ctranslate2(folders.converted(name), *loading[1:])):
            tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
            theirs = {
                setting: ways_in.in_peer_on_text(peer, call, pieces, tokenizer)
                if setting.way == "command"
                else ways_in.in_peer(peer, call, pieces)
                for setting, call in calls.items()
            }
        for program in programs:
            program.ask([""])  # which it answers once it has loaded

        for setting in settings:
            own_time, peer_time = (
                _least(TITLES[who], timers[setting], setting, plan) if timers else None
                for who, timers in (("translator", ours), ("ctranslate2", theirs))
            )
            yield setting, (own_time, peer_time)


def run(device: str, plan: Plan, folders: Folders) -> Iterator[str]:
    if device == "cuda" and (cublas := torch_cublas()):
        os.environ.setdefault("KBEST_CUBLAS", cublas)  # for the programs, which do not load torch
    settings = [setting.within(_MOST_ROWS[device]) for setting in draw(plan.settings, plan.seed)]
    for kind in plan.types:
        names = ("Model", "Way in", "Task", "Beams", "Tokens", "Sentences", "Type")
        yield header(*names, "kbest, ms", "CTranslate2, ms", "Gain")
        gains = []
        for model in sorted({setting.model for setting in settings}):
            some = [setting for setting in settings if setting.model == model]
            for setting, (ours, theirs) in _time_model(some, device, kind, plan, folders):
                yield row(*setting, kind, ours, theirs, ratio(theirs, ours))
                if ours and theirs:
                    gains.append(theirs / ours)
        if gains:
            mean = statistics.geometric_mean(gains)
            yield f"\nSeed {plan.seed}: the worst gain is {min(gains):.2f}, the geometric mean {mean:.2f}."
        yield ""
