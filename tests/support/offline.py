"""Keeps the tests, and the processes that they start, away from real clouds and credentials."""

import os
import socket

# A port of our own on which nothing listens, so that every connection is refused.
_closed = socket.socket()
_closed.bind(("127.0.0.1", 0))
NOWHERE = f"http://127.0.0.1:{_closed.getsockname()[1]}"

_CLOUDS = ("AWS_", "S3_", "GOOGLE_", "GCE_", "CLOUDSDK_", "FSSPEC_", "HF_TOKEN", "HUGGING_FACE_")
_SETTINGS = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": NOWHERE,
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "BOTO_CONFIG": os.devnull,
    "NO_GCE_CHECK": "true",
    "CLOUDSDK_CONFIG": os.devnull,
    "STORAGE_EMULATOR_HOST": NOWHERE,
    "HF_ENDPOINT": NOWHERE,
    "HF_TOKEN_PATH": os.devnull,
    "HF_HUB_OFFLINE": "1",
}


def go_offline() -> None:
    """Call it before any library is imported, since some read their variables then."""
    for name in list(os.environ):
        if name.startswith(_CLOUDS):
            del os.environ[name]
    os.environ.update(_SETTINGS)
