"""Collects the notices of the outside code in the wheel from what is installed, and checks a wheel for them.

The files in the folder that KBEST_NOTICES names are added, and replace those of the same name. That serves a
system without Debian's packages.
"""

import argparse
import importlib.metadata
import os
import re
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

# A shared library's notice has the name that its file starts with.
DEBIAN_PACKAGES = {
    "libfmt": "libfmt-dev",
    "libgomp": "libgomp1",
    "libhwy": "libhwy-dev",
    "libspdlog": "libspdlog-dev",
}
# Those of the parts that a build may leave out, by the flag that says that it has the part.
OPTIONAL_PACKAGES = {
    "cli11": {"cli11": "libcli11-dev"},
    "translate": {
        "libicu": "libicu-dev",
        "libsentencepiece": "libsentencepiece-dev",
        "nlohmann_json": "nlohmann-json3-dev",
    },
}
# For the code that is compiled into the extension module: its notice, and bytes that show that it is there.
COMPILED_IN = {
    "cccl": b"N3cub",
    "cli11": b"N3CLI",
    "cuda": b"cudaErrorInvalidValue",
    "nanobind": b"nanobind",
    "nlohmann_json": b"[json.exception.",
    "nvtx": b"NVTX_INJECTION",
    "robin_map": b"nanobind",
}
# Where NVIDIA's installer, an archive and pip's packages have the toolkit's licence, from its root.
CUDA_LICENCES = (
    "EULA.txt",
    "LICENSE",
    "dist-info/nvidia_cuda_runtime*/**/License.txt",
    "../../nvidia_cuda_runtime*.dist-info/**/License.txt",
)
COMMON = "common-licenses"
OPENING_COMMENTS = re.compile(r"(?:\s*(?://[^\n]*|/\*.*?\*/))*", re.DOTALL)
COMMENT = re.compile(r"(?://[^\n]*\n?)+|/\*.*?\*/", re.DOTALL)


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="surrogateescape")


def first_of(paths: Iterable[Path]) -> str:
    return next((read(path) for path in paths if path.is_file()), "")


def from_headers(folders: Iterable[Path]) -> str:
    """Each different notice that opens a file under these folders. Some libraries install no other."""
    notices: dict[str, None] = {}
    for path in sorted(path for folder in folders for path in folder.rglob("*") if path.is_file()):
        opening = OPENING_COMMENTS.match(read(path))
        comments = COMMENT.findall(opening[0] if opening else "")
        notices |= {one.strip(): None for one in comments if re.search("copyright|licen[cs]e", one, re.I)}
    return "".join(f"{notice}\n\n" for notice in notices)


def from_nanobind(pattern: str) -> list[Path]:
    files = importlib.metadata.files("nanobind") or []
    return [Path(file.locate()) for file in files if file.match(pattern)]


def cited_licences(notice: str) -> set[str]:
    """The texts that a notice names but does not hold."""
    names = set(re.findall(rf"/usr/share/{COMMON}/([\w.+-]*\w)", notice))
    return names | {"Apache-2.0"} if re.search(r"Apache-2\.0|Apache License", notice) else names


def sources(share: Path, parts: list[str], cuda: list[Path]) -> dict[str, Callable[[], str]]:
    """A function for each notice, which returns its text, or nothing if it is not installed."""
    packages = dict(DEBIAN_PACKAGES)
    for part in parts:
        packages |= OPTIONAL_PACKAGES[part]
    found: dict[str, Callable[[], str]] = {
        name: partial(first_of, [share / "doc" / package / "copyright"]) for name, package in packages.items()
    }
    found["nanobind"] = lambda: first_of(from_nanobind("*.dist-info/licenses/LICENSE"))
    found["robin_map"] = lambda: from_headers({path.parent for path in from_nanobind("tsl/robin_map.h")})
    if cuda:
        root, *includes = cuda
        licences = [path for pattern in CUDA_LICENCES for path in sorted(root.glob(pattern))]
        licences += sorted(share.glob("doc/*cudart*/copyright"))
        found["cuda"] = partial(first_of, licences)
        # CUDA 13 has moved CUB, Thrust and libcu++ into a folder of their own.
        parents = [parent for folder in includes for parent in (folder, folder / "cccl")]
        parents = [parent for parent in parents if (parent / "cub").is_dir()][:1]
        cccl = [parent / name for parent in parents for name in ("cub", "thrust", "cuda", "nv")]
        found["cccl"] = partial(from_headers, cccl)
        found["nvtx"] = partial(from_headers, [folder / "nvtx3" for folder in includes])
    return found


def collect(folder: Path, share: Path, parts: list[str], cuda: list[Path]) -> list[str]:
    """Writes the notices into the folder, and returns the names of those that it could not find."""
    own = Path(os.environ["KBEST_NOTICES"]) if os.environ.get("KBEST_NOTICES") else None
    texts = (
        {str(path.relative_to(own)): read(path) for path in own.rglob("*") if path.is_file()} if own else {}
    )
    for name, source in sources(share, parts, cuda).items():
        texts[name] = texts.get(name) or source()
    for licence in set().union(*map(cited_licences, texts.values())):
        name = f"{COMMON}/{licence}"
        texts[name] = texts.get(name) or first_of([share / name])
    (folder / COMMON).mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        if text:
            (folder / name).write_text(text, encoding="utf-8", errors="surrogateescape")
    return [name for name, text in texts.items() if not text]


def check(contents: Path) -> list[str]:
    """The notices that an unpacked or installed wheel lacks, going by the code that is really in it."""
    libraries, (module,) = contents / "kbest.libs", contents.glob("kbest/_native.*.so")
    code = module.read_bytes()
    needed = {name for name, mark in COMPILED_IN.items() if mark in code}
    # ICU's three libraries share one notice.
    needed |= {re.split("[-_.]|(?<=^libicu)", library.name)[0] for library in libraries.glob("*.so*")}
    folder = libraries / "notices"
    for notice in filter(Path.is_file, folder.glob("*")):
        needed |= {f"{COMMON}/{licence}" for licence in cited_licences(read(notice))}
    return [name for name in needed if not first_of([folder / name])]


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    collecting = commands.add_parser("collect", help="write the notices into a folder")
    collecting.add_argument("folder", type=Path)
    collecting.add_argument("--share", type=Path, default=Path("/usr/share"), help="where Debian's texts are")
    collecting.add_argument("--cli11", action="store_true", help="the wheel has the kbest command")
    collecting.add_argument("--translate", action="store_true", help="the wheel has Translator")
    collecting.add_argument(
        "--cuda", type=Path, nargs="+", default=[], help="the toolkit's root, and then its include folders"
    )
    commands.add_parser("check", help="check the folder that holds kbest/").add_argument("folder", type=Path)
    given = parser.parse_args()
    if given.command == "check":
        missing = check(given.folder)
    else:
        parts = [part for part in OPTIONAL_PACKAGES if getattr(given, part)]
        missing = collect(given.folder, given.share, parts, given.cuda)
    if not missing:
        return None
    return (
        f"kbest: these notices are missing from the wheel: {', '.join(sorted(missing))}. Install the "
        "packages that have them, or build with KBEST_NOTICES set to a folder with files of these names"
    )


if __name__ == "__main__":
    sys.exit(main())
