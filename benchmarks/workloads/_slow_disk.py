"""Makes a contender's data slow to reach, with a preloaded library."""

import hashlib
import subprocess
from dataclasses import replace
from pathlib import Path

from harness import Contender, cached

SOURCE = Path(__file__).parents[2] / "tests/programs/slow_disk.cc"
#: The first is the one at which the chart compares with the peer.
DELAYS = (5, 20, 0)


def _library() -> Path:
    def build(folder: Path) -> None:
        options = ["-std=c++20", "-O2", "-shared", "-fPIC"]
        subprocess.run(["c++", *options, SOURCE, "-o", folder / "slow.so", "-ldl"], check=True)

    return cached(f"slow-disk-{hashlib.sha1(SOURCE.read_bytes()).hexdigest()}", build) / "slow.so"


def slowed(contender: Contender, milliseconds: int, calls: str = "open") -> Contender:
    """`contender`, with that much added to each of those calls on its data."""

    def variables(data: Path) -> dict[str, str]:
        return {
            "LD_PRELOAD": str(_library()),
            "SLOW_DISK": str(data),
            "SLOW_DISK_CALLS": calls if milliseconds else "",
            "SLOW_DISK_MS": str(milliseconds),
        }

    name = f"{contender.name}, {milliseconds} ms for {calls}"
    return replace(contender, name=name, variables=variables)
