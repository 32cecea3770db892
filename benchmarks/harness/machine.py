"""Names the machine that runs the benchmarks."""

import platform
from pathlib import Path

from harness import CORES


def machine() -> str:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    facts = {key.strip(): value.strip() for key, _, value in lines}
    flags = facts.get("flags", "").split()
    processor = facts.get("model name", platform.machine())
    if "cpu family" in facts:  # A virtual machine's name for it may not tell the generation.
        vectors = "with" if "avx512f" in flags else "without"
        processor += f" (family {facts['cpu family']}, model {facts['model']}, {vectors} AVX-512)"
    cores = f"{CORES} {'virtual ' * ('hypervisor' in flags)}core{'s' * (CORES > 1)}"
    return f"{cores} of {processor}, under {platform.freedesktop_os_release()['PRETTY_NAME']}"
