"""ReadFile and zips on a server."""

import pytest

import feedline as fl
from support.files import zipped
from support.web_server import Fault

LARGE = bytes(range(256)) * 3000


def test_each_file_is_one_request_on_a_kept_connection(server):
    files = {"a b.jpg": b"first", "50%#?.jpg": LARGE, "%2e%2e/x": b"inside", "empty": b""}
    for name, data in files.items():
        server.put(f"train/{name}", data)
    pipe = fl.IterableWrapper(list(files)).map(fl.ReadFile(f"{server.url}/train?token=hidden"))
    assert list(fl.DataLoader(pipe, reading_service=fl.InProcessReadingService(0))) == [
        *files.values()
    ]
    assert [seen.target.endswith("?token=hidden") for seen in server.seen] == [True] * 4
    assert len({seen.port for seen in server.seen}) == 1


def test_paths_may_be_urls_without_a_root_and_keys_under_a_bucket(server):
    url = server.put("bucket/train/a", LARGE)
    server.faults.append(Fault(cut_after=1000))
    assert fl.ReadFile()(url) == LARGE
    assert fl.ReadFile("s3://bucket/train")("a") == LARGE
    with pytest.raises(fl.DataError, match="leaves the root"):
        fl.ReadFile("s3://bucket/val")("../train/a")
    with pytest.raises(fl.DataError, match="max_record_bytes"):
        fl.ReadFile(max_record_bytes=len(LARGE) - 1)(url)


def test_a_missing_file_is_named_without_secrets_and_can_be_skipped(server):
    server.put("a", b"first")
    pipe = fl.IterableWrapper(["gone", "a"]).map(fl.ReadFile(f"{server.url}/?token=hidden"))
    with pytest.raises(fl.DataError, match=f"{server.url}/gone: .*404") as raised:
        list(pipe)
    assert "hidden" not in str(raised.value)
    assert list(fl.DataLoader(pipe, on_error="skip")) == [b"first"]


@pytest.mark.parametrize("secret", ["sesame/hunter2", "sesame?hunter2", "sesame/a+b/hunter2"])
def test_keys_in_a_url_are_not_shown_though_they_were_not_encoded(secret):
    for use in [fl.ReadFile(), fl.TextLines]:
        with pytest.raises((fl.DataError, ValueError), match="s3://bucket/a names no") as raised:
            use(f"s3://name:{secret}@bucket/a")
        assert "sesame" not in str(raised.value)
        assert "hunter2" not in str(raised.value)


def test_only_the_directory_and_the_wanted_members_of_a_zip_are_fetched(server):
    members = [(f"train/cat/{n}.jpg", LARGE) for n in range(10)]
    url = server.put("photos.zip", zipped(members, method=0))
    assert fl.ImageFolder(f"{url}?token=hidden")[3]["image"] == LARGE
    assert fl.ReadFile(f"{url}/train")("cat/9.jpg") == LARGE
    assert server.bytes_sent() < 4 * len(LARGE)
