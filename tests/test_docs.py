"""The manual's examples run, and its links lead somewhere.

A `python` block is a whole program, and a `text` block right after it is its output. A `py` block is an excerpt.
"""

import re
import subprocess
import sys
import textwrap

import pytest

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|py)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)


def blocks(language):
    return [
        pytest.param(match[2], match[3], id=f"{page.name}-{number}")
        for page in PAGES
        for number, match in enumerate(BLOCK.finditer(page.read_text()), 1)
        if match[1] == language
    ]


@pytest.mark.parametrize(("code", "output"), blocks("python"))
def test_a_program_runs(tmp_path, code, output):
    (tmp_path / "example.py").write_text(code)
    result = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert output in (None, result.stdout), result.stdout


def unindented(text):
    return "\n".join(line.strip() for line in textwrap.dedent(text).strip().splitlines())


@pytest.mark.parametrize(("code", "_"), blocks("py"))
def test_an_excerpt_is_from_code_that_runs(code, _):
    files = [path for folder in ("examples", "src", "tests") for path in (ROOT / folder).rglob("*.py")]
    assert any(unindented(code) in unindented(path.read_text()) for path in files)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_reference_covers_every_public_name():
    import waterspout
    from waterspout import bolts, connectors, testing

    reference = (ROOT / "docs" / "api.md").read_text()
    names = [name for package in (waterspout, bolts, connectors, testing) for name in package.__all__]
    for kind in (waterspout.Spout, waterspout.BatchBolt, waterspout.Transactional, waterspout.Context):
        names += [name for name in (*dir(kind), *kind.__annotations__) if not name.startswith("_")]
    assert [name for name in names if not re.search(rf"`(\w+\.)?{name}\b", reference)] == []
