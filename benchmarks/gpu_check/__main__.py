"""Runs each part in a process of its own, so that a crash or a hang costs no other part."""

import argparse
import importlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import gpu_check
from gpu_check import CORES, note, verdict

#: The most seconds for each part. Together they stay under eight minutes.
PARTS = {
    "values": 80,
    "graphs": 90,
    "ranks": 50,
    "copies": 60,
    "training": 110,
    "scaling": 70,
}


def run_part(name: str, folder: str, rehearse: bool) -> bool:
    print(f"\n{name}", flush=True)
    command = [sys.executable, "-m", "gpu_check", "--in-folder", folder, name]
    variables = os.environ | {"XDG_CACHE_HOME": folder}
    variables |= {"GPU_CHECK_REHEARSAL": "1"} if rehearse else {}
    with subprocess.Popen(command, env=variables, start_new_session=True) as part:
        try:
            status = part.wait(None if rehearse else PARTS[name])
        except subprocess.TimeoutExpired:
            return verdict(False, f"{name} did not end within {PARTS[name]} s")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(part.pid, signal.SIGKILL)
    return status == 0 or verdict(False, f"{name} ended with status {status}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="gpu-check", description=gpu_check.__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--rehearse", action="store_true", help="run briefly, without a GPU")
    parser.add_argument("--in-folder", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part named {min(unknown)}; choose from {', '.join(PARTS)}")
    if arguments.in_folder:
        part = importlib.import_module(f"gpu_check.{arguments.parts[0]}")
        return 0 if part.check(arguments.in_folder) else 1

    import torch

    import feedline

    if not arguments.rehearse and not torch.cuda.is_available():
        parser.error("it needs a GPU and a PyTorch that was built with CUDA, or --rehearse")
    device = "A rehearsal without a GPU" if arguments.rehearse else torch.cuda.get_device_name()
    print(f"{device}, {CORES} cores, torch {torch.__version__}, {Path(feedline.__file__).parent}")
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        passed = [run_part(name, folder, arguments.rehearse) for name in arguments.parts or PARTS]
    note(f"{sum(passed)} of {len(passed)} parts passed in {time.monotonic() - start:.0f} s")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
