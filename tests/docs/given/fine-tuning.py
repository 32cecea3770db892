"""The example's chats and model, of which a few chats are enough."""

import runpy
from pathlib import Path

from support.doc_pages import ROOT

REPLACE = {'fl.JsonLines("chats")': 'fl.JsonLines("chats").header(12)', "4096": "128"}

runpy.run_path(str(ROOT / "examples/fine_tuning/make_chats.py"))["main"]([str(Path.cwd())])


def after():
    batch = globals()["batch"]
    assert batch["input_ids"].shape == batch["labels"].shape == batch["attention_mask"].shape
    assert 0 < (batch["labels"] != -100).sum() < batch["attention_mask"].sum()
