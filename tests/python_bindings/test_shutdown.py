"""A loader lets go: on shutdown, when abandoned, on Ctrl-C, at exit and across a fork."""

import textwrap

import pytest

from support.loaders import run_python

PRELUDE = """
import gc, itertools, os, signal, threading, time
import feedline as fl

def slow(x):
    time.sleep(0.02)
    return x

def loader_of(pipe):
    service = fl.InProcessReadingService(1)
    return fl.DataLoader(pipe.batch(2).collate(), reading_service=service, tensors="numpy")

PIPES = [
    lambda: fl.Range(10**9).map(slow),
    lambda: fl.IterableWrapper(itertools.count()).map(slow).filter(bool).shuffle(buffer_size=4),
    lambda: fl.Range(9).flatmap(lambda _: map(slow, itertools.count())).compose(lambda xs: xs),
]
"""


def check(program):
    result = run_python(PRELUDE + textwrap.dedent(program))
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_abandoned_and_shut_down_loaders_leave_no_thread_or_descriptor():
    check("""
        def census():
            return [len(os.listdir(f"/proc/self/{kind}")) for kind in ("task", "fd")]

        def use(make, how):
            loader = loader_of(make())
            steps = iter(loader)
            next(steps)
            if how == "shutdown":
                loader.shutdown()
                return loader, steps

        use(PIPES[0], "drop")
        threads, descriptors = census()
        held = [use(make, how) for make in PIPES for how in ("drop", "shutdown") * 2]
        time.sleep(0.1)
        # The one thread of oneTBB's pool may have started late.
        assert census()[0] <= threads + 1 and census()[1] == descriptors
        try:
            next(held[1][1])
        except fl.Error as error:
            assert "shut down" in str(error)
        else:
            raise AssertionError("a closed loader gave a step")
    """)


@pytest.mark.parametrize("threads", [None, 0])
def test_ctrl_c_ends_a_wait_that_would_never_end(threads):
    output = check(f"""
        service = fl.InProcessReadingService({threads})
        loader = fl.DataLoader(fl.Range(2**60).filter(callable), reading_service=service)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            next(iter(loader))
        except KeyboardInterrupt:
            print("interrupted")
    """)
    assert output == "interrupted\n"


def test_another_thread_can_shut_a_waiting_loader_down():
    output = check("""
        loader = fl.DataLoader(fl.Range(2**60).filter(lambda x: False))
        threading.Timer(0.3, loader.shutdown).start()
        try:
            next(iter(loader))
        except fl.Error as error:
            print(error)
    """)
    assert "shut down" in output


def test_the_interpreter_exits_cleanly_in_mid_epoch():
    check("""
        held = [iter(loader_of(make())) for make in PIPES]
        for steps in held:
            next(steps)

        def consume():
            for _ in fl.Range(2**60):
                pass

        threading.Thread(target=consume, daemon=True).start()
        time.sleep(0.05)
    """)


def test_the_interpreter_does_not_exit_under_a_thread_of_gloo():
    """A callback stands for the clean-up after a collective, which is late only by chance."""
    output = check("""
        import torch
        import torch.distributed as dist

        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        called, lingering = threading.Semaphore(0), threading.Event()

        def linger(_):
            if threading.current_thread() is not threading.main_thread():
                lingering.set()
            called.release()
            if lingering.is_set():
                end = time.monotonic() + 0.5
                while time.monotonic() < end:
                    pass
                print("gloo is done")

        while not lingering.is_set():
            dist.all_reduce(torch.ones(1), async_op=True).get_future().then(linger)
            called.acquire()
    """)
    assert "gloo is done" in output


def test_a_loader_may_be_collected_on_its_own_thread():
    check("""
        gc.disable()
        collected = threading.Event()

        def collect(x):
            if x == 4:
                time.sleep(0.3)
                gc.collect()
                collected.set()
            return x

        cycle = [iter(loader_of(fl.Range(100).map(collect)))]
        cycle.append(cycle)
        next(cycle[0])
        del cycle
        assert collected.wait(20)
    """)


def test_a_forked_child_gets_an_error_and_can_make_its_own_loader():
    check("""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        loader = loader_of(fl.Range(8))
        steps = iter(loader)
        next(steps)
        if os.fork() == 0:
            try:
                next(steps)
            except fl.Error as error:
                raise SystemExit("fork" not in str(error) or len(list(loader_of(fl.Range(8)))) != 4)
            raise SystemExit(1)
        assert os.wait()[1] == 0
        assert len(list(steps)) == 3
    """)
