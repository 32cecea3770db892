import os
from pathlib import Path

from support.stores import Hub
from support.web_server import WebServer

for name in list(os.environ):
    if name.lower().endswith("_proxy"):
        del os.environ[name]
server = WebServer()
hub = Hub(WebServer(), WebServer())
hub.commit({"data/train-0.jsonl": b'{"text": "a document"}\n'}, "v2")
os.environ.update(AWS_ENDPOINT_URL_S3=server.url, HF_ENDPOINT=hub.server.url, HOME=str(Path.cwd()))
# This server cannot list files.
REPLACE = {"https://example.org": server.url, "*.jsonl": "a.jsonl"}

for shard in Path().glob("train-*.tar"):
    server.put(shard.name, shard.read_bytes())
server.put("corpus/2024/a.jsonl.zst", b'{"text": "a document"}\n')
