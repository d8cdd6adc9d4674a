"""Every link between the project's pages leads somewhere, and so does every page that the code cites."""

import os
import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote

import pytest

ROOT = Path(__file__).resolve().parents[2]

FENCED_CODE = re.compile(r"^ *(```+|~~~+).*?^ *\1 *$", re.MULTILINE | re.DOTALL)
INLINE_CODE = re.compile(r"(`+).+?\1", re.DOTALL)
HEADING = re.compile(r"^#{1,6} +(.+?) *$", re.MULTILINE)
# A link or an image, the definition of a reference, and an attribute of HTML.
LINK = re.compile(r"""\]\(\s*<?([^\s)>]*)|^ *\[[^]]+\]: +<?([^\s>]+)|(?:href|src)="([^"]*)""", re.MULTILINE)
EXTERNAL = re.compile(r"https?://|mailto:")
# The path of a page from the project's root, in a comment or a message.
FOLDERS = "|".join(re.escape(path.name) for path in ROOT.iterdir() if path.is_dir())
CITATION = re.compile(rf"\b(?:{FOLDERS})/[\w/-]+\.md\b(?:#[\w-]+)?")


def is_generated(folder):
    """Whether a build, an environment or a tool made the folder. An unpacked release has no git to ask."""
    if folder.name.startswith("."):
        return folder.name != ".ci"
    is_build = (folder / "CMakeCache.txt").exists() or (folder.parent == ROOT and folder.match("build*"))
    return is_build or folder.name == "__pycache__" or (folder / "pyvenv.cfg").exists()


def project_files():
    for folder, subfolders, names in os.walk(ROOT):
        subfolders[:] = [name for name in subfolders if not is_generated(Path(folder, name))]
        yield from (Path(folder, name) for name in names)


FILES = sorted(project_files())
PAGES = [path for path in FILES if path.suffix == ".md"]


def prose_of(page):
    return FENCED_CODE.sub("", page.read_text(encoding="utf-8"))


def links_of(page):
    links = ("".join(groups) for groups in LINK.findall(INLINE_CODE.sub("code", prose_of(page))))
    return [link for link in links if not EXTERNAL.match(link)]


def anchors_of(page):
    """As GitHub makes them: in lower case, without punctuation, and numbered where a heading repeats."""
    seen = Counter()
    for heading in HEADING.findall(prose_of(page)):
        anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def resolves(link, folder, page=None):
    """A path starts from `folder`, and an anchor alone belongs to `page`."""
    path, _, anchor = unquote(link).partition("#")
    target = folder / path if path else page
    if not link or not target.exists():
        return False
    return not anchor or (target.suffix == ".md" and anchor in anchors_of(target))


def broken_links(page):
    return [link for link in links_of(page) if not resolves(link, page.parent, page)]


def test_the_walk_finds_the_pages_beside_the_code_too():
    assert {ROOT / "README.md", ROOT / "docs/topk.md", ROOT / "test/safety/README.md"} <= set(PAGES)
    assert ROOT / ".ci/run" in FILES


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    assert broken_links(page) == []


def test_the_readme_links_to_every_page_of_the_manual():
    linked = {ROOT / link.partition("#")[0] for link in links_of(ROOT / "README.md")}
    assert set(ROOT.glob("docs/*.md")) - linked == set()


def test_pages_that_the_code_cites_exist():
    citations = {
        (str(path.relative_to(ROOT)), citation)
        for path in FILES
        if path.suffix != ".md"
        for citation in CITATION.findall(path.read_text(encoding="utf-8", errors="replace"))
    }
    assert ("pyproject.toml", "docs/python.md") in citations
    assert sorted(pair for pair in citations if not resolves(pair[1], ROOT)) == []


def test_broken_links_are_found(tmp_path):
    (tmp_path / "other.md").write_text("# A `b`, c's\n## Twice\n## Twice\n```sh\n# comment\n```\n")
    good = ["other.md", "other.md#a-b-cs", "other.md#twice-1", "#top", "https://example.com/a"]
    bad = ["gone.md", "other.md#comment", "other.md#twice-2", "#twice", ""]
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n`f[i](x)`\n```\ng[i](y)\n```\n"
        + "".join(f"[`a` b\nc]({link})\n" for link in good + bad)
        + '![image](gone.png)\n[name]: gone.txt\n<img src="gone.svg">\n'
    )
    assert broken_links(page) == [*bad, "gone.png", "gone.txt", "gone.svg"]
