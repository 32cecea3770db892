"""Writes a small corpus, and a tokenizer trained on it, without downloading anything.

The text is Python's own library: its functions are the source "code", their docstrings the source
"prose", and its comments the source "comments". Each source is a folder of jsonl.zst shards.
"""

import argparse
import ast
import json
import random
import re
import sysconfig
from pathlib import Path

import zstandard
from tokenizers import ByteLevelBPETokenizer

SHARDS = 12


def read_library(modules: int) -> dict[str, list[str]]:
    texts: dict[str, list[str]] = {"prose": [], "code": [], "comments": []}
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py"))[:modules]:
        source = path.read_text(encoding="utf-8")
        texts["comments"] += re.findall(r"(?m)(?:^ *#.*\n)+", source)
        lines = source.split("\n")
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.FunctionDef):
                texts["code"].append("\n".join(lines[node.lineno - 1 : node.end_lineno]))
                texts["prose"].append(ast.get_docstring(node) or "")
    return texts


def garbage() -> str:
    """What a crawler makes of a binary file."""
    return random.Random(0).randbytes(200).decode("latin-1")


def write_shards(folder: Path, texts: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for shard in range(SHARDS):
        lines = "".join(json.dumps({"text": text}) + "\n" for text in texts[shard::SHARDS])
        (folder / f"{shard:03}.jsonl.zst").write_bytes(zstandard.compress(lines.encode()))


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--modules", type=int, default=100, help="how many to take text from")
    parser.add_argument("--plant", action="store_true", help="make record 5 of prose/003 garbage")
    options = parser.parse_args(argv)

    texts = read_library(options.modules)
    if options.plant:
        texts["prose"][5 * SHARDS + 3] = garbage()
    for name, documents in texts.items():
        write_shards(options.folder / name, documents)
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(
        texts["prose"] + texts["code"], 1024, special_tokens=["<|endoftext|>"], show_progress=False
    )
    tokenizer.save(str(options.folder / "tokenizer.json"))
    print(f"Wrote {sum(map(len, texts.values())):,} documents and a tokenizer to {options.folder}")


if __name__ == "__main__":
    main()
