"""The manual is complete, and what it quotes of the product is true."""

import builtins
import re
import symtable

import pytest

import feedline as fl
from support.doc_pages import PAGES, ROOT, blocks

DOCS = ROOT / "docs"
README = (ROOT / "README.md").read_text()
GUIDES = re.findall(r"\(docs/(\S+)\)", README.split("**Guides**")[1].split("**Help**")[0])
LAYERS = ["core", "io", "pipes", "reading_service", "python_bindings"]


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"]({page.relative_to(ROOT)})" not in README] == []


def globals_read(scope):
    names = {s.get_name() for s in scope.get_symbols() if s.is_global() and s.is_referenced()}
    return names.union(*map(globals_read, scope.get_children()))


@pytest.mark.parametrize("name", ["tutorial.md", "migrating.md", *GUIDES])
def test_a_guide_starts_with_an_example_that_defines_every_name_it_uses(name):
    first = blocks(DOCS / name)[0]
    if first.language == "cpp":
        assert "int main(" in first.code
        return
    assert first.stands_alone
    module = symtable.symtable(first.code, name, "exec")
    defined = {s.get_name() for s in module.get_symbols() if s.is_assigned() or s.is_imported()}
    assert globals_read(module) - defined - set(dir(builtins)) == set()


def test_the_api_reference_has_every_public_name():
    listed = re.findall(r"(?m)^(?:::: |`)feedline\.(\w+)", (DOCS / "reference/api.md").read_text())
    assert set(fl.__all__) - set(listed) == {"__version__"}


def test_troubleshooting_quotes_messages_that_the_source_has():
    files = [file for layer in LAYERS for file in (ROOT / layer).rglob("*")]
    source = "".join(file.read_text() for file in files if file.suffix in (".cc", ".h", ".py"))
    source = re.sub(r'"\s*\n\s*f?"', "", source)  # Joins a string that goes on in the next line.
    messages = re.findall(r"(?m)^\| `(.+?)` \|", (DOCS / "troubleshooting.md").read_text())
    assert messages
    parts = [part.strip() for message in messages for part in message.split("…")]
    assert [part for part in parts if part not in source] == []
