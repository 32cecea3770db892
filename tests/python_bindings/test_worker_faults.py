"""Workers that die or hang, and trainers that do."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
from support.loaders import run_python

STUCK_TRAINER = """
    import os, sys, time
    import feedline as fl

    def stick(_):
        print(os.getpid(), os.getppid(), flush=True)
        time.sleep(600)

    service = fl.MultiProcessingReadingService(1, multiprocessing_context=sys.argv[1])
    list(fl.DataLoader(fl.Range(8).map(stick), reading_service=service))
"""


def loader_of(pipe, **options):
    service = fl.MultiProcessingReadingService(2)
    return fl.DataLoader(pipe, reading_service=service, tensors="numpy", **options)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def test_killed_workers_do_not_change_the_output_or_the_batches_held():
    pipe = fl.Range(400).map(lambda i: (np.full(2000, i), os.getpid())).batch(4).collate()
    held, killed = [], set()
    with loader_of(pipe) as loader:
        for step, (values, pids) in enumerate(loader):
            held.append(values)
            if step % 10 == 0 and pids[0] not in killed:
                killed.add(pids[0])
                os.kill(pids[0], signal.SIGKILL)
    assert np.array_equal(np.concatenate(held), np.repeat(np.arange(400), 2000).reshape(400, -1))


def test_a_sample_that_ends_every_worker_is_named():
    def fatal(index):
        return os._exit(9) if index == 6 else index

    with pytest.raises(fl.WorkerError, match="exited with code 9 in stage fatal on sample 6 "):
        list(loader_of(fl.Range(10).map(fatal)))


def test_the_timeout_names_the_stuck_stage_and_spares_a_slow_start():
    class SlowToArrive:
        def __reduce__(self):
            return time.sleep, (1.5,)

    def dawdle(index, cargo=SlowToArrive()):  # noqa: B008
        time.sleep(600 * index)

    with loader_of(fl.Range(2).map(dawdle), timeout=1) as loader:
        with pytest.raises(fl.WorkerError, match="stage dawdle on sample 1 "):
            list(loader)
        start = time.monotonic()
    assert time.monotonic() - start < 2


def test_a_worker_that_is_stuck_in_an_abandoned_epoch_is_replaced(tmp_path):
    def stick_once(index):
        if not (tmp_path / "stuck").exists():
            (tmp_path / "stuck").touch()
            os.kill(os.getpid(), signal.SIGSTOP)
        return index

    def interrupt_once_stuck():
        while not (tmp_path / "stuck").exists():
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    service = fl.MultiProcessingReadingService(1, max_restarts=0)
    with fl.DataLoader(fl.Range(4).map(stick_once), reading_service=service, timeout=60) as loader:
        threading.Thread(target=interrupt_once_stuck, daemon=True).start()
        with pytest.raises(KeyboardInterrupt):
            list(loader)
        assert list(loader) == [0, 1, 2, 3]


@pytest.mark.parametrize("context", ["spawn", "fork"])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_no_worker_outlives_its_trainer(number, context):
    command = [sys.executable, "-c", textwrap.dedent(STUCK_TRAINER), context]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as trainer:
        pids = [int(pid) for pid in trainer.stdout.readline().split()]
        assert [is_running(pid) for pid in pids] == [True, True]
        trainer.send_signal(number)
        deadline = time.monotonic() + 2
        while any(map(is_running, pids)) and time.monotonic() < deadline:
            time.sleep(0.01)
        assert not any(map(is_running, pids))


def test_thousands_of_held_batches_need_no_descriptors_and_leaving_in_mid_epoch_is_clean():
    done = run_python("""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
        import numpy as np
        import feedline as fl

        pipe = fl.Range(10**9).map(lambda i: np.full(2048, i)).batch(2).collate()
        service = fl.MultiProcessingReadingService(4)
        batches = iter(fl.DataLoader(pipe, reading_service=service, tensors="numpy"))
        held = [next(batches) for _ in range(3000)]
        assert all((batch[0] == 2 * i).all() for i, batch in enumerate(held))
        assert open("/proc/self/maps").read().count("memfd:feedline") < 20
    """)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_module_that_trains_when_it_is_imported_is_an_error(tmp_path):
    (tmp_path / "eager.py").write_text(
        "import feedline as fl\ndef same(x):\n    return x\n"
        "service = fl.MultiProcessingReadingService(1)\n"
        "list(fl.DataLoader(fl.Range(3).map(same), reading_service=service))\n"
    )
    done = run_python(f"import sys; sys.path.append({str(tmp_path)!r}); import eager")
    assert "keep the training loop out of the top level" in done.stderr


def test_the_timeout_names_a_stopped_worker():
    service = fl.MultiProcessingReadingService(1)
    pipe = fl.Range(10**9).map(lambda _: os.getpid()).batch(1000)
    with fl.DataLoader(pipe, reading_service=service, tensors="numpy", timeout=2) as loader:
        batches = iter(loader)
        pid = next(batches)[0]
        os.kill(pid, signal.SIGSTOP)
        with pytest.raises(fl.StepTimeoutError, match=rf"worker 0 \(pid {pid}\) is stopped"):
            list(batches)
