"""Fixtures that keep tests of remote files on this machine, and a real S3 server for them."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.offline import NOWHERE
from support.prerequisites import missing
from support.web_server import WebServer, free_port


@pytest.fixture
def server(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> Iterator[WebServer]:
    """A web server that is also the S3 endpoint, with no proxy, credentials or cache in sight."""
    for name in list(os.environ):
        ours = name.startswith(("FEEDLINE_DOWNLOAD_", "CURL_", "SSL_CERT_"))
        if ours or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("AWS_CONFIG_FILE")
    monkeypatch.delenv("AWS_SHARED_CREDENTIALS_FILE")
    with WebServer() as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        yield server


@pytest.fixture
def only_loopback(server: WebServer, monkeypatch: pytest.MonkeyPatch) -> None:
    """Whatever else a cloud's library might ask for goes to a proxy that refuses it."""
    monkeypatch.setenv("http_proxy", NOWHERE)
    monkeypatch.setenv("https_proxy", NOWHERE)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def other_server() -> Iterator[WebServer]:
    with WebServer() as server:
        yield server


@dataclass
class Minio:
    url: str
    key_id = "feedline-test"
    secret = "not-a-real-secret"

    def put(self, path: str, data: bytes = b"") -> None:
        """Makes a bucket or an object. `path` is encoded already, and may hold a curl range."""
        command = ["curl", "--disable", "--silent", "--fail", "--noproxy", "*", "--request", "PUT"]
        command += ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{self.key_id}:{self.secret}"]
        command += ["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
        command += ["--data-binary", "@-", f"{self.url}/{path}"]
        subprocess.run(command, input=data, check=True, timeout=60)


@pytest.fixture(scope="module")
def minio(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Minio]:
    """A MinIO server on loopback with the empty bucket "data"."""
    program = shutil.which("minio")
    if not program or not shutil.which("curl"):
        missing("needs curl, and minio on PATH (see scripts/install-minio)")
    folder = tmp_path_factory.mktemp("minio")
    address = f"127.0.0.1:{free_port()}"
    environment = {"HOME": str(folder), "MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
    environment |= {"MINIO_ROOT_USER": Minio.key_id, "MINIO_ROOT_PASSWORD": Minio.secret}
    environment |= {"MINIO_CI_CD": "on"}  # It then takes less memory.
    command = [program, "server", "--quiet", "--address", address, str(folder / "disk")]
    with subprocess.Popen(command, env=environment) as process:
        try:
            yield _when_ready(Minio(f"http://{address}"))
        finally:
            process.kill()


def _when_ready(minio: Minio) -> Minio:
    deadline = time.monotonic() + 60
    while True:
        try:
            minio.put("data")
            return minio
        except subprocess.CalledProcessError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)
