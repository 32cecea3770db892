"""Names the machine that runs the benchmarks."""

import ctypes
import os
import platform
from pathlib import Path

from harness import CORES

#: In the environment of a run that leaves AVX-512 unused.
WITHOUT_AVX512 = "FEEDLINE_BENCHMARK_WITHOUT_AVX512"


def choose_vectors() -> None:
    """Tells Highway, which picks the kernels of any build of Feedline, what it must not use."""
    if WITHOUT_AVX512 in os.environ and platform.machine() == "x86_64":
        above_avx2 = ctypes.c_int64((1 << 9) - 1)
        ctypes.CDLL("libhwy.so.1")["_ZN3hwy14DisableTargetsEl"](above_avx2)


def machine() -> str:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    facts = {key.strip(): value.strip() for key, _, value in lines}
    flags = facts.get("flags", "").split()
    processor = facts.get("model name", platform.machine())
    if "cpu family" in facts:  # A virtual machine's name for it may not tell the generation.
        vectors = "with" if "avx512f" in flags else "without"
        if "avx512f" in flags and WITHOUT_AVX512 in os.environ:
            vectors = "Feedline not using its"
        processor += f" (family {facts['cpu family']}, model {facts['model']}, {vectors} AVX-512)"
    cores = f"{CORES} {'virtual ' * ('hypervisor' in flags)}core{'s' * (CORES > 1)}"
    return f"{cores} of {processor}, under {platform.freedesktop_os_release()['PRETTY_NAME']}"
