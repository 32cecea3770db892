"""What a worker's hooks are told."""

from feedline._worker.hooks import WorkerInfo

__all__ = ["WorkerInfo"]
