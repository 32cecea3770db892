"""Datapipes that list, open, check and save files, on this machine or elsewhere."""

import hashlib
import importlib
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from torch.utils.data import IterDataPipe
from torch.utils.data.datapipes.iter import IterableWrapper
from torch.utils.data.datapipes.utils.common import StreamWrapper, match_masks

from feedline.torchdata._operators.base import (
    Function,
    ItemWise,
    SameLength,
    Source,
    Stage,
    functional,
    no_length,
)

_CHUNK_BYTES = 1 << 20


def needed(package: str, user: str) -> Any:
    """An optional package."""
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{user} needs the package `{package}`. Run: pip install {package}", name=package
        ) from error


def checked_hash_type(hash_type: str) -> str:
    if hash_type not in ("sha256", "md5"):
        raise ValueError(f"Invalid hash_type requested: {hash_type!r} is not 'sha256' or 'md5'")
    return hash_type


def digest_of(data: Any, hash_type: str) -> str:
    """Of text, bytes, or the rest of a stream."""
    digest = hashlib.new(hash_type, usedforsecurity=False)
    if isinstance(data, str | bytes | bytearray):
        chunks: Any = [data]
    elif hasattr(data, "read"):
        chunks = iter(lambda: data.read(_CHUNK_BYTES) or None, None)
    else:
        chunks = data
    for chunk in chunks:
        digest.update(chunk.encode() if isinstance(chunk, str) else chunk)
    return digest.hexdigest()


def check_digest(path: str, digest: str, hash_dict: dict[str, str]) -> None:
    if path not in hash_dict:
        raise RuntimeError(f"Unspecified hash for file {path}")
    if digest != hash_dict[path]:
        raise RuntimeError(
            f"The computed hash {digest} of {path} does not match the expected {hash_dict[path]}"
        )


@functional("check_hash")
class HashCheckerIterDataPipe(ItemWise):
    """Passes each `(path, data or stream)` on if its hash is `hash_dict[path]`, and else raises.

    Hashing reads a stream to its end, and `rewind` seeks back to its start.
    """

    def __init__(
        self,
        source_datapipe: Source,
        hash_dict: dict[str, str],
        hash_type: str = "sha256",
        rewind: bool = True,
    ) -> None:
        super().__init__(source_datapipe)
        self.hash_dict = hash_dict
        self.hash_type = checked_hash_type(hash_type)
        self.rewind = rewind

    def _apply(self, item: Any) -> Any:
        path, data = item
        check_digest(path, digest_of(data, self.hash_type), self.hash_dict)
        if isinstance(data, str | bytes | bytearray):
            return path, data
        if self.rewind:
            data.seek(0)
        return path, data if isinstance(data, StreamWrapper) else StreamWrapper(data)


@functional("save_to_disk")
class SaverIterDataPipe(ItemWise):
    """Writes each `(name, data)` to `filepath_fn(name)`, and yields that path."""

    def __init__(
        self, source_datapipe: Source, mode: str = "w", filepath_fn: Function | None = None
    ) -> None:
        super().__init__(source_datapipe)
        self.mode = mode if "w" in mode or "a" in mode else f"w{mode}"
        self.filepath_fn = filepath_fn

    def _open(self, path: Any) -> Any:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        return Path(path).open(self.mode)

    def _apply(self, item: Any) -> Any:
        name, data = item
        path = name if self.filepath_fn is None else self.filepath_fn(name)
        with self._open(path) as file:
            file.write(data)
        return path


def _file_system(url: str, options: dict[str, Any]) -> tuple[Any, str]:
    found: tuple[Any, str] = needed("fsspec", "This datapipe").core.url_to_fs(url, **options)
    return found


@functional("list_files_by_fsspec")
class FSSpecFileListerIterDataPipe(Stage):
    """The entries of each folder or URL in `root` whose whole path fits `masks`, sorted.

    Further keywords go to the file system.
    """

    def __init__(
        self, root: str | Sequence[str] | Source, masks: str | list[str] = "", **kwargs: Any
    ) -> None:
        roots = [root] if isinstance(root, str) else root
        super().__init__(roots if isinstance(roots, IterDataPipe) else IterableWrapper(roots))
        self.masks = masks
        self.kwargs = kwargs

    def __iter__(self) -> Iterator[Any]:
        for root in self.source_datapipe:
            files, path = _file_system(root, self.kwargs)
            if files.isfile(path):
                yield root
                continue
            scheme = root[: root.index("://") + 3] if "://" in root else ""
            for name in sorted(files.ls(path, detail=False)):
                if match_masks(name, self.masks):
                    yield name if name.startswith(scheme) else scheme + name


@functional("open_files_by_fsspec")
class FSSpecFileOpenerIterDataPipe(ItemWise):
    """Yields `(url, stream)`. Further keywords go to the file system."""

    def __init__(
        self,
        source_datapipe: Source,
        mode: str = "r",
        *,
        kwargs_for_open: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(source_datapipe)
        self.mode = mode
        self.kwargs_for_open = kwargs_for_open or {}
        self.kwargs = kwargs

    def _apply(self, item: Any) -> Any:
        files, path = _file_system(item, self.kwargs)
        return item, StreamWrapper(files.open(path, self.mode, **self.kwargs_for_open))


@functional("save_by_fsspec")
class FSSpecSaverIterDataPipe(SaverIterDataPipe):
    """`save_to_disk` for any file system of fsspec, which takes the further keywords."""

    def __init__(
        self,
        source_datapipe: Source,
        mode: str = "w",
        filepath_fn: Function | None = None,
        *,
        kwargs_for_open: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(source_datapipe, mode, filepath_fn)
        self.kwargs_for_open = kwargs_for_open or {}
        self.kwargs = kwargs

    def _open(self, path: Any) -> Any:
        files, inner = _file_system(path, self.kwargs)
        return files.open(inner, self.mode, **self.kwargs_for_open)


@functional("read_from_remote")
@functional("read_from_http")
class HTTPReaderIterDataPipe(SameLength):
    """Yields `(url, stream)`. Further keywords go to `requests`.

    With `skip_on_error`, a URL that fails is a warning and is left out.
    """

    def __init__(
        self,
        source_datapipe: Source,
        timeout: float | None = None,
        skip_on_error: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(source_datapipe)
        self.timeout = timeout
        self.skip_on_error = skip_on_error
        self.query_params = kwargs

    def __iter__(self) -> Iterator[Any]:
        requests = needed("requests", "HttpReader")
        for url in self.source_datapipe:
            if str(url).startswith(("https://drive.google.com/", "https://docs.google.com/")):
                raise NotImplementedError(
                    f"feedline.torchdata cannot read Google Drive, as in {url}. Download the file "
                    "with gdown, and read it with open_files()."
                )
            try:
                with requests.Session() as session:
                    reply = session.get(url, timeout=self.timeout, stream=True, **self.query_params)
                reply.raise_for_status()
            except Exception as error:
                if not self.skip_on_error:
                    raise
                warnings.warn(f"{error}, skipping...", stacklevel=2)
                continue
            yield url, StreamWrapper(reply.raw)


class HuggingFaceHubReaderIterDataPipe(Source):
    """The rows of `datasets.load_dataset(dataset, **config_kwargs)`, streamed by default."""

    def __init__(self, dataset: str, **config_kwargs: Any) -> None:
        needed("datasets", "HuggingFaceHubReader")
        self.dataset = dataset
        self.config_kwargs = {"streaming": True, **config_kwargs}

    def __iter__(self) -> Iterator[Any]:
        datasets = needed("datasets", "HuggingFaceHubReader")
        yield from datasets.load_dataset(path=self.dataset, **self.config_kwargs)

    def __len__(self) -> int:
        raise no_length(self)
