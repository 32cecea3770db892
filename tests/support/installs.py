"""Builds and installs Feedline as its users do, and tries what was installed."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import feedline as fl
from support import datasets
from support.doc_pages import ROOT, blocks

BUILD = Path(os.environ.get("FEEDLINE_BUILD", ROOT / "build" / "dev"))
# Asked before a fixture moves XDG_CACHE_HOME, which ccache would follow.
CCACHE_DIR = subprocess.getoutput("ccache --get-config cache_dir 2>/dev/null")


def run(*command, cwd=None, **variables):
    """Without the checkout on Python's path, and with the user's ccache."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment.setdefault("CCACHE_DIR", CCACHE_DIR)
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=environment | variables,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def setting(name):
    """Of the tests' own build. With its compiler and flags, ccache has every object already."""
    return re.findall(rf"(?m)^{name}:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text())[0]


def build_variables():
    werror = f"FEEDLINE_WERROR={setting('FEEDLINE_WERROR')}"
    return {"SKBUILD_CMAKE_DEFINE": werror, "CXX": setting("CMAKE_CXX_COMPILER")}


def first_epoch():
    """What examples/find_package/first_pipe.cc prints."""
    pipe = fl.Range(1000).shuffle().sharding_filter().map(lambda x: x * 2).batch(32)
    return "".join(f"{batch}\n" for batch in fl.DataLoader(pipe, seed=7))


def copy_sources(folder):
    """The files that git tracks or would track, so that no build writes into the checkout."""
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder


def new_environment(python, folder, *requirements):
    """Returns its Python."""
    run(python, "-m", "venv", folder)
    install = ["install", "--quiet", "--no-compile", *requirements]
    run(folder / "bin" / "pip", *install, cwd=folder, **build_variables())
    return folder / "bin" / "python"


def write_example(folder, before="", after=""):
    """The README's image example as a script, for two epochs. It prints a line for each step."""
    if not (folder / "train-000.tar").exists():
        datasets.write_shards(folder, "train", 128)
    [example] = [b.code for b in blocks(ROOT / "README.md", "python") if "WebDataset" in b.code]
    example, count = re.subn(r"range\(loader.epoch, \d+\)", "range(loader.epoch, 2)", example)
    assert count == 1
    script = folder / "train.py"
    script.write_text(
        f"{before}\nimport os, zlib, numpy\n"
        "def train_step(images, labels):\n"
        "    pixels = numpy.asarray(images)\n"
        "    os.write(1, f'{pixels.shape} {zlib.crc32(pixels)} {labels.tolist()}\\n'.encode())\n"
        f"{example}\n{after}\n"
    )
    return script
