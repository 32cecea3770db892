import pytest

from support.videos import write_video
from support.web_server import WebServer


@pytest.fixture(scope="session")
def plain(tmp_path_factory):
    """48 frames of 96 x 64 at 24 a second, with B-frames and a key frame every 12."""
    return write_video(tmp_path_factory.mktemp("video") / "plain.mp4")


@pytest.fixture
def server():
    with WebServer() as running:
        yield running
