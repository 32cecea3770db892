"""The wheel and the sdist work in a clean environment outside the checkout.

FEEDLINE_TEST_PYTHONS lists interpreters, separated by spaces, for the slower ways of installing.
"""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

import feedline as fl
from support import installs, launchers
from support.doc_pages import ROOT
from support.installs import run

pytestmark = [
    pytest.mark.timeout(3000),
    pytest.mark.skipif(not (ROOT / ".git").exists(), reason="the sources are no git checkout"),
]

PYTHONS = os.environ.get("FEEDLINE_TEST_PYTHONS", "").split()
thorough = pytest.mark.skipif(not PYTHONS, reason="FEEDLINE_TEST_PYTHONS is not set")

# Each brings its own copies of libraries that the wheel holds too.
USE_THE_OTHERS = """
import io, ssl, torch, PIL.Image, pyarrow, pyarrow.parquet
file = io.BytesIO()
PIL.Image.new("RGB", (16, 16), (0, 0, 0)).save(file, "JPEG")
assert PIL.Image.open(file).getpixel((3, 3)) == (0, 0, 0)
pyarrow.parquet.write_table(pyarrow.table({"n": [1, 2]}), "a.parquet", compression="zstd")
assert pyarrow.parquet.read_table("a.parquet")["n"].to_pylist() == [1, 2]
assert ssl.create_default_context() and torch.ones(2).sum() == 2
"""
USE_WORKERS = """
for batch in fl.DataLoader(pipe, seed=7, reading_service=fl.MultiProcessingReadingService(2)):
    train_step(batch["jpg"], batch["cls"])
"""


def build_wheel(folder, python):
    script = installs.copy_sources(folder / "sources") / "scripts" / "build-wheel"
    run(script, folder / "dist", PYTHON=python, **installs.build_variables())
    shutil.rmtree(folder / "sources")
    [wheel], [sdist] = (folder.glob(f"dist/*.{kind}") for kind in ("whl", "tar.gz"))
    return wheel, sdist


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("built"), sys.executable)


@pytest.fixture(scope="module")
def python(built, tmp_path_factory):
    """That of an environment with nothing but the wheel and its dependencies."""
    return installs.new_environment(sys.executable, tmp_path_factory.mktemp("wheel"), built[0])


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    """What the README's example prints with the tests' own build."""
    script = installs.write_example(tmp_path_factory.mktemp("example"))
    steps = subprocess.check_output([sys.executable, script], cwd=script.parent, text=True)
    assert steps.count("(64, 3, 224, 224)") == 4
    return steps


def check_example_and_command(python, folder, expected):
    script = installs.write_example(folder, after=USE_WORKERS)
    assert run(python, script, cwd=folder) == expected + "".join(expected.splitlines(True)[:2])
    assert run(python.with_name("feedline"), "--version") == f"feedline {fl.__version__}\n"
    assert "Wrote 32 images" in run(python.with_name("feedline"), "show", "*.tar", cwd=folder)


def check_beside_the_others(python, folder, expected, **variables):
    for order in ("before", "after"):
        script = installs.write_example(folder, **{order: USE_THE_OTHERS})
        assert run(python, script, cwd=folder, **variables) == expected


def check_under_mpirun(python, folder):
    """A stream needs ranks that talk. MPI must not make the wheel's codecs everybody's."""
    after = """
import ctypes
odd = fl.Range(100).filter(lambda n: n % 2 == 1).sharding_filter().batch(4)
ranks = fl.DataLoader(odd)
assert sum(sum(ranks.gather(batch)) for batch in ranks) == 2500
assert hasattr(ctypes.CDLL(None), "MPI_Init") and not hasattr(ctypes.CDLL(None), "jpeg_std_error")
"""
    [(command, _)] = launchers.mpirun(2, [python, installs.write_example(folder, after=after)])
    steps = run(*command, cwd=folder).splitlines()
    assert len(set(steps)) == len(steps) == 4


def test_the_wheel_runs_the_readmes_example_and_the_command(python, tmp_path, expected):
    check_example_and_command(python, tmp_path, expected)


def test_the_gpu_checks_bundle_is_small_and_runs_with_its_own_feedline(built, tmp_path):
    scripts = installs.copy_sources(tmp_path) / "scripts"
    run(scripts / "gpu-bundle", sys.executable, built[0])
    assert (tmp_path / "dist/gpu-check.pyz").stat().st_size < 60e6
    report = run(scripts / "gpu-check", "--rehearse", "values", "scaling", PYTHON=sys.executable)
    assert "2 of 2 parts passed" in report
    assert fl.__path__[0] not in report


def test_the_wheel_works_before_and_after_torch_pillow_and_pyarrow(python, tmp_path, expected):
    """They are borrowed from the tests' environment, whose own Feedline comes by a .pth file."""
    borrowed = str(Path(importlib.util.find_spec("torch").origin).parents[1])
    where = run(python, "-c", "import feedline; print(feedline.__file__)", PYTHONPATH=borrowed)
    assert where.startswith(str(python.parents[1]))
    check_beside_the_others(python, tmp_path, expected, PYTHONPATH=borrowed)


def test_the_wheel_loads_the_systems_mpi(python, tmp_path):
    check_under_mpirun(python, tmp_path)


def test_the_wheel_needs_only_the_c_and_cpp_runtimes(python):
    [package] = python.parents[1].glob("lib/*/site-packages/feedline")
    assert (package / "_native.pyi").exists()
    runtimes = r"lib(c|m|dl|rt|pthread|resolv|z|stdc\+\+|gcc_s)\.so"
    libraries = re.findall(r"(\S+) => (\S+)", run("ldd", next(package.glob("_native*.so"))))
    outside = {name for name, path in libraries if not path.startswith(str(package.parent))}
    assert {name for name in outside if not re.match(runtimes, name)} == set()
    assert any(name.startswith("libjpeg") for name, _ in libraries)


def test_the_wheel_names_the_licence_of_each_library(built):
    assert "manylinux" in built[0].name
    root = zipfile.Path(built[0])
    folder = root / f"feedline-{fl.__version__}.dist-info" / "licenses" / "bundled"
    rows = [row for row in (folder / "README.md").read_text().splitlines() if ".txt |" in row]
    bundled = [re.sub(r"-[0-9a-f]{8}", "", x.name) for x in (root / "feedline.libs").iterdir()]
    left_out = ("libmpi", "libcuda", "libopen-", "libavcodec", "libavformat", "libx26")
    assert not any(name.startswith(left_out) for name in bundled)
    for name in [*bundled, "boost", "dlpack", "nanobind"]:
        row = next(row for row in rows if name in row)
        assert "copyright" in (folder / row.split()[-2]).read_text("utf-8").lower()


def test_the_sdist_has_the_sources_and_nothing_built(built):
    with tarfile.open(built[1]) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert {"CMakeLists.txt", "cmake/Install.cmake", "scripts/build-wheel"} <= names
    assert not any(name.startswith(("build/", ".venv")) or name.endswith(".so") for name in names)


def test_pip_installs_the_sdist(built, tmp_path, expected):
    python = installs.new_environment(sys.executable, tmp_path / "venv", built[1])
    check_example_and_command(python, tmp_path, expected)


@thorough
@pytest.mark.parametrize("source", ["folder", "git URL"])
def test_pip_installs_from_the_sources(tmp_path, expected, source):
    place = installs.copy_sources(tmp_path / "src") if source == "folder" else f"git+file://{ROOT}"
    python = installs.new_environment(sys.executable, tmp_path / "venv", place)
    check_example_and_command(python, tmp_path, expected)
    check_under_mpirun(python, tmp_path)


@thorough
@pytest.mark.parametrize("interpreter", PYTHONS or ["none"])
def test_a_wheel_is_built_for_another_python(tmp_path, expected, interpreter):
    wheel, _ = build_wheel(tmp_path, interpreter)
    python = installs.new_environment(interpreter, tmp_path / "venv", wheel)
    check_example_and_command(python, tmp_path, expected)
    check_under_mpirun(python, tmp_path)
