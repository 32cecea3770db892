"""Feedline: data pipelines that give every sample once, on any number of ranks."""

from feedline import _native, audio, text, video, vision
from feedline._benchmark import Benchmark, benchmark
from feedline._distributed import DistributedReadingService
from feedline._errors import (
    DataError,
    DistributedError,
    Error,
    StateError,
    StepTimeoutError,
    UnevenError,
    WorkerError,
)
from feedline._file_sources import (
    AudioFolder,
    Csv,
    FileLister,
    ImageFolder,
    Json,
    JsonLines,
    Megatron,
    Npy,
    TextLines,
    TFRecord,
    TokenFile,
    VideoFolder,
    WebDataset,
)
from feedline._iterables import IterableWrapper
from feedline._loader import DataLoader, DataLoader2
from feedline._pipe import Pipe, mix
from feedline._random import rng
from feedline._ranks.launch import launch
from feedline._read_file import ReadFile
from feedline._replay import ReplayBuffer
from feedline._services import InProcessReadingService, ReadingService, SequentialReadingService
from feedline._sources import Range, SequenceWrapper
from feedline._stats import StageStats, Stats
from feedline._tables import Arrow, Parquet, Table
from feedline._workers import MultiProcessingReadingService
from feedline.integrations import _defaults

__version__ = _native.version()
_defaults.install()

__all__ = [
    "Arrow",
    "AudioFolder",
    "Benchmark",
    "Csv",
    "DataError",
    "DataLoader",
    "DataLoader2",
    "DistributedError",
    "DistributedReadingService",
    "Error",
    "FileLister",
    "ImageFolder",
    "InProcessReadingService",
    "IterableWrapper",
    "Json",
    "JsonLines",
    "Megatron",
    "MultiProcessingReadingService",
    "Npy",
    "Parquet",
    "Pipe",
    "Range",
    "ReadFile",
    "ReadingService",
    "ReplayBuffer",
    "SequenceWrapper",
    "SequentialReadingService",
    "StageStats",
    "StateError",
    "Stats",
    "StepTimeoutError",
    "TFRecord",
    "Table",
    "TextLines",
    "TokenFile",
    "UnevenError",
    "VideoFolder",
    "WebDataset",
    "WorkerError",
    "__version__",
    "audio",
    "benchmark",
    "launch",
    "mix",
    "rng",
    "text",
    "video",
    "vision",
]
