"""Native objects that remember how they were made, so that another process can make them again."""

import contextlib
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

from feedline import _native
from feedline._errors import Error


class Recipe:
    """The result of calling `_native.<op>(*args)`. It pickles as that call.

    The garbage collector cannot see what the engine holds, so the engine holds functions weakly and
    the recipe keeps them alive. Whatever runs a native pipe must hold its recipe.
    """

    #: The user's call, as in `Range(3)` or `.batch(2)`. Empty for a step inside an operator.
    _call = ""

    def __init__(self, op: str, *args: Any) -> None:
        self._op = op
        self._args = args
        self._native: Any = getattr(_native, op)(*map(_unwrap, args))

    @property
    def _name(self) -> str:
        """What messages call it: a source's class, or an operator's method."""
        return self._op if next(inputs(self), None) is not None else type(self).__name__

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_native"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        Recipe.__init__(self, self._op, *self._args)


class Inputs(list[Recipe]):
    """An argument that is a list of pipes."""


def inputs(stage: Recipe) -> Iterator[Recipe]:
    for argument in stage._args:
        if isinstance(argument, Recipe):
            yield argument
        elif isinstance(argument, Inputs):
            yield from argument


def previous(stage: Recipe) -> Recipe | None:
    """What the operator was called on. A source and a `mix` have nothing before them."""
    return first if isinstance(first := stage._args[0], Recipe) else None


def with_inputs(stage: Recipe, swap: Callable[[Recipe], Recipe]) -> Recipe:
    """The same stage, made again over `swap(input)` for each of its inputs."""

    def swapped(argument: Any) -> Any:
        if isinstance(argument, Inputs):
            return Inputs(map(swap, argument))
        return swap(argument) if isinstance(argument, Recipe) else argument

    copy = object.__new__(type(stage))
    copy.__setstate__({**stage.__getstate__(), "_args": tuple(map(swapped, stage._args))})
    return copy


def values(stage: Recipe) -> list[Any]:
    """A stage's arguments other than its inputs."""
    return [argument for argument in stage._args if not isinstance(argument, Recipe | Inputs)]


def functions(stage: Recipe) -> list[Any]:
    """The functions that a stage calls wherever it runs, in workers too."""
    return list(filter(callable, stage._args))


def stages(pipe: Recipe) -> list[Recipe]:
    """Each stage once, after its inputs. A sum of many pipes is too deep for recursion."""
    found: dict[int, Recipe] = {}
    path = [(pipe, inputs(pipe))]
    while path:
        stage, rest = path[-1]
        source = next((source for source in rest if id(source) not in found), None)
        if source is None:
            found[id(stage)] = path.pop()[0]
        else:
            path.append((source, inputs(source)))
    return list(found.values())


class Retired:
    """Keeps pipes that were replaced alive for as long as the engine may still run them."""

    def __init__(self) -> None:
        self._pipes: set[Recipe] = set()

    def add(self, pipes: Iterable[Recipe]) -> None:
        self._pipes.update(pipes)
        self.prune()

    def prune(self) -> None:
        self._pipes = {pipe for pipe in self._pipes if _native.is_in_use(pipe._native)}

    def __reduce__(self) -> tuple[Any, ...]:
        return Retired, ()


class RankLocal:
    """An argument that only the rank's own process uses, so that workers need not receive it.

    A pickler for workers reduces it to `RankLocal(left_behind)`. Any other keeps the value.
    """

    def __init__(self, value: object) -> None:
        self.value = value


def left_behind(*_: object) -> NoReturn:
    """What stands for a `RankLocal` argument in a worker."""
    raise Error("this part of the pipe runs only in the rank's own process")


def _unwrap(argument: Any) -> Any:
    if isinstance(argument, Recipe):
        return argument._native
    if isinstance(argument, Inputs):
        return [recipe._native for recipe in argument]
    if isinstance(argument, RankLocal):
        argument = argument.value
    if callable(argument):
        with contextlib.suppress(TypeError):  # Some, such as `itemgetter`, have no weak references.
            return weakref.proxy(argument)
    return argument
