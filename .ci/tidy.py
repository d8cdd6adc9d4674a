"""Runs clang-tidy on C++ files, several to a translation unit.

Most of its time goes to the standard and GoogleTest headers, so files with the same flags are joined and
those headers are read once. Joining only saves time: a file that gets any message is checked again by itself,
and that result counts.
"""

import argparse
import bisect
import json
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MOST_FILES_JOINED = 16
PLACE = re.compile(r"^(\S+?):(\d+):\d+: (?:fatal error|error|warning|note):", re.MULTILINE)


@dataclass(frozen=True)
class Batch:
    flags: tuple[str, ...]
    files: list[Path]


def read_flags(builds: list[Path]) -> dict[Path, tuple[str, ...]]:
    """Each file's flags in the first build that compiles it."""
    flags: dict[Path, tuple[str, ...]] = {}
    for build in builds:
        for entry in json.loads((build / "compile_commands.json").read_text()):
            command = shlex.split(entry["command"])
            source = Path(entry["file"])
            is_unity = source.name.startswith("unity_")
            for file in re.findall(r'#include "(.*)"', source.read_text()) if is_unity else [source]:
                flags.setdefault(Path(file).resolve(), tuple(command[1 : command.index("-o")]))
    return flags


def make_batches(files: list[Path], flags: dict[Path, tuple[str, ...]]) -> list[Batch]:
    """Deals neighbours to different batches, since they are the likeliest to use the same local names."""
    groups: dict[tuple[tuple[str, ...], Path | None], list[Path]] = defaultdict(list)
    for file in sorted(files):
        includes_itself = "HWY_TARGET_INCLUDE" in file.read_text()
        groups[flags[file], file if includes_itself else None].append(file)
    batches = []
    for (group_flags, _), members in groups.items():
        count = -(-len(members) // MOST_FILES_JOINED)
        batches += [Batch(group_flags, members[first::count]) for first in range(count)]
    return sorted(batches, key=lambda batch: -len(batch.files))


def join(files: list[Path]) -> tuple[list[str], list[int]]:
    """The files' lines, and where each starts. Unlike #include, this suits checks of the main file only."""
    lines: list[str] = []
    starts = []
    for file in files:
        earlier_includes = {line for line in lines if line.startswith("#include")}
        starts.append(len(lines) + 1)
        for line in file.read_text().splitlines():
            quoted = re.match(r'#include "(.*)"', line)
            neighbour = file.parent / quoted[1] if quoted else None
            placed = f'#include "{neighbour}"' if neighbour and neighbour.exists() else line
            lines.append("" if placed in earlier_includes else placed)
    return lines, starts


def run_tidy(program: str, file: Path, flags: tuple[str, ...]) -> subprocess.CompletedProcess[str]:
    command = [program, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(file), "--", *flags]
    extra = ["-w", "-fno-caret-diagnostics", "-ferror-limit=0"]
    return subprocess.run(
        command + extra, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )


def find_suspects(program: str, batch: Batch) -> list[Path]:
    """The files that the joined run does not clear."""
    if len(batch.files) == 1:
        return batch.files
    lines, starts = join(batch.files)
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as joined:
        print(*lines, sep="\n", file=joined, flush=True)
        result = run_tidy(program, Path(joined.name), batch.flags)
    if result.returncode == 0:
        return []
    # A message's notes follow it, and one of them may be the only mention of a file.
    suspects: set[Path] = set()
    for message in re.split(r"\n(?=\S+ (?:fatal error|error|warning):)", result.stdout):
        places = [int(line) for name, line in PLACE.findall(message) if name == joined.name]
        if PLACE.search(message) and (not places or "fatal error:" in message):
            return batch.files
        suspects.update(batch.files[bisect.bisect(starts, line) - 1] for line in places[:1])
    return sorted(suspects) or batch.files


def check(program: str, batch: Batch) -> bool:
    suspects = find_suspects(program, batch)
    results = [run_tidy(program, file, batch.flags) for file in suspects]
    print("".join(result.stdout for result in results if result.returncode != 0), end="", flush=True)
    return all(result.returncode == 0 for result in results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="clang-tidy")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument(
        "--build", type=Path, action="append", required=True, help="has compile_commands.json"
    )
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()

    flags = read_flags(arguments.build)
    files = {file.resolve() for file in arguments.files}
    for file in sorted(files - flags.keys()):
        print(f"clang-tidy skips {file.relative_to(ROOT)}, which no build compiles", file=sys.stderr)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        batches = make_batches(list(files & flags.keys()), flags)
        passed = list(pool.map(lambda batch: check(arguments.program, batch), batches))
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
