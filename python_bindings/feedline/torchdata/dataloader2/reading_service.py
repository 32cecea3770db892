"""torchdata's reading services. The four built-in ones tell Feedline's engine how to run."""

import abc
import multiprocessing
import pickle
import warnings
from collections.abc import Callable
from typing import Any

from feedline import _arguments as check
from feedline.torchdata._engine.demands import Demands
from feedline.torchdata._engine.replicas import Hooks
from feedline.torchdata._engine.seed_generator import SeedGenerator

Hook = Callable[..., Any] | None


class ReadingServiceInterface(abc.ABC):
    """The base of reading services. A loader works with a copy of the one that it is given."""

    @abc.abstractmethod
    def initialize(self, datapipe: Any) -> Any:
        """The datapipe to run in place of `datapipe`. It is called before the first epoch."""

    def finalize(self) -> None:
        """Called when the loader shuts down."""
        return

    def initialize_iteration(
        self, seed_generator: SeedGenerator, iter_reset_fn: Hook = None
    ) -> Hook:
        """Called before each epoch. In a chain, it may return a function for the next service."""
        return None

    def finalize_iteration(self) -> None:
        """Called after each epoch."""
        return

    def _parts(self) -> list["ReadingServiceInterface"]:
        return [self]


class CheckpointableReadingServiceInterface(ReadingServiceInterface):
    """A reading service with a state of its own."""

    @abc.abstractmethod
    def checkpoint(self) -> bytes:
        """What `state_dict` keeps of this service."""

    @abc.abstractmethod
    def restore(self, datapipe: Any, serialized_state: bytes) -> Any:
        """Takes the place of `initialize` after `load_state_dict`."""


class _BuiltIn(ReadingServiceInterface):
    def initialize(self, datapipe: Any) -> Any:
        return datapipe

    def initialize_iteration(
        self, seed_generator: SeedGenerator, iter_reset_fn: Hook = None
    ) -> Hook:
        return iter_reset_fn

    @abc.abstractmethod
    def _ask(self, demands: Demands) -> None:
        """Adds what this service needs of the engine."""


class InProcessReadingService(_BuiltIn):
    """Runs the datapipe in this process.

    Args:
        prefetch_cnt: How many items a thread reads ahead. With 0, the loop's own thread reads.
        init_fn: `fn(datapipe, worker_info)` returns the datapipe to run. It is called once.
        reset_fn: `fn(datapipe, worker_info, seed_generator)` does the same before each epoch.
    """

    def __init__(self, prefetch_cnt: int = 0, init_fn: Hook = None, reset_fn: Hook = None) -> None:
        self.prefetch_cnt = check.count("prefetch_cnt", prefetch_cnt)
        self.init_fn = check.optional_function("init_fn", init_fn)
        self.reset_fn = check.optional_function("reset_fn", reset_fn)

    def _ask(self, demands: Demands) -> None:
        demands.prefetch = max(demands.prefetch, self.prefetch_cnt)
        demands.hooks = Hooks(self.init_fn, self.reset_fn) or demands.hooks


class MultiProcessingReadingService(_BuiltIn):
    """Runs the work for each sample and for each file in worker processes.

    The output does not depend on their number, and has each sample once. With either function
    below, each worker instead gets a copy of the whole datapipe and its share at the shard point.

    Args:
        num_workers: With 0 there are none.
        multiprocessing_context: "fork", which is the default, "spawn" or "forkserver".
        worker_prefetch_cnt: The larger of this and `main_prefetch_cnt` is how many items are made
            ahead of the loop.
        worker_init_fn: `fn(datapipe, worker_info)` returns the datapipe that a worker runs.
        worker_reset_fn: `fn(datapipe, worker_info, seed_generator)` does the same for each epoch.
    """

    def __init__(
        self,
        num_workers: int = 0,
        multiprocessing_context: str | None = None,
        worker_prefetch_cnt: int = 10,
        main_prefetch_cnt: int = 10,
        worker_init_fn: Hook = None,
        worker_reset_fn: Hook = None,
    ) -> None:
        methods = multiprocessing.get_all_start_methods()
        if multiprocessing_context not in (None, *methods):
            raise AssertionError(f"Please choose one available multiprocessing context: {methods}")
        if num_workers == 0:
            warnings.warn("Please use `InProcessReadingService` for num_workers=0", stacklevel=2)
        self.num_workers = check.count("num_workers", num_workers)
        self.multiprocessing_context = multiprocessing_context
        self.worker_prefetch_cnt = check.count("worker_prefetch_cnt", worker_prefetch_cnt)
        self.main_prefetch_cnt = check.count("main_prefetch_cnt", main_prefetch_cnt)
        self.worker_init_fn = check.optional_function("worker_init_fn", worker_init_fn)
        self.worker_reset_fn = check.optional_function("worker_reset_fn", worker_reset_fn)

    def _ask(self, demands: Demands) -> None:
        chosen = self.multiprocessing_context or multiprocessing.get_start_method(allow_none=True)
        demands.workers, demands.start_method = self.num_workers, chosen or "fork"
        demands.hooks = Hooks(self.worker_init_fn, self.worker_reset_fn) or demands.hooks
        if self.num_workers:
            demands.prefetch = max(self.worker_prefetch_cnt, self.main_prefetch_cnt)


class PrototypeMultiProcessingReadingService(MultiProcessingReadingService):
    """An earlier name of `MultiProcessingReadingService`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        warnings.warn(
            "`PrototypeMultiProcessingReadingService` is deprecated. Use "
            "`MultiProcessingReadingService`.",
            stacklevel=2,
        )
        super().__init__(*args, **kwargs)


class DistributedReadingService(_BuiltIn):
    """Divides each epoch among the ranks at `sharding_filter`, with rank 0's seed and equal steps.

    Args:
        timeout: How many seconds to wait for another rank.
    """

    def __init__(self, timeout: float = 1800) -> None:
        self.timeout = timeout

    def _ask(self, demands: Demands) -> None:
        demands.rank_timeout = self.timeout


class SequentialReadingService(CheckpointableReadingServiceInterface):
    """A chain of services, such as a distributed one and then one with workers."""

    def __init__(self, *reading_services: ReadingServiceInterface) -> None:
        self.reading_services = reading_services

    def initialize(self, datapipe: Any) -> Any:
        for service in self.reading_services:
            datapipe = service.initialize(datapipe)
        return datapipe

    def finalize(self) -> None:
        for service in reversed(self.reading_services):
            service.finalize()

    def initialize_iteration(
        self, seed_generator: SeedGenerator, iter_reset_fn: Hook = None
    ) -> Hook:
        for service in self.reading_services:
            iter_reset_fn = service.initialize_iteration(
                seed_generator=seed_generator, iter_reset_fn=iter_reset_fn
            )
        return iter_reset_fn

    def finalize_iteration(self) -> None:
        for service in reversed(self.reading_services):
            service.finalize_iteration()

    def checkpoint(self) -> bytes:
        return pickle.dumps([checkpoint_of(service) for service in self.reading_services])

    def restore(self, datapipe: Any, serialized_state: bytes) -> Any:
        states = pickle.loads(serialized_state)
        if not any(states):
            return self.initialize(datapipe)
        for service, state in zip(self.reading_services, states, strict=True):
            datapipe = restored(service, datapipe, state)
        return datapipe

    def _parts(self) -> list[ReadingServiceInterface]:
        return [part for service in self.reading_services for part in service._parts()]


def checkpoint_of(service: ReadingServiceInterface | None) -> bytes | None:
    has_state = isinstance(service, CheckpointableReadingServiceInterface)
    return service.checkpoint() if has_state else None  # type: ignore[union-attr]


def restored(service: ReadingServiceInterface, datapipe: Any, state: bytes | None) -> Any:
    """The datapipe that `service` makes of `datapipe`, from its state if there is one."""
    if state is None:
        return service.initialize(datapipe)
    if isinstance(service, CheckpointableReadingServiceInterface):
        return service.restore(datapipe, state)
    if isinstance(service, _BuiltIn) and not any(pickle.loads(state)):
        return service.initialize(datapipe)
    raise TypeError(f"Cannot restore from non-checkpointable reading service {service}")


def demands_of(service: ReadingServiceInterface | None) -> Demands | None:
    """What the built-in services ask for, or None if there are only the user's own."""
    parts = [] if service is None else service._parts()
    built_in = [part for part in parts if isinstance(part, _BuiltIn)]
    demands = Demands()
    for part in built_in:
        part._ask(demands)
    return demands if built_in or not parts else None


def is_built_in(service: ReadingServiceInterface | None) -> bool:
    """Whether it leaves the datapipe as it is."""
    return service is None or all(type(part).__module__ == __name__ for part in service._parts())
