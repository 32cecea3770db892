import io
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from support.stores import Hub
from support.web_server import Fault

ROOT = "hf://datasets/acme/corpus"
TOKEN = "hf_notarealtoken"
LINES = [f"line {n}" for n in range(20_000)]


@pytest.fixture
def hub(server, other_server, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    hub = Hub(server, other_server)
    hub.commit({"data/a.txt": "\n".join(LINES).encode()})
    return hub


def test_a_revision_is_a_branch_a_reference_or_a_commit(hub):
    sha = hub.commit({"a.txt": b"tagged"}, "v1/beta")
    hub.commit({"a.txt": b"converted"}, "refs/convert/parquet")
    for revision, expected in {
        "v1%2Fbeta": "tagged",
        sha: "tagged",
        "refs/convert/parquet": "converted",
        "refs%2Fconvert%2Fparquet": "converted",
    }.items():
        assert list(fl.TextLines(f"{ROOT}@{revision}/*.txt")) == [expected]
    assert list(fl.FileLister(f"{ROOT}@v1%2Fbeta")) == [f"{ROOT}@{sha}/a.txt"]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        (f"{ROOT}@v9/a.txt", "no revision v9 of acme/corpus"),
        ("hf://acme/corpus/a.txt", "no acme/corpus among its models"),
        ("hf://datasets/corpus", "Write hf://datasets/OWNER/NAME"),
        ("hf://datasets/acme/*/a.txt", "Write hf://datasets/OWNER/NAME"),
        (f"{ROOT}/../other/a.txt", "Write hf://datasets/OWNER/NAME"),
    ],
)
def test_a_wrong_path_is_explained(hub, path, message):
    with pytest.raises(ValueError, match=message):
        fl.TextLines(path)


def test_an_endpoint_that_is_no_hub_is_named(hub):
    hub.server.route = lambda seen: Fault(200, body=b"<html>")
    with pytest.raises(fl.DataError, match="Check HF_ENDPOINT"):
        fl.TextLines(ROOT)


def test_a_job_lists_once_and_stays_at_its_commit_in_workers_too(hub):
    hub.commit({"photos/cat/1.jpg": b"cat", "photos/dog/1.jpg": b"dog"})
    read = fl.ReadFile(f"{ROOT}/photos")
    pipe = fl.ImageFolder(f"{ROOT}/photos").map(read, "key")
    hub.commit({"photos/cat/1.jpg": b"lion", "photos/eel/1.jpg": b"eel"})
    hub.server.seen.clear()
    with fl.DataLoader(pipe, reading_service=fl.MultiProcessingReadingService(1)) as loader:
        for _ in range(2):
            assert [(x["image"], x["key"]) for x in loader] == [(b"cat",) * 2, (b"dog",) * 2]
    assert hub.requests("api") == []
    assert len(hub.requests("resolve")) == 2
    assert pickle.loads(pickle.dumps(read))("cat/1.jpg") == b"cat"


def test_read_file_without_a_root_stays_at_the_commit_of_its_first_read(hub):
    hub.commit({"a": b"old a", "b": b"old b"})
    hub.commit({"a": b"other a"}, "other")
    read = fl.ReadFile()
    assert read(f"{ROOT}/a") == b"old a"
    hub.commit({"a": b"new a", "b": b"new b"})
    paths = [f"{ROOT}/a", f"{ROOT}@main/b", f"{ROOT}@other/a"]
    assert [read(path) for path in paths] == [b"old a", b"old b", b"other a"]
    assert (len(hub.requests("revision")), len(hub.requests("resolve"))) == (2, 3)
    assert fl.ReadFile()(f"{ROOT}/b") == b"new b"


def test_a_refusal_to_name_the_commit_is_never_skipped(hub):
    hub.token = TOKEN
    pipe = fl.IterableWrapper([f"{ROOT}/data/a.txt"]).map(fl.ReadFile())
    with pytest.raises(fl.DataError, match=r"data/a\.txt.*401.*set HF_TOKEN"):
        list(fl.DataLoader(pipe, on_error="skip"))


@pytest.mark.parametrize("pattern", ["data/*/*.txt", "data/**", "data/en/{0..1}.txt"])
def test_a_pattern_takes_one_listing_of_only_its_folder(hub, pattern):
    hub.commit({"data/en/0.txt": b"0", "data/en/1.txt": b"1", "other/2.txt": b"2"})
    assert list(fl.TextLines(f"{ROOT}/{pattern}")) == ["0", "1"]
    assert len(hub.requests("revision")) == 1
    assert ["/data" in seen.path.partition("/tree/")[2] for seen in hub.requests("tree")] == [True]


def test_a_file_is_resolved_once_and_again_when_its_url_has_expired(hub):
    table = io.BytesIO()
    pq.write_table(pa.table({"n": range(400)}), table, row_group_size=20)
    hub.commit({"a.parquet": table.getvalue()})
    pipe = fl.Parquet(f"{ROOT}/a.parquet").shuffle()
    for signature, resolves in [("first-signature", 1), ("first-signature", 1), ("second", 2)]:
        hub.signature = signature
        assert sorted(row["n"] for row in fl.DataLoader(pipe)) == list(range(400))
        assert len(hub.requests("resolve")) == resolves


def test_a_cut_download_goes_on_at_a_new_url(hub):
    hub.cdn.faults.append(Fault(cut_after=70_000, then=lambda: setattr(hub, "signature", "next")))
    assert list(fl.TextLines(f"{ROOT}/data/a.txt")) == LINES
    assert len(hub.requests("resolve")) == 2
    assert hub.cdn.seen[-1].headers["range"] == "bytes=70000-"


def test_a_url_that_is_always_refused_is_an_error_that_does_not_show_it(hub):
    hub.cdn.route = lambda seen: Fault(403)
    with pytest.raises(fl.DataError, match=r"data/a\.txt.*403") as error:
        list(fl.DataLoader(fl.TextLines(f"{ROOT}/data/a.txt"), on_error="skip"))
    assert hub.signature not in str(error.value)
    assert len(hub.requests("resolve")) == 3


@pytest.mark.parametrize("same_host", [False, True])
def test_the_token_follows_a_renamed_repository_but_not_a_signed_url(hub, monkeypatch, same_host):
    if same_host:
        hub.cdn = hub.server
    hub.commit({"a.txt": b"private"})
    hub.token = TOKEN
    monkeypatch.setenv("HF_TOKEN", f"{TOKEN}\n")
    assert list(fl.TextLines("hf://datasets/acme/old-name/a.txt")) == ["private"]
    blobs = [seen for seen in hub.cdn.seen if seen.path.startswith("/blobs/")]
    assert ["authorization" in seen.headers for seen in blobs] == [False]


def test_a_missing_or_wrong_token_is_explained_and_a_saved_one_is_found(hub, monkeypatch, tmp_path):
    hub.token = TOKEN
    with pytest.raises(fl.DataError, match=r"401.*set HF_TOKEN"):
        fl.TextLines(ROOT)
    monkeypatch.delenv("HF_TOKEN_PATH")
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    pipe = fl.TextLines(ROOT)
    assert TOKEN.encode() not in pickle.dumps(pipe)
    hub.faults.append(Fault(403, {"X-Error-Code": "GatedRepo"}))
    with pytest.raises(fl.DataError, match="Accept its terms"):
        list(pipe)
    for wrong, kind in [("hf_wrong", fl.DataError), ("hf_wrong\r\nHost: a", ValueError)]:
        monkeypatch.setenv("HF_TOKEN", wrong)
        with pytest.raises(kind, match="HF_TOKEN") as error:
            fl.TextLines(ROOT)
        assert "hf_wrong" not in str(error.value)


def test_a_rate_limit_is_waited_out_without_using_up_retries(hub, monkeypatch):
    monkeypatch.setenv("FEEDLINE_DOWNLOAD_RETRIES", "0")
    hub.faults.append(Fault(429, {"RateLimit": '"api";r=9;t=250, "resolvers";r=0;t=1'}))
    assert list(fl.TextLines(f"{ROOT}/data/a.txt")) == LINES
    refused, granted = hub.requests("resolve")
    assert granted.time - refused.time >= 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("seconds", "kind", "message"),
    [(120, UserWarning, "wait for 120 s. With HF_TOKEN"), (86400, fl.DataError, "over an hour")],
)
def test_a_long_rate_limit_is_not_silent(hub, seconds, kind, message):
    hub.faults.append(Fault(429, {"RateLimit": f'"resolvers";r=0;t={seconds}'}))
    with pytest.raises(kind, match=message):
        fl.ReadFile(ROOT)("data/a.txt")
