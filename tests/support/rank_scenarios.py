"""What each rank of a real job runs: ``python -m support.rank_scenarios FOLDER SETUP NAME...``.

A job is slow to start, so it plays many scenarios. Each leaves its outcome as JSON in the folder.
"""

import json
import os
import signal
import sys
import time
from itertools import islice
from pathlib import Path

import numpy as np

import feedline as fl

FILE_SIZES = [150, 1, 0, 40, 7, 90, 3, 12, 60, 25, 2, 33, 80, 5]
KEPT = [number for number in range(sum(FILE_SIZES)) if number % 7 != 3]
BATCH = 4


def write_files(folder):
    numbers = iter(range(sum(FILE_SIZES)))
    for index, size in enumerate(FILE_SIZES):
        lines = "".join(f"{number}\n" for number in islice(numbers, size))
        (folder / f"{index:02}.txt").write_text(lines)


def indexed(count=103):
    return fl.Range(count).shuffle().sharding_filter().batch(BATCH)


def loader(pipe, *, timeout=60, group=None, **options):
    service = fl.DistributedReadingService(timeout, group=group)
    return fl.DataLoader(pipe, reading_service=service, tensors="numpy", **options)


class Scenarios:
    """Where one rank misbehaves, it is rank 1."""

    def __init__(self, folder, setup):
        self.folder = folder
        self.setup = setup
        unstarted = loader(indexed())
        self.rank, self.size = unstarted.rank, unstarted.world_size
        self.odd = self.rank == 1

    def play(self, name):
        start = time.monotonic()
        try:
            outcome = {"value": getattr(self, name)()}
        except Exception as error:
            outcome = {"error": f"{type(error).__name__}: {error}"}
        outcome["seconds"] = time.monotonic() - start
        (self.folder / f"{name}.{self.rank}.json").write_text(json.dumps(outcome))

    def meet(self, name):
        """A barrier that owes nothing to the backend."""
        (self.folder / f"{name}.{self.rank}.here").touch()
        while len(list(self.folder.glob(f"{name}.*.here"))) < self.size:
            time.sleep(0.005)

    def stream(self, parse=int, files="*.txt"):
        lines = fl.TextLines(self.folder / files).shuffle(buffer_size=20).sharding_filter()
        return lines.map(parse).filter(lambda number: number % 7 != 3).batch(BATCH)

    def default_service(self):
        steps = fl.DataLoader(indexed(), tensors="numpy")
        return [list(steps), list(steps)]

    def balanced(self):
        steps = loader(self.stream())
        return [[batch, steps.state_dict()] for batch in steps]

    def with_workers(self):
        service = fl.MultiProcessingReadingService(1)
        return list(fl.DataLoader(self.stream(), reading_service=service, tensors="numpy"))

    def allowed(self):
        return list(loader(self.stream(), uneven="allow"))

    def two_loaders(self):
        return list(zip(loader(self.stream()), loader(indexed(len(KEPT))), strict=True))

    def gathered(self):
        steps = loader(self.stream(), uneven="mask")
        rows = []
        for batch, _ in steps:
            outputs = {
                "n": np.array(batch),
                "ragged": [[number] * (number % 3) for number in batch],
            }
            everyone = steps.gather(outputs)
            rows += zip(everyone["n"].tolist(), everyone["ragged"], strict=True)
        return rows

    def large_gather(self):
        steps = loader(fl.Range(self.size).sharding_filter().batch(1))
        wide = [steps.gather(np.full((1, 3 << 20), batch[0], np.uint8)) for batch in steps]
        return [np.unique(row).tolist() for row in wide[0]]

    def all_break(self):
        steps = loader(self.stream())
        for _ in steps:
            break
        return list(steps)

    def one_breaks(self):
        with loader(self.stream()) as steps:
            return list(islice(steps, 2 if self.odd else None))

    def other_seed(self):
        return list(loader(indexed(), seed=int(self.odd)))

    def other_pipe(self):
        return list(loader(indexed().map(list) if self.odd else indexed()))

    def other_data(self):
        return list(loader(self.stream(files="0*.txt" if self.odd else "*.txt")))

    def other_epoch(self):
        steps = loader(self.stream())
        steps.set_epoch(int(self.odd))
        return list(steps)

    def one_raises(self):
        return list(loader(self.stream(lambda line: {}["no such key"] if self.odd else int(line))))

    def one_stalls(self):
        def parse(line):
            if self.odd:
                self.meet("stall")
            return int(line)

        try:
            return list(loader(self.stream(parse), timeout=1))
        finally:
            self.meet("stall")

    def one_never_starts(self):
        try:
            return None if self.odd else list(loader(indexed(), timeout=0.5))
        finally:
            self.meet("never")

    def one_dies(self):
        """It leaves a forked child behind, which must not keep its connections open."""

        def parse(line):
            if not self.odd:
                return int(line)
            if os.fork() == 0:
                signal.alarm(60)
                while not all((self.folder / f"one_dies.{rank}.json").exists() for rank in (0, 2)):
                    time.sleep(0.05)
                os._exit(0)
            return os.kill(os.getpid(), signal.SIGKILL)

        return list(loader(self.stream(parse)))

    def waiting_cost(self):
        """The share of a core that this rank uses while another is late to start and to gather."""
        steps = loader(indexed())
        start, cpu = time.monotonic(), time.process_time()
        time.sleep(0.5 * self.odd)
        for batch in islice(steps, 1):
            time.sleep(0.5 * self.odd)
            steps.gather(batch)
        return (time.process_time() - cpu) / (time.monotonic() - start)

    def sockets(self):
        """How many sockets two more loaders add."""
        counts, running = [], []
        for _ in range(3):
            running.append(iter(loader(indexed())))
            next(running[-1])
            counts.append(sum(path.is_socket() for path in Path("/proc/self/fd").iterdir()))
        return counts[-1] - counts[0]

    def groups(self):
        """Ranks 0 and 1 are one group, 2 and 3 another, and 4 has no loader."""
        if self.setup == "torch":
            import torch.distributed as dist

            group = [dist.new_group(pair) for pair in ([0, 1], [2, 3], [4])][self.rank // 2]
        else:
            from mpi4py import MPI

            group = MPI.COMM_WORLD.Split(self.rank // 2)
        return list(loader(self.stream(), group=group)) if self.rank < 4 else None

    def ddp(self):
        import torch
        import torch.distributed as dist

        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
        total = 0
        for batch in loader(self.stream()):
            model(torch.tensor(batch).float()[:, None]).sum().backward()
            count = torch.tensor(len(batch))
            dist.all_reduce(count)
            total += int(count)
        return total

    def join(self):
        import torch
        from torch.distributed.algorithms.join import Join

        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
        batches = []
        with Join([model]):
            for batch in loader(self.stream(), uneven="allow"):
                model(torch.tensor(batch).float()[:, None]).sum().backward()
                batches.append(batch)
        return batches

    def mpi_collectives(self):
        from mpi4py import MPI

        return sum(MPI.COMM_WORLD.allreduce(len(batch)) for batch in loader(self.stream()))

    def late_process_group(self):
        import torch.distributed as dist

        dist.init_process_group("gloo", rank=self.rank, world_size=self.size)
        return self.ddp()

    def twelve_lanes(self, state=None, die_at=None):
        """The global batches, each of 12 samples."""
        pipe = fl.TextLines(self.folder / "even.lines").shuffle(buffer_size=20)
        steps = loader(pipe.sharding_filter(lanes=12).batch(12 // self.size))
        if state:
            steps.load_state_dict(state)
        batches = []
        for batch in steps:
            batches.append(steps.gather(batch))
            if len(batches) == die_at:
                if self.rank == 0:
                    (self.folder / "state").write_text(json.dumps(steps.state_dict()))
                self.meet("saved")
                os.kill(os.getpid(), signal.SIGKILL)
        return batches

    def killed(self):
        self.twelve_lanes(die_at=9)

    def resumed(self):
        return self.twelve_lanes(json.loads((self.folder / "state").read_text()))


def main(folder, setup, *names):
    if setup == "torch":
        import torch.distributed as dist

        dist.init_process_group("gloo")
    elif setup.startswith("mpi4py-"):
        import mpi4py

        mpi4py.rc.thread_level = setup.removeprefix("mpi4py-")
        from mpi4py import MPI  # noqa: F401

    scenarios = Scenarios(Path(folder), setup)
    for name in names:
        scenarios.meet(name)
        scenarios.play(name)


if __name__ == "__main__":
    main(*sys.argv[1:])
