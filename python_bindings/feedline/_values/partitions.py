"""The columns that folders such as `kind=ant/` stand for, by the rules of Hive and pyarrow."""

import os
import re
from itertools import takewhile
from urllib.parse import unquote

_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"-?0*[0-9]{1,10}")

Column = list[str | None] | list[int | None]


def partitions(files: list[str], paths: list[str], columns: list[str] | None) -> dict[str, Column]:
    """Each partition column's value for each of `files`, which were found by `paths`.

    The folders that lead to the dataset are not part of it, unless `columns` asks for one.
    """
    folders = [file.split("/")[:-1] for file in files]
    levels = zip(*folders, *(path.split("/") for path in paths), strict=False)
    leading = [] if columns else list(takewhile(lambda names: len(set(names)) == 1, levels))
    found = [_keys_of(each[len(leading) :]) for each in folders]
    names = dict.fromkeys(name for keys in found for name in keys)
    return {
        name: _inferred([keys.get(name) for keys in found])
        for name in names
        if columns is None or name in columns
    }


def _keys_of(folders: list[str]) -> dict[str, str | None]:
    return {
        _unescaped(name): None if text == _NULL else _unescaped(text)
        for name, equals, text in (folder.partition("=") for folder in folders)
        if equals
    }


def _unescaped(text: str) -> str:
    return unquote(os.fsencode(text).decode(errors="replace"))


def _inferred(texts: list[str | None]) -> Column:
    """Numbers, if every text is one that fits in 32 bits."""
    present = {text for text in texts if text is not None}
    if all(_INTEGER.fullmatch(text) and -(2**31) <= int(text) < 2**31 for text in present):
        return [None if text is None else int(text) for text in texts]
    return texts
