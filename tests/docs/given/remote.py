import os
from pathlib import Path

from support.web_server import WebServer

for name in list(os.environ):
    if name.startswith(("AWS_", "S3_")) or name.lower().endswith("_proxy"):
        del os.environ[name]
server = WebServer()
os.environ.update(AWS_ENDPOINT_URL_S3=server.url, HOME=str(Path.cwd()))
# This server cannot list files.
REPLACE = {"https://example.org": server.url, "*.jsonl": "a.jsonl"}

for shard in Path().glob("train-*.tar"):
    server.put(shard.name, shard.read_bytes())
server.put("corpus/2024/a.jsonl.zst", b'{"text": "a document"}\n')
