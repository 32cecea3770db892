"""Answers the engine's questions about credentials and files, on its background threads."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

from feedline import _native
from feedline._errors import DataError
from feedline._storage import credentials, file_systems

_QUESTIONS: dict[str, Callable[..., object]] = {
    "aws": credentials.aws,
    "google": credentials.google,
    "check": file_systems.check,
    "stat": file_systems.stat,
    "list": file_systems.entries,
    "read": file_systems.read,
}
_LASTING = (
    *(FileNotFoundError, IsADirectoryError, PermissionError),
    *(AttributeError, ImportError, LookupError, NotImplementedError, TypeError, ValueError),
)
_SECRET_OPTION = re.compile(
    "key|pass|secret|token|credential|connection_string|authorization", re.IGNORECASE
)


def answer(question: list[Any]) -> tuple[str, object]:
    """A verdict, and the result or the message that goes with it."""
    name, *arguments = (os.fsdecode(x) if isinstance(x, bytes) else x for x in question)
    try:
        return "done", _QUESTIONS[name](*arguments)
    except file_systems.UnknownSchemeError as error:
        verdict, message = "unknown", str(error)
    except DataError as error:
        verdict, message = "bad file", str(error)
    except Exception as error:
        verdict = "refused" if isinstance(error, _LASTING) else "transient"
        message = f"{type(error).__name__}: {error}".strip()
    for secret in _secrets(arguments[0] if arguments else ""):
        # A password as short as "a" would spoil every word.
        message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", message)
    return verdict, re.sub(r"\w+://[^\s'\"]+", lambda url: _shown(url[0]), message)


def _shown(url: str) -> str:
    return _native.without_secrets(url.encode(errors="backslashreplace")).decode()


def _secrets(url: str) -> Iterator[str]:
    """What a library's message might repeat: parts of the URL, and options in fsspec's settings."""
    for pattern in (r"://[^/:]*:([^/]+)@", r"\?(.*=.*)"):
        if found := re.search(pattern, url):
            yield from (found[1], unquote(found[1]))
    yield from _secrets_in(getattr(sys.modules.get("fsspec.config"), "conf", {}))


def _secrets_in(options: dict[Any, Any]) -> Iterator[str]:
    for option, value in options.items():
        if isinstance(value, dict):
            yield from _secrets_in(value)
        elif isinstance(value, str) and value and _SECRET_OPTION.search(str(option)):
            yield value
