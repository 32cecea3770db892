import json

import pytest

import feedline as fl
from support.stores import Gcs, as_json
from support.web_server import Fault


@pytest.fixture
def gcs(server, only_loopback, monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url.removeprefix("http://"))
    gcs = Gcs(server)
    gcs.put("a.txt", b"old\n")
    return gcs


@pytest.fixture
def metadata(gcs, other_server, monkeypatch):
    """A metadata server, each of whose tokens replaces the last."""

    def answer(seen):
        if not seen.path.endswith("/token"):
            return as_json({"email": "default", "scopes": []}, {"Metadata-Flavor": "Google"})
        gcs.tokens = {token := f"token-{len(other_server.seen)}"}
        return as_json({"access_token": token, "expires_in": 3600})

    other_server.route = answer
    gcs.tokens = set()
    host = other_server.url.removeprefix("http://")
    monkeypatch.setenv("GCE_METADATA_HOST", host)
    # google-auth has read its variables when it was imported.
    monkeypatch.setattr("google.auth.compute_engine._metadata._GCE_METADATA_HOST", host)
    monkeypatch.setattr("google.auth.compute_engine._metadata._NO_GCE_CHECK", False)
    monkeypatch.setattr("google.auth.compute_engine._metadata._GCE_PRODUCT_NAME_FILE", "")
    return other_server


def test_an_object_that_is_replaced_is_an_error(gcs):
    pipe = fl.TextLines("gs://data/a.txt")
    gcs.put("a.txt", b"new\n")
    with pytest.raises(fl.DataError, match=r"gs://data/a\.txt.*has changed"):
        list(pipe)


def test_a_cut_download_goes_on_with_the_bytes_as_they_are_stored(gcs):
    gcs.server.faults.extend([Fault(503), Fault(cut_after=2)])
    assert list(fl.TextLines("gs://data/a.txt")) == ["old"]
    assert gcs.server.seen[-1].headers["range"] == "bytes=2-"
    assert gcs.server.seen[-1].headers["accept-encoding"] == "gzip"


def test_a_private_bucket_needs_a_token_which_is_never_shown(gcs, monkeypatch):
    gcs.tokens = {"right"}
    with pytest.raises(fl.DataError, match=r"401.*anonymous"):
        fl.TextLines("gs://data/a.txt")
    monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", "hunter2")
    with pytest.raises(fl.DataError, match="401") as error:
        fl.TextLines("gs://data/a.txt")
    assert "hunter2" not in str(error.value)
    monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", "right")
    assert list(fl.TextLines("gs://data/a.txt")) == ["old"]


def test_an_instances_token_is_kept_until_it_is_refused(gcs, metadata):
    def tokens_given():
        return sum(seen.path.endswith("/token") for seen in metadata.seen)

    pipe = fl.TextLines("gs://data/*.txt")
    assert list(pipe) == ["old"]
    assert tokens_given() == 1
    gcs.tokens = set()
    assert list(pipe) == ["old"]
    assert tokens_given() == 2


def test_a_silent_metadata_server_is_asked_once(gcs, metadata):
    gcs.tokens = None
    metadata.route = lambda seen: Fault(200, then=metadata.closing.wait)
    assert list(fl.TextLines("gs://data/*.txt")) == ["old"]
    assert len(metadata.seen) == 1


def test_a_file_of_credentials_is_used_and_its_faults_are_named(
    gcs, other_server, monkeypatch, tmp_path
):
    gcs.tokens = {"exchanged"}
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "missing.json"))
    with pytest.raises(fl.DataError, match=r"could not be got.*missing\.json"):
        fl.TextLines("gs://data/a.txt")
    other_server.route = lambda seen: as_json({"access_token": "exchanged", "expires_in": 3600})
    (tmp_path / "identity").write_text("a workload's identity")
    account = {
        "type": "external_account",
        "audience": "tests",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"{other_server.url}/token",
        "credential_source": {"file": str(tmp_path / "identity")},
    }
    (tmp_path / "account.json").write_text(json.dumps(account))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "account.json"))
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "tests")  # It would be looked up at Google.
    assert list(fl.TextLines("gs://data/a.txt")) == ["old"]
