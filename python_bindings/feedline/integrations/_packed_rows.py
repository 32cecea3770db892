"""Notices a Transformers model that attends across the documents of `CausalLM`'s rows.

Eager and SDPA attention find the documents by their `position_ids`, but only in a call without a
key-value cache, and a model makes a cache by default.
"""

from __future__ import annotations

import gc
import sys
import warnings
import weakref
from collections.abc import Mapping
from typing import Any

from feedline import _hooks
from feedline._loader import DataLoader
from feedline._recipe import functions, stages
from feedline.text import CausalLM


class CachingModels(_hooks.Hook):
    def __init__(self) -> None:
        self._seen: weakref.WeakSet[Any] = weakref.WeakSet()

    def iterate(self, loader: DataLoader, steps: Any) -> Any:
        library = sys.modules.get("transformers.modeling_utils")
        if library is None or loader in self._seen:
            return steps
        self._seen.add(loader)
        called = (function for stage in stages(loader.pipe) for function in functions(stage))
        if any(isinstance(function, CausalLM) for function in called):
            # Nothing ties a loader to its model, so models are found through their class.
            for model in gc.get_objects():
                if issubclass(type(model), library.PreTrainedModel) and self._is_at_risk(model):
                    self._seen.add(model)
                    _FirstPackedCall(model)
        return steps

    def _is_at_risk(self, model: Any) -> bool:
        config = getattr(model, "config", None)
        return (
            bool(getattr(config, "use_cache", False))
            and "flash" not in str(getattr(config, "_attn_implementation", ""))
            and model.base_model is model
            and model not in self._seen
        )


class _FirstPackedCall:
    """Looks at a model's first call with packed rows, and then leaves the model."""

    def __init__(self, model: Any) -> None:
        self._handle = model.register_forward_hook(self, with_kwargs=True)

    def __call__(self, model: Any, _: Any, arguments: dict[str, Any], output: Any) -> None:
        if "cu_seq_lens_q" not in arguments:
            return
        self._handle.remove()
        cache = sys.modules["transformers.cache_utils"].Cache
        parts = output.values() if isinstance(output, Mapping) else output
        if arguments.get("attention_mask") is None and any(isinstance(p, cache) for p in parts):
            warnings.warn(
                f"{type(model).__name__} keeps a key-value cache, so it attends across the "
                "documents of each packed row. Call the model with use_cache=False, or set "
                "model.config.use_cache = False.",
                stacklevel=2,
            )
