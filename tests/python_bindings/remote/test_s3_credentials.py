"""The standard chain of credentials, against stand-ins for Amazon's services."""

import hashlib
import json
import re
import sys
import time
from datetime import datetime, timezone

import pytest

import feedline as fl
from support.loaders import run_python
from support.stores import as_json
from support.web_server import Fault

ROLE = "arn:aws:iam::123456789012:role/trainer"
DENIED = Fault(403, body=b"<Error><Code>AccessDenied</Code></Error>")


def timestamp(seconds):
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat()


class Amazon:
    """`issuer` gives keys in every way that Amazon has, and `s3` takes them while they last."""

    def __init__(self, s3, issuer):
        self.s3, self.issuer = s3, issuer
        self.life = 3600
        self.expiries = {}
        self.refusals = 0
        s3.route, issuer.route = self._check, self._issue

    def _check(self, seen):
        key = re.search(r"Credential=(\w+)/", seen.headers.get("authorization", ""))
        has_token = key and seen.headers.get("x-amz-security-token") == f"token-of-{key[1]}"
        if has_token and time.time() < self.expiries.get(key[1], 0):
            return None
        self.refusals += 1
        return Fault(400, body=b"<Error><Code>ExpiredToken</Code></Error>") if key else DENIED

    def _issue(self, seen):
        if seen.path.endswith(("/api/token", "/security-credentials/")):
            return Fault(200, body=b"trainer")
        key = f"KEY{len(self.expiries)}"
        expiry = self.expiries[key] = time.time() + self.life
        keys = {"AccessKeyId": key, "SecretAccessKey": "hunter2", "SessionToken": f"token-of-{key}"}
        if seen.path == "/federation/credentials":
            keys = {name[0].lower() + name[1:]: value for name, value in keys.items()}
            return as_json({"roleCredentials": keys | {"expiration": int(expiry * 1000)}})
        keys["Expiration"] = timestamp(expiry)
        if not (action := re.search(r"Action=(\w+)", seen.body.decode())):
            return as_json(keys | {"Token": keys["SessionToken"], "Version": 1})
        fields = "".join(f"<{name}>{value}</{name}>" for name, value in keys.items())
        result = f"<{action[1]}Result><Credentials>{fields}</Credentials></{action[1]}Result>"
        return Fault(200, body=f"<Response>{result}</Response>".encode())


@pytest.fixture
def amazon(server, other_server, only_loopback, monkeypatch, tmp_path):
    (tmp_path / ".aws").mkdir()
    monkeypatch.setenv("AWS_ENDPOINT_URL", other_server.url)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", server.url)
    server.put("bucket/a.txt", b"x\n")
    return Amazon(server, other_server)


@pytest.fixture
def use(amazon, monkeypatch, tmp_path):
    """A function that sets up one source of credentials, or writes lines to the profile."""
    url = amazon.issuer.url
    (tmp_path / "identity").write_text("a pod's identity")
    session = tmp_path / f".aws/sso/cache/{hashlib.sha1(url.encode()).hexdigest()}.json"
    session.parent.mkdir(parents=True)
    session.write_text(json.dumps({"accessToken": "a", "expiresAt": timestamp(time.time() + 9999)}))
    variables = {
        "instance": {
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": url,
            "AWS_EC2_METADATA_DISABLED": "false",
        },
        "container": {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{url}/keys"},
        "web identity": {
            "AWS_WEB_IDENTITY_TOKEN_FILE": str(tmp_path / "identity"),
            "AWS_ROLE_ARN": ROLE,
        },
    }
    profiles = {
        "program": f"credential_process = curl --disable --silent --noproxy * {url}/keys",
        "role": f"role_arn = {ROLE}\nsource_profile = default\n"
        "aws_access_key_id = mine\naws_secret_access_key = mine",
        "sso": f"sso_start_url = {url}\nsso_region = us-east-1\nsso_account_id = 1\n"
        "sso_role_name = trainer",
    }

    def use(source):
        for name, value in variables.get(source, {}).items():
            monkeypatch.setenv(name, value)
        if source not in variables:
            (tmp_path / ".aws/config").write_text(f"[default]\n{profiles.get(source, source)}\n")

    # botocore has found the user's folder when it was imported.
    cache = "botocore.credentials.SSOProvider._SSO_TOKEN_CACHE_DIR"
    monkeypatch.setattr(cache, str(session.parent))
    return use


@pytest.mark.parametrize(
    "source", ["instance", "container", "web identity", "program", "role", "sso"]
)
def test_each_source_is_asked_once_and_signs_every_request(amazon, use, source):
    use(source)
    pipe = fl.TextLines("s3://bucket/a.txt")
    assert list(pipe) + list(pipe) == ["x", "x"]
    assert (len(amazon.expiries), amazon.refusals) == (1, 0)


def test_keys_in_the_variables_come_first(amazon, use, monkeypatch):
    use("container")
    amazon.expiries["MINE"] = time.time() + 3600
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MINE")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "token-of-MINE")
    assert list(fl.TextLines("s3://bucket/a.txt")) == ["x"]
    assert amazon.issuer.seen == []


def test_keys_are_renewed_before_they_expire(amazon, use):
    use("container")
    amazon.life = 3
    read = fl.ReadFile("s3://bucket")
    assert read("a.txt") == b"x\n"
    time.sleep(max(amazon.expiries.values()) - time.time())
    assert read("a.txt") == b"x\n"
    assert amazon.refusals == 0


@pytest.mark.parametrize("workers", [0, "spawn", "fork"])
def test_keys_that_are_revoked_in_an_epoch_are_replaced(amazon, use, workers):
    def revoke():
        amazon.expiries = dict.fromkeys(amazon.expiries, 0)

    use("container")
    pipe = fl.TextLines("s3://bucket/a.txt").cycle(6).map(lambda _: "a.txt")
    amazon.s3.faults.extend([Fault()] * 3 + [Fault(cut_after=1, then=revoke)])
    service = fl.MultiProcessingReadingService(
        1 if workers else 0, multiprocessing_context=workers or None
    )
    with fl.DataLoader(pipe.map(fl.ReadFile("s3://bucket")), reading_service=service) as loader:
        assert list(loader) == [b"x\n"] * 6
    assert amazon.refusals > 0


def test_a_renewal_outlasts_an_outage_of_the_issuer(amazon, use):
    use("instance")
    pipe = fl.TextLines("s3://bucket/a.txt")
    amazon.expiries["KEY0"] = 0
    issue, amazon.issuer.route = (
        amazon.issuer.route,
        lambda seen: down.pop() if down else issue(seen),
    )
    down = [Fault(500)] * 2
    assert list(pipe) == ["x"]
    assert not down


@pytest.mark.parametrize(
    ("profile", "cause"),
    [
        ("credential_process = sh -c 'echo log in first >&2; exit 1'", "log in first"),
        (f"role_arn = {ROLE}\nsource_profile = gone", "gone"),
        (f"role_arn = {ROLE}\nsource_profile = default\nmfa_serial = 1", "cannot ask for codes"),
    ],
)
def test_a_source_that_fails_is_named_but_public_data_needs_none(amazon, use, profile, cause):
    use(profile)
    with pytest.raises(fl.DataError, match=f"403.*could not be got.*{cause}"):
        fl.TextLines("s3://bucket/a.txt")
    amazon.s3.route = lambda seen: None
    assert list(fl.TextLines("s3://bucket/a.txt")) == ["x"]


def test_a_public_bucket_that_denies_the_role_is_read_anonymously(amazon, use):
    use("container")
    amazon.s3.route = lambda seen: DENIED if "authorization" in seen.headers else None
    pipe = fl.TextLines("s3://bucket/a.txt")
    amazon.s3.seen.clear()
    assert list(pipe) == ["x"]
    assert len(amazon.s3.seen) == 1
    amazon.s3.route = amazon._check
    assert list(pipe) == ["x"]


def test_a_silent_metadata_server_is_waited_for_only_once(amazon, use):
    use("instance")
    amazon.s3.route = lambda seen: None
    amazon.issuer.route = lambda seen: Fault(200, then=amazon.issuer.closing.wait)
    for _ in range(3):
        assert list(fl.TextLines("s3://bucket/a.txt")) == ["x"]
    assert len(amazon.issuer.seen) <= 2


def test_without_botocore_written_keys_are_used_and_a_refusal_names_the_extra(
    amazon, use, monkeypatch
):
    monkeypatch.setitem(sys.modules, "botocore.session", None)
    use("role")
    with pytest.raises(fl.DataError, match=r"feedline\[s3\]"):
        fl.TextLines("s3://bucket/a.txt")
    assert "Credential=mine/" in amazon.s3.seen[0].headers["authorization"]


def test_a_program_that_hangs_ends_neither_in_a_hang_nor_in_a_crash(amazon, use, monkeypatch):
    use("program")
    amazon.issuer.route = lambda seen: Fault(200, then=amazon.issuer.closing.wait)
    monkeypatch.setenv("FEEDLINE_DOWNLOAD_TIMEOUT", "0.2")
    monkeypatch.setenv("FEEDLINE_DOWNLOAD_RETRIES", "2")
    program = """
        import feedline as fl
        try:
            fl.TextLines("s3://bucket/a.txt")
        except fl.DataError as error:
            print(error)
    """
    ended = run_python(program)
    assert "there was no answer in 1.2" in ended.stdout
    assert ended.returncode == 0


@pytest.mark.parametrize(
    ("style", "bucket", "url"),
    [
        ("virtual", "bucket", "http://bucket.store.test/a.txt"),
        ("virtual", "my_bucket", "http://store.test/my_bucket/a.txt"),
        ("path", "bucket", "http://store.test/bucket/a.txt"),
        ("auto", "bucket", "http://store.test/bucket/a.txt"),
    ],
)
def test_the_addressing_style_says_where_the_bucket_goes(
    amazon, use, monkeypatch, style, bucket, url
):
    # As a proxy, the server gets whole URLs, and no name is looked up.
    monkeypatch.setenv("http_proxy", amazon.s3.url)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", "http://store.test")
    amazon.s3.route = lambda seen: Fault(200, body=b"x")
    use(f"s3 =\n  addressing_style = {style}")
    assert fl.ReadFile()(f"s3://{bucket}/a.txt") == b"x"
    assert amazon.s3.seen[0].target == url


def test_an_unknown_addressing_style_is_refused(use):
    use("s3 =\n  addressing_style = host")
    with pytest.raises(ValueError, match="auto, path or virtual"):
        fl.TextLines("s3://bucket/a.txt")
