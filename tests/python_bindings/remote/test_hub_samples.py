"""Files on the Hub that samples name, so that nothing can be looked up before the pipe runs."""

import os
import signal
import time
import warnings

import numpy as np
import pytest

import feedline as fl
from feedline import audio, video
from support import sounds, videos
from support.stores import Hub

ROOT = "hf://datasets/acme/corpus"
#: They fill one page of the stand-in's listing in each folder.
NAMES = [f"{folder}/{n}" for folder in ("a", "b[0]") for n in range(3)]


@pytest.fixture
def hub(server, other_server, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    return Hub(server, other_server)


def push_sounds(hub, length):
    """A sound's length shows its commit. The process remembers commits, so each is new."""
    files = {name: sounds.encode(sounds.voice(length), "WAV") for name in NAMES}
    return hub.commit(files | {"stamp": os.urandom(8)})


def counts(hub):
    return [len(hub.requests(route)) for route in ("revision", "tree", "resolve")]


def slow_down_listings(hub):
    """So that others want the answer while one waits for it."""
    answer = hub.server.route

    def slowly(seen):
        time.sleep(0.1 if "/api/" in seen.path else 0)
        return answer(seen)

    hub.server.route = slowly


def test_sounds_stay_at_one_commit_and_each_folder_is_listed_once(hub):
    push_sounds(hub, 100)
    slow_down_listings(hub)
    paths = fl.SequenceWrapper([f"{ROOT}/{name}" for name in NAMES * 4])
    pipe = paths.map(audio.Decode()).map(audio.PadOrTrim(150))
    with fl.DataLoader(pipe, tensors="numpy") as loader:
        for _ in range(2):
            assert [sound[0, 100:].any() for sound in loader] == [False] * 24
            push_sounds(hub, 200)
    assert counts(hub) == [1, 2, 6]
    assert audio.Decode()(f"{ROOT}/a/0").shape == (1, 200)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_push_since_the_job_started_is_one_warning_as_ranks_may_then_differ(hub, workers):
    sha = push_sounds(hub, 100)

    def warnings_from(root):
        pipe = fl.SequenceWrapper([f"{root}/{name}" for name in NAMES]).map(fl.ReadFile())
        service = fl.MultiProcessingReadingService(workers) if workers else None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            with fl.DataLoader(pipe, reading_service=service) as loader:
                assert len(list(loader)) == len(NAMES)
        return [str(warning.message) for warning in caught]

    assert warnings_from(ROOT) == []
    hub.last_modified = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime())
    (warning,) = warnings_from(ROOT)
    assert f"Write acme/corpus@{sha} in the paths" in warning
    assert "expand=lastModified" in hub.requests("revision")[-1].target
    assert warnings_from(f"{ROOT}@{push_sounds(hub, 200)}") == []


def test_videos_stay_at_one_commit_and_a_commits_folder_is_not_listed_for_info(hub, tmp_path):
    old, new = (videos.write_video(tmp_path / f"{n}.mp4", frames=n).read_bytes() for n in (4, 8))
    sha = hub.commit({"a.mp4": old, "b.mp4": old, "stamp": os.urandom(8)})
    decode = video.Decode(2, start="uniform")
    assert np.array_equal(decode(f"{ROOT}/a.mp4"), decode(old))
    hub.commit({"a.mp4": new, "b.mp4": new})
    assert np.array_equal(decode(f"{ROOT}/b.mp4"), decode(old))
    assert not np.array_equal(decode(old), decode(new))
    assert video.info(f"{ROOT}@{sha}/b.mp4")["frames"] == 4
    assert counts(hub) == [1, 1, 2]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("/a/9", "no such file"),
        ("/c/0", "no such file"),
        ("/a", "names a folder"),
        ("/a/", "names a folder"),
        ("", "names a folder"),
        ("@v9/a/0", "no revision v9"),
        ("/../a/0", "Write hf://datasets/OWNER/NAME"),
    ],
)
def test_a_wrong_path_spoils_only_its_sample(hub, path, message):
    push_sounds(hub, 100)
    decode = audio.Decode()
    with pytest.raises(fl.DataError, match=message):
        decode(ROOT + path)
    assert decode(f"{ROOT}/a/0").shape == (1, 100)


def test_a_refusal_is_not_skipped_nor_remembered(hub):
    push_sounds(hub, 100)
    pipe = fl.SequenceWrapper([f"{ROOT}/a/0"]).map(audio.Decode())
    hub.token = "hf_notarealtoken"
    with pytest.raises(fl.DataError, match="set HF_TOKEN"):
        list(fl.DataLoader(pipe, on_error="skip"))
    hub.token = None
    assert len(list(pipe)) == 1


@pytest.mark.filterwarnings("ignore:.*worker")
def test_workers_share_one_commit_and_listing_even_with_their_successors(hub):
    push_sounds(hub, 100)
    slow_down_listings(hub)
    read, decode = fl.ReadFile(), audio.Decode()

    def lengths(path):
        return os.getpid(), decode(read(path)).shape[1], decode(path).shape[1]

    pipe = fl.SequenceWrapper([f"{ROOT}/{name}" for name in NAMES * 2]).map(lengths)
    service = fl.MultiProcessingReadingService(2)
    with fl.DataLoader(pipe, reading_service=service, tensors="numpy") as loader:
        first = list(loader)
        push_sounds(hub, 200)
        killed = first[0][0]
        os.kill(killed, signal.SIGKILL)
        deadline, later = time.monotonic() + 60, []
        while len({pid for pid, *_ in first + later}) < 3 and time.monotonic() < deadline:
            later += loader
    assert len({pid for pid, *_ in first + later}) == 3
    assert {tuple(both) for _, *both in first + later} == {(100, 100)}
    assert counts(hub)[:2] == [1, 2]
