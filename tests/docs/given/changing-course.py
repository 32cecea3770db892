"""Shards for three sources."""

import json
from pathlib import Path

import zstandard

REPLACE = {".shuffle()": ".shuffle(buffer_size=50)"}

LINES = "".join(json.dumps({"text": f"Document {n} goes on. " * 30}) + "\n" for n in range(50))
for source in map(Path, ["web", "code", "math"]):
    source.mkdir()
    for shard in range(4):
        (source / f"{shard}.jsonl.zst").write_bytes(zstandard.compress(LINES.encode()))
