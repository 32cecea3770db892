"""What the reading services and the engine's run share."""

from dataclasses import dataclass, field

from feedline.torchdata._engine.replicas import Hooks


@dataclass
class Demands:
    """What the built-in reading services ask of the engine."""

    workers: int = 0
    start_method: str = "fork"
    prefetch: int = 0
    hooks: Hooks = field(default_factory=Hooks)
    #: How long to wait for other ranks, or None if this process reads everything itself.
    rank_timeout: float | None = None
