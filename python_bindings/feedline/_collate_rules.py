"""The rules that users have added to torch's `default_collate_fn_map`, which `collate` obeys."""

from __future__ import annotations

import contextlib
import functools
import importlib
import pickle
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from feedline import _native
from feedline._errors import WorkerError

Rule = Callable[..., Any]

_MODULE = "torch.utils.data._utils.collate"
#: The rules that torch comes with, by the name of their type. NumPy's scalars are a tuple of types.
_TORCHS_OWN = {
    "Tensor": "collate_tensor_fn",
    "ndarray": "collate_numpy_array_fn",
    None: "collate_numpy_scalar_fn",
    "float": "collate_float_fn",
    "int": "collate_int_fn",
    "str": "collate_str_fn",
    "bytes": "collate_str_fn",
}

_told: list[tuple[Any, Rule]] = []


def _registry() -> dict[Any, Rule]:
    """Nobody has added a rule unless torch is imported."""
    return getattr(sys.modules.get(_MODULE), "default_collate_fn_map", {})


def _is_added(kind: Any) -> bool:
    rule = _registry().get(kind)
    own = _TORCHS_OWN.get(getattr(kind, "__name__", None), "")
    return rule is not None and rule is not getattr(sys.modules[_MODULE], own, None)


def rule_for(first: object) -> Rule | None:
    """What torch would call for a batch that starts with `first`, unless the engine does that."""
    rules = _registry()
    matches = (kind for kind in rules if isinstance(first, kind))
    kind = type(first) if type(first) in rules else next(matches, None)
    # torch's rule for arrays hands them on to the one for tensors.
    is_array = getattr(kind, "__name__", None) == "ndarray"
    if _is_added(kind) or (is_array and _is_added(sys.modules["torch"].Tensor)):
        return functools.partial(rules[kind], collate_fn_map=rules)
    return None


def refresh() -> None:
    """Tells the engine which values may have a rule, so that it collates others without the GIL."""
    rules = list(_registry().items())
    if rules == _told:
        return
    examples: list[object] = []
    if any(_is_added(kind) for kind, _ in rules):
        arrays = [sys.modules[name].zeros(0) for name in ("numpy", "torch") if name in sys.modules]
        natives: list[object] = [None, False, 0, 0.0, "", b"", [], (), {}, *arrays]
        examples = [object(), *(value for value in natives if rule_for(value))]
    _native.set_collate_rules(examples)
    _told[:] = rules


class AddedRules:
    """Part of a stage that collates. Its pickle brings the rules to another process."""

    def __init__(self, pickles: tuple[tuple[bytes, bytes], ...] = ()) -> None:
        for pickled_kind, pickled_rule in pickles:
            importlib.import_module(_MODULE)
            if not _is_added(kind := pickle.loads(pickled_kind)):
                _registry()[kind] = pickle.loads(pickled_rule)
        refresh()

    def __reduce__(self) -> tuple[Any, ...]:
        from feedline._values.pickling import dumps

        pickles = []
        for kind in filter(_is_added, _registry()):
            # What cannot travel matters only to a pipe that has values of that type.
            try:
                rule = dumps(_registry()[kind])
            except Exception as error:
                rule = dumps(functools.partial(_left_behind, str(error)))
            with contextlib.suppress(Exception):
                pickles.append((dumps(kind), rule))
        return AddedRules, (tuple(pickles),)


def _left_behind(reason: str, batch: list[object], **_: object) -> NoReturn:
    raise WorkerError(
        f"the rule for {type(batch[0]).__name__} in default_collate_fn_map cannot be sent to the "
        f"workers: {reason}. Define it in a module that they can import."
    )
