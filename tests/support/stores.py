"""Stand-ins for the Hugging Face Hub and Google Cloud Storage, on loopback web servers."""

import hashlib
import json
import re
from collections import deque
from urllib.parse import quote, unquote, urlencode, urlsplit

from support.web_server import Fault, Seen, WebServer

PAGE = 3


def as_json(value: object, headers: dict[str, str] | None = None) -> Fault:
    headers = {"Content-Type": "application/json", **(headers or {})}
    return Fault(200, headers, json.dumps(value).encode())


class Hub:
    """The dataset acme/corpus. Its files are behind signed URLs on `cdn`."""

    def __init__(self, server: WebServer, cdn: WebServer) -> None:
        self.server, self.cdn = server, cdn
        self.commits: dict[str, dict[str, bytes]] = {}
        self.branches: dict[str, str] = {}
        self.last_modified = "2024-02-29T23:59:59.000Z"
        self.token: str | None = None
        #: Changing it expires all signed URLs.
        self.signature = "first-signature"
        #: What the next requests for files get in place of a redirect.
        self.faults: deque[Fault] = deque()
        cdn.route = self._check_signature
        server.route = self._answer

    def commit(self, files: dict[str, bytes], branch: str = "main") -> str:
        sha = self.branches[branch] = hashlib.sha1(repr(files).encode()).hexdigest()
        self.commits[sha] = files
        for data in files.values():
            self.cdn.put(f"blobs/{_oid(data)}", data)
        return sha

    def requests(self, route: str) -> list[Seen]:
        return [seen for seen in self.server.seen if f"/{route}/" in seen.target]

    def _check_signature(self, seen: Seen) -> Fault | None:
        return None if seen.query.get("Signature") == self.signature else Fault(403)

    def _answer(self, seen: Seen) -> Fault | None:
        if seen.path.startswith("/blobs/"):
            return self._check_signature(seen)
        if self.token and seen.headers.get("authorization") != f"Bearer {self.token}":
            return Fault(401, {"X-Error-Code": "RepoNotFound"})
        target = urlsplit(seen.target).path
        if "/acme/old-name/" in target:
            return Fault(307, {"Location": seen.target.replace("old-name", "corpus")})
        parts = re.fullmatch(r"(?:/api)?/datasets/acme/corpus/(\w+)/([^/]+)/?(.*)", target)
        if not parts:
            return Fault(404, {"X-Error-Code": "RepoNotFound"})
        route, revision, path = map(unquote, parts.groups())
        sha = self.branches.get(revision, revision)
        if sha not in self.commits:
            return Fault(404, {"X-Error-Code": "RevisionNotFound"})
        if route == "revision":
            return as_json({"sha": sha, "lastModified": self.last_modified})
        if route == "tree":
            return self._tree(self.commits[sha], path, seen)
        if self.faults:
            return self.faults.popleft()
        if path not in self.commits[sha]:
            return Fault(404, {"X-Error-Code": "EntryNotFound"})
        blob = _oid(self.commits[sha][path])
        return Fault(302, {"Location": f"{self.cdn.url}/blobs/{blob}?Signature={self.signature}"})

    def _tree(self, files: dict[str, bytes], folder: str, seen: Seen) -> Fault:
        entries = {}
        for path, data in files.items():
            entries[path] = {"type": "file", "path": path, "size": len(data), "oid": _oid(data)}
            while path := path.rpartition("/")[0]:
                entries[path] = {"type": "directory", "path": path, "size": 0, "oid": "0"}
        if folder and folder not in entries:
            return Fault(404, {"X-Error-Code": "EntryNotFound"})
        below = re.escape(folder and f"{folder}/") + (
            ".+" if "recursive" in seen.query else "[^/]+"
        )
        listed = [entry for path, entry in entries.items() if re.fullmatch(below, path)]
        end = int(seen.query.get("cursor", 0)) + PAGE
        more = f"{self.server.url}{quote(seen.path)}?{urlencode(seen.query | {'cursor': end})}"
        link = {"Link": f'<{more}>; rel="next"'} if end < len(listed) else {}
        return as_json(listed[end - PAGE : end], link)


def _oid(data: bytes) -> str:
    return hashlib.sha1(b"blob" + data).hexdigest()


class Gcs:
    """The bucket "data". With `tokens`, it is private."""

    _ROUTE = "/storage/v1/b/data/o"

    def __init__(self, server: WebServer) -> None:
        self.server = server
        self.objects: dict[str, dict[str, str]] = {}
        self.tokens: set[str] | None = None
        self._generation = 1_700_000_000_000_000
        server.route = self._answer

    def put(self, key: str, data: bytes) -> None:
        self._generation += 1
        self.objects[key] = {
            "name": key,
            "size": f"{len(data)}",
            "generation": f"{self._generation}",
        }
        self.server.put(f"{self._ROUTE[1:]}/{key}", data)

    def _answer(self, seen: Seen) -> Fault:
        token = seen.headers.get("authorization", "").removeprefix("Bearer ")
        if self.tokens is not None and token not in self.tokens:
            return Fault(401)
        if seen.path == self._ROUTE:
            return self._list(seen.query)
        key = urlsplit(seen.target).path.removeprefix(f"{self._ROUTE}/")
        if "/" in key or not (found := self.objects.get(unquote(key))):
            return Fault(404)
        if seen.query.get("alt") == "media":
            return Fault(headers={"x-goog-generation": found["generation"]})
        return as_json(found)

    def _list(self, query: dict[str, str]) -> Fault:
        prefix = query.get("prefix", "")
        shown = re.compile(re.escape(prefix) + ("[^/]*/?" if "delimiter" in query else ".*"))
        names = sorted({found[0] for key in self.objects if (found := shown.match(key))})
        start = int(query.get("pageToken", 0))
        end = start + int(query.get("maxResults", PAGE))
        page = {
            "items": [self.objects[name] for name in names[start:end] if name in self.objects],
            "prefixes": [name for name in names[start:end] if name not in self.objects],
            "nextPageToken": str(end) if end < len(names) else None,
        }
        return as_json({field: value for field, value in page.items() if value})
