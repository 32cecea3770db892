"""The code in the README and the manual works. support/doc_pages.py has the conventions."""

import multiprocessing
import os
import re
import subprocess

import pytest

from support.doc_pages import FENCED, PAGES, ROOT, blocks, given, name_of, run_page

BLOCKS = [block for page in PAGES for block in blocks(page)]
LANGUAGES = {"", "cmake", "console", "cpp", "json", "mermaid", "python", "sh", "text", "toml"}


def pages_with(language):
    found = [page for page in PAGES if any(b.stands_alone for b in blocks(page, language))]
    return [pytest.param(page, id=name_of(page)) for page in found]


def exit_status_of(page, folder):
    """Each page has a process of its own, forked from one that has imported torch."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "torch._dynamo"])
    process = context.Process(target=run_page, args=(page, folder))
    process.start()
    try:
        process.join()
    finally:
        process.kill()
    return process.exitcode


@pytest.mark.parametrize("page", pages_with("python"))
def test_a_pages_python_runs(page, tmp_path):
    assert exit_status_of(page, tmp_path) == 0, (tmp_path / ".output").read_text()


def test_a_block_that_raises_fails_its_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nn = 0\n```\n\n```python\n1 / n\n```\n")
    assert exit_status_of(page, tmp_path) == 1
    assert re.search(r"(?s)page\.md\", line 6.*ZeroDivision", (tmp_path / ".output").read_text())


def test_the_cpp_compiles():
    """As one unit, since reading the headers takes most of the time."""
    includes, bodies = ["#include <feedline/feedline.h>", "namespace fl = feedline;"], []
    for number, block in enumerate(b for b in BLOCKS if b.language == "cpp" and b.stands_alone):
        header = given(block.page, ".h")
        declarations = header.read_text() if header.exists() else ""
        code = f'{declarations}\nvoid run() {{\n#line {block.line} "{block.page}"\n{block.code}}}'
        includes += re.findall(r"(?m)^#include.*", code)
        code = re.sub(r"(?m)^#(include|pragma once).*", "", code)
        bodies.append(f"namespace block{number} {{\n{code}\n}}")
    assert bodies
    folders = [f"-I{folder}" for folder in [ROOT / "include", *ROOT.glob("*/include")]]
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-fsyntax-only", *folders, "-xc++", "-"]
    result = subprocess.run(
        command, input="\n".join(includes + bodies), capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("block", [b for b in BLOCKS if b.quoted_file], ids=str)
def test_a_quoted_block_is_in_its_file(block):
    lines = map(str.strip, (ROOT / block.quoted_file).read_text().splitlines())
    for line in map(str.strip, block.code.splitlines()):
        assert line in ("", "...", "// ...") or line in lines


def test_every_block_is_of_a_known_language_and_its_python_parses():
    for block in BLOCKS:
        assert block.language in LANGUAGES, str(block)
        if block.language == "python" and not block.quoted_file:
            block.compiled()
    for page in PAGES:
        assert "```" not in FENCED.sub("", page.read_text()), f"{page.name} has a stray fence"


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", FENCED.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        prose = re.sub(r"`[^`\n]*`", "", FENCED.sub("", page.read_text()))
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
