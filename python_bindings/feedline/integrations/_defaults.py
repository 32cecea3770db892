"""The hooks that every program has. They import no trainer, and wait for one to be in use."""

from feedline import _hooks
from feedline.integrations._hugging_face import Unannounced
from feedline.integrations._lightning import MissingCallback
from feedline.integrations._packed_rows import CachingModels
from feedline.integrations._replicas import MeshChecks


def install() -> None:
    for hook in (MissingCallback(), Unannounced(), MeshChecks(), CachingModels()):
        _hooks.install(hook)
