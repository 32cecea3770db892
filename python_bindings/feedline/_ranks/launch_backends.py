"""The two ways in which `launch` starts, watches and stops its ranks."""

from __future__ import annotations

import importlib.util
import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress

from feedline._errors import DistributedError
from feedline._ranks.launch_rank import Files

_RANK_PROGRAM = "from feedline._ranks.launch_rank import main; main()"
_LAUNCHER_NAMES = {"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "MPI_LOCALNRANKS"}
_LAUNCHER_PREFIXES = ("MASTER_", "PMI_", "PMIX_", "SLURM_", "TORCHELASTIC_")


class TorchJob:
    """Ranks that are children of this process."""

    def __init__(self, ranks: list[Files]) -> None:
        if importlib.util.find_spec("torch") is None:
            raise DistributedError('launch needs PyTorch: install torch, or pass backend="mpi"')
        self._ranks = ranks
        self._processes: list[subprocess.Popen[bytes]] = []

    def start(self) -> None:
        size = str(len(self._ranks))
        shared = {"GLOO_SOCKET_IFNAME": "lo", **_environment(len(self._ranks))}
        shared.update(WORLD_SIZE=size, LOCAL_WORLD_SIZE=size)
        # The ranks meet through a file, but trainers expect to find these as well.
        shared.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(_free_port()))
        for files in self._ranks:
            environment = {**shared, "RANK": str(files.rank), "LOCAL_RANK": str(files.rank)}
            self._processes.append(_spawn(_rank_command(files, "torch"), environment))

    def running(self) -> bool:
        return any(process.poll() is None for process in self._processes)

    def status(self, rank: int) -> int | None:
        """The exit status, the negated signal, or None while the rank runs."""
        return self._processes[rank].poll()

    def stop(self) -> None:
        for process in self._processes:
            _kill(process)


class MpiJob:
    """Ranks that are children of an mpirun."""

    # mpirun tells only its user how a rank ended, so a shell around each writes that down.
    _WRAPPER = '"$@"; status=$?; echo $status > "$0/status.$OMPI_COMM_WORLD_RANK"; exit $status'
    _SECONDS_TO_TIDY_UP = 1

    def __init__(self, ranks: list[Files]) -> None:
        if shutil.which("mpirun") is None:
            raise DistributedError(
                'launch(backend="mpi") needs Open MPI: sudo apt-get install libopenmpi-dev'
            )
        self._ranks = ranks
        self._mpirun: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        first = self._ranks[0]
        command = ["mpirun", "-n", str(len(self._ranks)), "--bind-to", "none", "--oversubscribe"]
        command += ["--allow-run-as-root", "--quiet", "--mca", "odls_base_sigkill_timeout", "0"]
        command += ["sh", "-c", self._WRAPPER, str(first.folder), *_rank_command(first, "mpi")]
        self._mpirun = _spawn(command, _environment(len(self._ranks)))

    def running(self) -> bool:
        return self._mpirun is not None and self._mpirun.poll() is None

    def status(self, rank: int) -> int | None:
        """The exit status, the negated signal, or None unless the rank has ended by itself."""
        try:
            status = int((self._ranks[rank].folder / f"status.{rank}").read_text())
        except (FileNotFoundError, ValueError):
            return None
        return 128 - status if 128 < status <= 128 + signal.SIGRTMAX else status

    def stop(self) -> None:
        """The lifelines have closed by now, so mpirun is losing its ranks and ends by itself."""
        if self._mpirun is not None:
            with suppress(subprocess.TimeoutExpired):
                self._mpirun.wait(self._SECONDS_TO_TIDY_UP)
            _kill(self._mpirun)


def _rank_command(files: Files, backend: str) -> list[str]:
    return [sys.executable, "-c", _RANK_PROGRAM, str(files.folder), backend]


def _environment(size: int) -> dict[str, str]:
    """This process's, but for its place in any job of its own."""
    prefixes = _LAUNCHER_PREFIXES + (("OMPI_",) if "OMPI_COMM_WORLD_SIZE" in os.environ else ())
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in _LAUNCHER_NAMES and not name.startswith(prefixes)
    }
    environment["PYTHONPATH"] = os.pathsep.join(str(entry) or "." for entry in sys.path)
    environment.setdefault("OMP_NUM_THREADS", str(max(len(os.sched_getaffinity(0)) // size, 1)))
    return environment


def _spawn(command: list[str], environment: dict[str, str]) -> subprocess.Popen[bytes]:
    # In a session of their own, the ranks leave Ctrl-C to the parent.
    return subprocess.Popen(
        command, env=environment, stdin=subprocess.DEVNULL, start_new_session=True
    )


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
