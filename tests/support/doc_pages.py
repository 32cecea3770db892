"""Reads the code blocks of the README and the manual, and runs a page's Python.

A comment on the line above a block changes how it is tested:

    <!-- from examples/x.py -->   its lines are in that file, in order, which another test runs
    <!-- not run: REASON -->      only its syntax is checked

tests/docs/given/every_page.py makes the data files that pages take for granted. given/<page>.py
makes the further files and names of one page. That file may set REPLACE, a dict of text to swap in
the blocks, and define after(), to check their results.
given/<page>.h declares what C++ blocks need.
"""

import atexit
import os
import re
import runpy
import sys
import textwrap
import types
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
GIVEN = ROOT / "tests" / "docs" / "given"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

FENCED = re.compile(
    r"^(?: *<!-- (?:from (?P<file>\S+)|not run: (?P<reason>.+)) -->\n)?"
    r" *```(?P<language>\S*)\n(?P<code>[\s\S]*?\n) *```$",
    re.MULTILINE,
)


@dataclass
class Block:
    page: Path
    line: int
    language: str
    code: str
    quoted_file: str | None
    reason_not_run: str | None

    def __str__(self):
        return f"{self.page.name}:{self.line}"

    @property
    def stands_alone(self):
        return not (self.quoted_file or self.reason_not_run)

    def compiled(self, code=None):
        """With the page's line numbers, for tracebacks."""
        return compile("\n" * (self.line - 1) + (code or self.code), self.page, "exec")


def blocks(page, language=None):
    text = page.read_text()
    return [
        Block(
            page,
            text.count("\n", 0, match.start("code")) + 1,
            match["language"],
            textwrap.dedent(match["code"]),
            match["file"],
            match["reason"],
        )
        for match in FENCED.finditer(text)
        if language in (None, match["language"])
    ]


def name_of(page):
    return f"reference-{page.stem}" if page.parent.name == "reference" else page.stem.lower()


def given(page, suffix):
    return GIVEN / f"{name_of(page)}{suffix}"


def run_page(page, folder):
    """Takes over this process: the page becomes its main module, as a user's script is.

    What it prints goes to `.output` in the folder.
    """
    os.chdir(folder)
    output = os.open(".output", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for stream in (1, 2):
        os.dup2(output, stream)
    sys.path.insert(0, str(folder))
    sys.argv[:] = [page.name]
    os.environ.update(XDG_CACHE_HOME=str(folder / ".cache"), HF_HUB_OFFLINE="1")
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    names = vars(main)
    runpy.run_path(str(GIVEN / "every_page.py"))
    if (file := given(page, ".py")).exists():
        names["__file__"] = str(file)
        exec(compile(file.read_text(), file, "exec"), names)

    runnable = [block for block in blocks(page, "python") if block.stands_alone]
    swaps = names.get("REPLACE", {})
    for old in swaps:
        assert any(old in block.code for block in runnable), f"no block has {old!r} to replace"
    for block in runnable:
        code = block.code
        for old, new in swaps.items():
            code = code.replace(old, new)
        _refuse_other_hosts(block, code)
        exec(block.compiled(code), names)
    names.get("after", lambda: None)()
    atexit._run_exitfuncs()  # multiprocessing would end the process without them.


def _refuse_other_hosts(block, code):
    endpoints = {"s3": "AWS_ENDPOINT_URL_S3", "gs": "STORAGE_EMULATOR_HOST", "hf": "HF_ENDPOINT"}
    for scheme, host in re.findall(r"\b(https?|s3|gs|hf)://([\w.-]+)", code):
        if scheme in endpoints:
            host = os.environ.get(endpoints[scheme], "").partition("://")[2].partition(":")[0]
        assert host == "127.0.0.1", f"{block} has a URL that is not pointed at a local server"
