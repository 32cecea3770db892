"""The peers' Python environments, which are made in the user's cache when first needed."""

import functools
import importlib.metadata
import shutil
import subprocess
import sys
from pathlib import Path

from harness import CACHE, Environment

#: Requirements of the "peers" environment, by the module that each provides.
PEERS = {
    "torch": "torch",
    "torchvision": "torchvision",
    "torchaudio": "torchaudio",
    "torchdata": "torchdata",
    "soundfile": "soundfile",
    "PIL": "pillow",
    "albumentations": "albumentations",
    "timm": "timm",
    "orjson": "orjson",
    "zstandard": "zstandard",
    "pyarrow": "pyarrow",
    "datasets": "datasets",
    "grain": "grain",
    "spdl": "spdl",
    "tokenizers": "tokenizers",
    "torchcodec": "torchcodec",
    "av": "av",
}

#: Packages that do much of the work for Feedline and its peers alike, so both get one version.
SHARED = ("pyarrow", "tokenizers")


def _lacking(python: Path, modules: list[str]) -> list[str]:
    if not python.exists():
        return modules
    probe = f"import importlib.util as u; print(*(m for m in {modules} if not u.find_spec(m)))"
    return subprocess.check_output([python, "-c", probe], text=True).split()


def _make_venv(requirements: dict[str, str], python: Path) -> None:
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
    if lacking := _lacking(python, list(requirements)):
        packages = [requirements[module] for module in lacking]
        subprocess.run([python, "-m", "pip", "install", *packages], check=True)


def _match_shared(python: Path) -> None:
    probe = f"from importlib.metadata import version; print(*map(version, {SHARED}))"
    theirs = subprocess.check_output([python, "-c", probe], text=True).split()
    for package, version in zip(SHARED, theirs, strict=True):
        if version != (ours := importlib.metadata.version(package)):
            subprocess.run([python, "-m", "pip", "install", f"{package}=={ours}"], check=True)


def _make_dali(python: Path) -> None:
    if not _lacking(python, ["nvidia"]):
        return
    if conda := next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None):
        options = ["--yes", "--override-channels", "--channel", "conda-forge"]
        packages = ["python=3.11", "nvidia-dali-python"]
        subprocess.run([conda, "create", *options, "-p", python.parents[1], *packages], check=True)
    else:
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
        subprocess.run([python, "-m", "pip", "install", "nvidia-dali-cuda120", "numpy"], check=True)


@functools.cache
def python_of(environment: Environment) -> Path:
    """Returns the environment's interpreter, installing what it lacks."""
    if environment == "feedline":
        return Path(sys.executable)
    python = CACHE / environment / "bin" / "python"
    if environment == "dali":
        _make_dali(python)
    else:
        _make_venv(PEERS if environment == "peers" else {"tensorflow": "tensorflow"}, python)
    if environment == "peers":
        _match_shared(python)
    return python
