"""What runs in a worker process, and makes that look like one of PyTorch's."""

from __future__ import annotations

import dataclasses
import math
import random
import time
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils import data
from torch.utils.data._utils import collate, worker

from feedline import _native
from feedline.torch._fetching import Fetcher, Made, Stream, Streams
from feedline.torch._generators import GLOBALS, key_of, restore, states_of
from feedline.torch._position import Unsaved

#: Smaller batches are quicker to copy.
_SMALLEST_SHARED = 1 << 14


@dataclasses.dataclass
class Sealed:
    """Travels as one pickle, where a list of objects would take one for each."""

    value: Any


class _Info(worker.WorkerInfo):
    """Notes whether the user's code has read anything by which it could divide a stream."""

    was_read = False

    def __getattribute__(self, name: str) -> Any:
        _Info.was_read |= name in ("id", "num_workers", "dataset")
        return object.__getattribute__(self, name)


class Answer(NamedTuple):
    """It travels as a plain tuple, and so does `made`."""

    worker: int
    #: None at a stream's end, where the count of dropped samples stands for the state.
    made: tuple[Any, ...] | None
    state: Any
    #: The state after batches that were read again with nothing to check them against.
    retraced: Any
    knows_its_id: bool


def seed_datapipe(dataset: Any, seed: int | None) -> None:
    if seed is not None:
        data.graph_settings.apply_random_seed(dataset, torch.Generator().manual_seed(seed))


def divide_datapipe(dataset: Any, number: int, count: int) -> bool:
    """Returns whether it is a DataPipe with a `sharding_filter`."""
    if not isinstance(dataset, data.IterDataPipe | data.MapDataPipe):
        return False
    data.graph_settings.apply_sharding(dataset, count, number)
    pipes = data.graph_settings.get_all_graph_pipes(data.graph.traverse_dps(dataset))
    return any(hasattr(type(pipe), "apply_sharding") for pipe in pipes)


class Worker:
    """The function of the workers' pipe."""

    def __init__(self, loader: data.DataLoader[Any], seed: int, place: tuple[int, int]) -> None:
        """`place` is the rank's, for a DataPipe's `sharding_filter`."""
        self.__name__ = type(loader.dataset).__name__
        self._fetcher = Fetcher(loader)
        self._count = loader.num_workers
        self._seed = seed
        self._init_fn = loader.worker_init_fn
        self._place = place
        self._failure: Exception | None = None
        self._streams = Streams(loader.dataset)
        self._stream: Stream | None = None
        #: The pass that the stream belongs to, and the number of its next batch.
        self._next = (-1, 0)
        self._retraced: Any = None

    def start(self, worker_id: int) -> None:
        self._id = worker_id
        seed = self._seed + worker_id
        torch.set_num_threads(1)
        random.seed(seed)
        torch.manual_seed(seed)
        np.random.seed(worker._generate_state(self._seed, worker_id))
        vars(worker)["_worker_info"] = _Info(worker_id, self._count, seed, self._fetcher.dataset)
        if collate.default_collate_fn_map[torch.Tensor] is collate.collate_tensor_fn:
            collate.default_collate_fn_map[torch.Tensor] = _stack
        rank, world = self._place
        share = (worker_id * world + rank, self._count * world)
        try:
            _Info.was_read = divide_datapipe(self._fetcher.dataset, *share)
            if self._init_fn is not None:
                self._init_fn(worker_id)
        except Exception as error:
            self._failure = error
        self._initial_states = states_of(GLOBALS)

    def __call__(self, request: dict[str, Any]) -> tuple[Any, ...] | None:
        """An `Answer`, or None to an empty request."""
        if "indices" not in request and "number" not in request:
            return None
        state = self._retraced = None
        made: Made | None
        try:
            if self._failure is not None:
                made = Made(error=self._failure)
            elif "indices" in request:
                indices = request["indices"]
                indices = indices.value if isinstance(indices, Sealed) else indices
                made = self._fetcher.fetch(indices, request["key"], request["keys"])
            else:
                made, state = self._continue_stream(request)
        except SystemExit as error:  # In the trainer, it might end the job as a success.
            made = Made(error=RuntimeError(f"DataLoader worker exited unexpectedly: {error!r}"))
        return self._id, made and tuple(made), state, self._retraced, _Info.was_read

    def _continue_stream(self, request: dict[str, Any]) -> tuple[Made | None, Any]:
        """A stream that raises has ended. Its error comes without a state."""
        start = time.perf_counter()
        run, number = request["run"], request["number"]
        try:
            has_ended = self._next[0] == run and self._next[1] <= number and not self._stream
            if self._next != (run, number) and not has_ended:
                self._open(request)
            self._next = (run, number + 1)
            samples = self._stream.next() if self._stream else None
        except Exception as error:
            self._next, self._stream = (run, number + 1), None
            return Made(error=error), None
        if self._stream is None or samples is None:
            ended, self._stream = self._stream, None
            return None, ended.dropped if ended else 0
        if request["raw"]:
            made = Made(samples, None, len(samples), time.perf_counter() - start)
        else:
            key = key_of(self._seed, request["repeats"], self._id, number)
            made = self._fetcher.collate(samples, key, start)
        return made, self._stream.state()

    def _open(self, request: dict[str, Any]) -> None:
        """At an epoch's start, at a resume, and in a worker that replaces another."""
        self._stream = None
        # Later epochs of persistent workers must not depend on how far the last was read ahead,
        # and must keep equal or apart what worker_init_fn has seeded so.
        restore(GLOBALS, self._initial_states)
        for generator in GLOBALS.values() if request["repeats"] else ():
            generator.leap(request["repeats"])
        seed_datapipe(self._fetcher.dataset, request["pipe_seed"])
        reached, state = request["from"]
        if state is None or isinstance(state, Unsaved):
            reached, state = 0, None
        stream = self._streams.open(request["size"], request["drop_last"], state)
        stream.skip(request["number"] - reached)
        self._stream = stream
        if reached == 0 < request["number"] and isinstance(state := stream.state(), dict):
            self._retraced = state


def _stack(batch: Any, *, collate_fn_map: Any = None) -> Any:
    """Stacks into the engine's shared memory. In a worker, torch would fill /dev/shm."""
    first = batch[0]
    is_plain = all(
        type(tensor) is torch.Tensor
        and tensor.dtype == first.dtype
        and tensor.is_cpu
        and not (tensor.requires_grad or tensor.is_nested or tensor.is_quantized)
        and tensor.layout == torch.strided
        for tensor in batch
    )
    if is_plain:
        shape = (len(batch), *first.shape)
        size = math.prod(shape) * first.element_size()
        memory: Any = _native.result_memory(size) if size >= _SMALLEST_SHARED else None
        if isinstance(memory, torch.Tensor):
            return torch.stack(batch, out=memory.view(first.dtype).view(shape))
    info, vars(worker)["_worker_info"] = worker.get_worker_info(), None
    try:
        return collate.collate_tensor_fn(batch, collate_fn_map=collate_fn_map)
    finally:
        vars(worker)["_worker_info"] = info
