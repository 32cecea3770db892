"""The process that has the workers' libraries loaded, for all of a trainer's loaders."""

import os
import signal
import sys
from pathlib import Path

import pytest

import feedline as fl


def zygote_of(_):
    return int(Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(") ")[2].split()[1])


def result_of(function, **options):
    service = fl.MultiProcessingReadingService(1, **options)
    with fl.DataLoader(fl.Range(1).map(function), reading_service=service, timeout=60) as loader:
        return next(iter(loader))


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Writes and imports a module that logs its imports, as a library or as the user's own."""
    for folder in ("site-packages", "own"):
        (tmp_path / folder).mkdir()
        monkeypatch.syspath_prepend(tmp_path / folder)
    names = []

    def write(folder, name, text):
        log = f"with open({str(tmp_path / name)!r}, 'a') as log:\n    log.write('x')\n"
        (tmp_path / folder / f"{name}.py").write_text(log + text)
        sys.path_importer_cache.pop(str(tmp_path / folder), None)
        names.append(name)
        return __import__(name)

    yield write
    for name in names:
        sys.modules.pop(name, None)


def test_a_library_is_imported_once_and_the_users_module_for_each_loader(module, tmp_path):
    module("site-packages", "heavy", "calls = []")
    text = "import heavy\ndef count(_):\n    heavy.calls.append(0)\n    return len(heavy.calls)"
    own = module("own", "light", text)
    assert [result_of(own.count) for _ in range(3)] == [1, 1, 1]
    # The first import of each is the trainer's.
    assert [(tmp_path / name).read_text() for name in ("heavy", "light")] == ["xx", "xxxx"]


def test_a_library_that_starts_a_thread_is_imported_by_each_worker(module):
    library = module(
        "site-packages",
        "threaded",
        "from concurrent.futures import ThreadPoolExecutor\n"
        "pool = ThreadPoolExecutor(1)\npool.submit(int).result()\n"
        "def ask(_):\n    return pool.submit(int, '7').result()",
    )
    assert [result_of(library.ask), result_of(library.ask)] == [7, 7]
    library.pool.shutdown()


def test_a_later_loader_has_the_environment_and_folder_of_its_own_time(tmp_path, monkeypatch):
    def look(_):
        return os.environ.get("SETTING"), str(Path.cwd())

    assert result_of(look) == look(0)
    monkeypatch.setenv("SETTING", "new")
    assert result_of(look) == look(0)
    monkeypatch.chdir(tmp_path)
    assert result_of(look) == look(0)


def test_a_killed_zygote_is_replaced_also_under_a_running_loader():
    service = fl.MultiProcessingReadingService(1)
    with fl.DataLoader(fl.Range(2).map(zygote_of), reading_service=service, timeout=60) as loader:
        first = max(loader)
        assert result_of(zygote_of) == first != os.getpid()
        os.kill(first, signal.SIGKILL)
        while Path(f"/proc/{first}").exists():
            assert len(list(loader)) == 2
        assert list(loader) == [result_of(zygote_of)] * 2
