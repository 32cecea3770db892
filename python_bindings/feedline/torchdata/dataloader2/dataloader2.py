"""The loader."""

import contextlib
import copy
import dataclasses
import pickle
from collections.abc import Callable, Iterable, Iterator
from types import TracebackType
from typing import Any, Generic, TypeVar

from torch.utils.data import MapDataPipe

from feedline import _arguments as check
from feedline._errors import StateError
from feedline._pipe import Pipe
from feedline._stats import Stats
from feedline._values.pickling import dumps
from feedline.torch._generators import key_of
from feedline.torchdata._engine import graph, memory
from feedline.torchdata._engine.edits import Edits
from feedline.torchdata._engine.epochs import Epochs
from feedline.torchdata._engine.runs import DirectRun, EngineRun, Memory, Position
from feedline.torchdata._engine.seed_generator import SeedGenerator, checked_seed
from feedline.torchdata._operators.base import torch_seed
from feedline.torchdata._operators.map_style import MapToIterConverterIterDataPipe
from feedline.torchdata.dataloader2 import reading_service as services
from feedline.torchdata.dataloader2._iterator import DataLoader2Iterator
from feedline.torchdata.dataloader2.reading_service import (
    CheckpointableReadingServiceInterface,
    ReadingServiceInterface,
)

T_co = TypeVar("T_co", covariant=True)
Adapter = Callable[[Any], Any]

SERIALIZED_DATAPIPE_KEY_NAME = "serialized_datapipe"
READING_SERVICE_STATE_KEY_NAME = "reading_service_state"
RANDOMNESS_STATE_KEY_NAME = "randomness_state"
_POSITION = "position"
_MEMORY = "memory"
_OWNER = "owner"


class DataLoader2(Generic[T_co]):
    """Runs a datapipe, epoch after epoch.

    Args:
        datapipe: An `IterDataPipe` or a `MapDataPipe`, of which the loader makes a copy. It may be
            None if `load_state_dict` follows.
        datapipe_adapter_fn: One or more functions that change that copy, such as `Shuffle(False)`.
        reading_service: Where the work runs, and whether ranks share it. By default it runs on the
            caller's thread, and this process reads everything.
    """

    _run: EngineRun | DirectRun | None = None
    _is_shut_down = _is_paused = False
    #: Whether an epoch has begun, and has not been asked for an item.
    _is_untouched = False
    #: What the one valid iterator holds.
    _ticket: object = None

    def __init__(
        self,
        datapipe: Any,
        datapipe_adapter_fn: Iterable[Adapter] | Adapter | None = None,
        reading_service: ReadingServiceInterface | None = None,
    ) -> None:
        if isinstance(datapipe, Pipe):
            raise TypeError(
                "this is a Feedline pipe, not a datapipe. Run it with feedline.DataLoader."
            )
        if isinstance(datapipe, MapDataPipe):
            datapipe = MapToIterConverterIterDataPipe(datapipe)
        adapters = [datapipe_adapter_fn] if callable(datapipe_adapter_fn) else datapipe_adapter_fn
        self.datapipe_adapter_fns = None if adapters is None else list(adapters)
        self.reading_service = _own_service(reading_service)
        self.reading_service_state: bytes | None = None
        self.datapipe = self._original = self._adapted(graph.copied(datapipe, tables=True))
        self._serialized: bytes | None = None
        self._epochs = Epochs()
        self._edits = Edits()
        #: Where the next loop goes on, or None if it starts an epoch.
        self._loaded: Position | None = None
        #: As it was before the running epoch, or is after the last.
        self._memory: Memory = []
        #: The rank and the world size, if the datapipe is this rank's own.
        self._owner: list[int] | None = None
        self._steps: Iterator[T_co] | None = None
        self._is_running = False

    def __iter__(self) -> DataLoader2Iterator[T_co]:
        """Starts the next epoch, or the rest of a restored one. Collective."""
        if self.datapipe is None:
            raise RuntimeError("Please provide datapipe or use load_state_dict to load one")
        if self._is_shut_down:
            raise RuntimeError(
                "Cannot iterate over the DataLoader as it has already been shut down"
            )
        # Trainers may call iter() twice.
        if self._steps is not None and self._is_untouched and not self._epochs.is_fresh:
            return DataLoader2Iterator(self, self._steps)
        run, service, epochs = self._run or self._initialize(), self.reading_service, self._epochs
        if isinstance(run, EngineRun):
            self._owner = run.owner(self.datapipe, self._owner)
        self._finish_epoch()
        self._steps = self._ticket = None
        if isinstance(run, EngineRun):
            self._take_edits(run)
        resumes = epochs.begin(run.shared, self._drawn_seed, can_resume=self._loaded is not None)
        root, seed = self.datapipe, key_of(epochs.seed, epochs.epoch)
        if service is not None and not services.is_built_in(service):
            graph.seed(root, seed)
            reset = service.initialize_iteration(SeedGenerator(seed))
            if isinstance(run, EngineRun):  # The engine must see what the service has changed.
                root = graph.copied(root if reset is None else reset(root))
        position = (self._loaded if resumes else None) or {}
        self._steps = run.start(root, epochs.seed, epochs.epoch, position, self._memory)
        # A loaded position lasts until the first step, since seed() may yet be called.
        self._loaded = position if resumes else None
        self._is_running, self._is_untouched, self._is_paused = True, True, False
        return DataLoader2Iterator(self, self._steps)

    def seed(self, seed: int) -> None:
        """Decides the next epoch and those after it. Rank 0's seed counts.

        Without it, each epoch's seed is drawn from rank 0's torch generator. After
        `load_state_dict`, the seed of the epoch that was under way keeps the position in it.
        """
        self._epochs.given = check.seed_bits(checked_seed(seed))
        self._epochs.is_fresh = True

    def state_dict(self) -> dict[str, Any]:
        """The pickled datapipe, the seed, and the position after the last item delivered.

        If the datapipe has a shard point, any one rank may save it for all.
        """
        if self._serialized is None:
            # The loader that takes such a state needs a datapipe of its own.
            with contextlib.suppress(pickle.PicklingError, TypeError, RuntimeError):
                self._serialized = dumps(self._original)
        service_state, position = self.reading_service_state, self._loaded
        if self._run is not None or service_state is None:
            service_state = services.checkpoint_of(self.reading_service)
        if self._run is not None and self._is_running and not self._epochs.is_fresh:
            position = self._run.position()
        return {
            SERIALIZED_DATAPIPE_KEY_NAME: self._serialized,
            READING_SERVICE_STATE_KEY_NAME: service_state,
            RANDOMNESS_STATE_KEY_NAME: dataclasses.asdict(self._epochs),
            _POSITION: position,
            _MEMORY: self._memory,
            _OWNER: self._owner,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Has the next loop go on where the state was saved, on any number of ranks and workers.

        The state's datapipe replaces the loader's, unless they have the same stages and items. So
        the loader's own may have another batch size.
        """
        if self._run is not None:
            raise RuntimeError(
                "A DataLoader2 iterator has already been created, so `load_state_dict()` cannot be "
                "called. Load the state into a new loader."
            )
        if _POSITION not in state_dict:
            raise StateError(
                "this is not a state of feedline.torchdata's DataLoader2. One that torchdata saved "
                "holds no position: call seed() and start its epoch again."
            )
        self._take_datapipe(state_dict[SERIALIZED_DATAPIPE_KEY_NAME])
        self.reading_service_state = state_dict[READING_SERVICE_STATE_KEY_NAME]
        self._epochs = Epochs(**state_dict[RANDOMNESS_STATE_KEY_NAME])
        self._loaded, self._memory = state_dict[_POSITION], state_dict[_MEMORY]
        self._owner = state_dict[_OWNER]

    @classmethod
    def from_state(
        cls, state: dict[str, Any], reading_service: ReadingServiceInterface | None = None
    ) -> "DataLoader2[T_co]":
        """A loader with the state's datapipe that goes on where the state was saved."""
        loader = cls(None, reading_service=reading_service)
        loader.load_state_dict(state)
        return loader

    def stats(self) -> Stats:
        """As `feedline.DataLoader.stats`. Its `dropped` counts the items lost to equal steps."""
        if self._run is None or self._run.loader is None:
            raise RuntimeError("there are statistics once a built-in service has begun an epoch")
        return self._run.loader.stats()

    def shutdown(self) -> None:
        """Releases workers and connections, and finalises the reading service."""
        if self._is_shut_down or self._run is None:
            self._is_shut_down = True
            return
        with contextlib.suppress(Exception):  # A loader that failed to start has no position.
            self._loaded = self._run.position() if self._is_running else self._loaded
        self._end_epoch()
        self._is_shut_down, self._steps, self._ticket = True, None, None
        self._run.shutdown()
        if self.reading_service is not None:
            self.reading_service.finalize()

    def __del__(self) -> None:
        if isinstance(self._run, DirectRun) or not services.is_built_in(
            vars(self).get("reading_service")
        ):
            self.shutdown()

    def __enter__(self) -> "DataLoader2[T_co]":
        return self

    def __exit__(
        self, exc_type: type | None, exc_value: object, traceback: TracebackType | None
    ) -> None:
        self.shutdown()

    def _restore_checkpoint_beginning_of_epoch(self) -> None:
        """Has a restored epoch start again in the same order, which is how torchdata resumes."""
        if self._loaded is not None:
            self._loaded = {}

    def _pause(self) -> None:
        """Ends the running loop, but not its epoch."""
        self._is_paused = True

    def _resume(self) -> None:
        self._is_paused = False

    def _drawn_seed(self) -> int:
        """Without a reading service, a shuffle's own `set_seed` decides the first epoch."""
        is_free = self.reading_service is not None or self._epochs.epoch >= 0
        nodes = [] if is_free else filter(graph.is_random, graph.nodes(self.datapipe))
        given = [seed for node in nodes if (seed := getattr(node, "_seed", None)) is not None]
        return key_of(*given) if given else torch_seed()

    def _take_edits(self, run: EngineRun) -> None:
        """Collective."""
        edited = self._edits.since_last(self.datapipe)
        run.refresh(bool(edited))
        if edited:
            self._memory = [[memory.without(x, edited) for x in texts] for texts in self._memory]
            self._serialized = None

    def _adapted(self, datapipe: Any) -> Any:
        for adapter in (self.datapipe_adapter_fns or ()) if datapipe is not None else ():
            datapipe = adapter(datapipe)
        return datapipe

    def _take_datapipe(self, serialized: bytes | None) -> None:
        if serialized is None and self.datapipe is None:
            raise StateError(
                "the state holds no datapipe, since that could not be pickled. Build the loader "
                "with the datapipe, and call its load_state_dict()."
            )
        if serialized is None:
            return
        saved = pickle.loads(serialized)
        if graph.outline(saved) != graph.outline(self._original):
            self.datapipe = self._original = saved
            self._serialized = serialized

    def _initialize(self) -> EngineRun | DirectRun:
        service = self.reading_service
        if not services.is_built_in(service):
            self.datapipe = graph.copied(self.datapipe, tables=True)
        if service is not None:
            self.datapipe = services.restored(service, self.datapipe, self.reading_service_state)
        if (demands := services.demands_of(service)) is not None:
            self._run = EngineRun(demands)
        else:
            parts = [] if service is None else service._parts()
            resumes = any(isinstance(x, CheckpointableReadingServiceInterface) for x in parts)
            self._run = DirectRun(resumes)
        return self._run

    def _finish_epoch(self) -> None:
        """Collective."""
        if self._run is not None and self._is_running and self._loaded is None:
            self._run.stop()
            self._memory = self._run.memory()
        self._end_epoch()

    def _end_epoch(self) -> None:
        was_running, self._is_running = self._is_running, False
        if was_running and self.reading_service is not None:
            self.reading_service.finalize_iteration()


def _own_service(service: ReadingServiceInterface | None) -> ReadingServiceInterface | None:
    if service is not None and not isinstance(service, ReadingServiceInterface):
        raise TypeError(
            "reading_service must be a service of feedline.torchdata.dataloader2, got "
            f"{type(service).__module__}.{type(service).__name__}"
        )
    return service if services.is_built_in(service) else copy.deepcopy(service)
