import sys
from pathlib import Path

from support.doc_pages import ROOT, blocks


def after():
    """The page prints what it says that it prints."""
    sys.stdout.flush()
    printed = Path(".output").read_text()
    shown = blocks(ROOT / "docs" / "tutorial.md", "text")
    assert shown
    for block in shown:
        assert block.code in printed, str(block)
