import io
import json
import shutil
import subprocess
import tarfile
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest

import feedline as fl
from support.loaders import SERVICES
from support.web_server import Fault, WebServer, free_port

LINES = [f"line {i:07} {'x' * (i % 90)}" for i in range(20_000)]
DATA = "\n".join(LINES).encode()


def lines_at(url):
    return list(fl.TextLines(url))


def test_a_brace_range_of_urls_reads_like_local_files(server):
    for i in range(40):
        server.put(f"part {i:02} é.txt", f"{i}a\n{i}b\n".encode() if i != 7 else b"")
    expected = [f"{i}{letter}" for i in range(40) if i != 7 for letter in "ab"]
    assert lines_at(f"{server.url}/part {{00..39}} é.txt") == expected


def test_compressed_shards_are_dealt_to_ranks_and_each_byte_is_fetched_once(server):
    for shard in range(6):
        file = io.BytesIO()
        with tarfile.open(fileobj=file, mode="w:gz") as tar:
            for number in range(shard * 10, shard * 10 + 10):
                tar.addfile(tarfile.TarInfo(f"{number:02}.bin"))
        server.put(f"{shard}.tar.gz", file.getvalue())
    pipe = fl.WebDataset(f"{server.url}/{{0..5}}.tar.gz").sharding_filter()
    services = [fl.DistributedReadingService(rank=rank, world_size=2) for rank in range(2)]
    inline = fl.InProcessReadingService(0)  # so that no next epoch is fetched ahead
    services = [fl.SequentialReadingService(each, inline) for each in services]
    loaders = [fl.DataLoader(pipe, reading_service=each, uneven="allow") for each in services]
    keys = [sample["__key__"] for loader in loaders for sample in loader]
    assert sorted(keys) == [f"{number:02}" for number in range(60)]
    assert server.bytes_sent() == sum(len(data) for data, _ in server.files.values())


@pytest.mark.parametrize("lacking", ["", "ranges"])
def test_an_indexed_file_is_read_by_range(server, lacking):
    server.features -= {lacking}
    array = np.arange(400_000).reshape(-1, 4)
    file = io.BytesIO()
    np.save(file, array)
    rows = fl.Npy(server.put("a.npy", file.getvalue()))
    assert rows[77_777].tolist() == array[77_777].tolist()
    assert lacking or server.bytes_sent() < array.nbytes / 10


def test_a_file_larger_than_the_read_ahead_waits_for_a_slow_reader(server):
    line = "y" * 9999
    lines = iter(fl.TextLines(server.put("big.txt", f"{line}\n".encode() * 6000)))
    assert next(lines) == line
    time.sleep(0.3)
    assert server.bytes_sent() < 40_000_000
    assert sum(each == line for each in lines) == 5999


def test_a_cut_transfer_goes_on_by_range_under_the_same_etag(server):
    server.faults.extend([Fault(cut_after=100_000), Fault(cut_after=0), Fault(cut_after=1)])
    assert lines_at(server.put("a.txt", DATA)) == LINES
    resumed = server.gets()[-1].headers
    assert (resumed["range"], resumed["if-range"]) == ("bytes=100001-", server.files["/a.txt"][1])
    assert server.bytes_sent() == len(DATA)


def test_cuts_that_make_progress_do_not_use_up_the_retries(server, monkeypatch):
    monkeypatch.setenv("FEEDLINE_DOWNLOAD_RETRIES", "1")
    server.faults.extend([Fault(cut_after=100_000)] * 4)
    assert lines_at(server.put("a.txt", DATA)) == LINES


@pytest.mark.parametrize("lacking", ["head", "ranges", "etag", "length", "head ranges etag length"])
def test_a_plainer_server_still_survives_a_cut(server, lacking):
    server.features -= set(lacking.split())
    pipe = fl.TextLines(server.put("a.txt", DATA))
    server.faults.append(Fault(cut_after=300_000))
    assert list(pipe) == LINES
    assert not server.faults


@pytest.mark.parametrize("lacking", ["", "ranges", "etag"])
def test_a_file_that_changes_during_a_cut_is_never_spliced(server, lacking):
    server.features -= {lacking}
    url = server.put("a.txt", DATA)
    server.faults.append(Fault(cut_after=300_000, then=lambda: server.put("a.txt", DATA.upper())))
    seen = []
    with pytest.raises(fl.DataError, match=r"a\.txt.*has changed"):
        seen.extend(fl.TextLines(url))
    assert seen == LINES[: len(seen)]


def test_a_stall_is_retried_and_a_slow_server_is_not(server, monkeypatch):
    monkeypatch.setenv("FEEDLINE_DOWNLOAD_TIMEOUT", "0.5")
    server.bytes_per_second = len(DATA) / 1.2
    server.faults.append(Fault(stall_after=1000))
    assert lines_at(server.put("a.txt", DATA)) == LINES
    assert server.bytes_sent() == len(DATA)
    assert len(server.gets()) == 2


def test_overload_is_retried_with_growing_pauses_and_retry_after_is_honoured(server):
    server.faults.extend([Fault(429, {"Retry-After": "1"}), Fault(500), Fault(503)])
    assert lines_at(server.put("a.txt", DATA)) == LINES
    times = [seen.time for seen in server.gets()]
    assert times[1] - times[0] >= 1
    assert times[2] - times[1] >= 0.1
    assert times[3] - times[2] >= 0.2


def test_retries_run_out(server, monkeypatch):
    monkeypatch.setenv("FEEDLINE_DOWNLOAD_RETRIES", "2")
    server.faults.extend([Fault(503)] * 10)
    with pytest.raises(fl.DataError, match=r"a\.txt.*HTTP 503.*attempts: 3"):
        lines_at(server.put("a.txt", DATA))
    assert len(server.gets()) == 3


@pytest.mark.parametrize("status", [403, 404])
def test_a_refusal_fails_at_once(server, status):
    server.faults.append(Fault(status))
    with pytest.raises(fl.DataError, match=rf"a\.txt.*HTTP {status}"):
        lines_at(server.put("a.txt", DATA))
    assert len(server.gets()) == 1


def remote_pipe(server, kind):
    file = io.BytesIO()
    if kind == "Parquet":
        pyarrow.parquet.write_table(pyarrow.table({"n": range(9)}), file)
    elif kind == "WebDataset":
        with tarfile.open(fileobj=file, mode="w") as tar:
            tar.addfile(tarfile.TarInfo("0.bin"))
    elif kind == "Npy":
        np.save(file, np.arange(40).reshape(-1, 2))
    else:
        file.write(b"1\n2\n")
    return getattr(fl, kind)(server.put("data", file.getvalue()))


@pytest.mark.parametrize("status", [403, 503])
@pytest.mark.parametrize("kind", ["TextLines", "Csv", "WebDataset", "Npy", "Parquet"])
def test_an_outage_is_never_skipped(server, monkeypatch, kind, status):
    monkeypatch.setenv("FEEDLINE_DOWNLOAD_RETRIES", "0")
    pipe = remote_pipe(server, kind)
    server.faults.extend([Fault(status)] * 1000)
    for on_error in ("raise", "skip"):
        with pytest.raises(fl.DataError, match=f"HTTP {status}") as raised:
            list(fl.DataLoader(pipe, on_error=on_error))
        assert "on_error" not in str(raised.value)


def test_an_outage_is_not_skipped_in_a_worker_or_inside_a_function(server):
    rows = remote_pipe(server, "Npy")
    inside = fl.Range(3).map(rows.__getitem__)
    server.faults.extend([Fault()] * 8 + [Fault(403)] * 1000)  # The workers read its header first.
    for pipe, service in [(rows, SERVICES["workers"]()), (inside, None)]:
        with pytest.raises(fl.DataError, match="HTTP 403"):
            list(fl.DataLoader(pipe, reading_service=service, on_error="skip", tensors="numpy"))


def test_samples_that_are_fetched_one_by_one_share_a_connection(server):
    rows = remote_pipe(server, "Npy")
    server.seen.clear()
    assert len(list(rows)) == len(server.seen) == 20
    assert len({seen.port for seen in server.seen}) == 1


def test_a_missing_file_or_server_is_named_when_the_pipe_is_built(server, monkeypatch):
    with pytest.raises(ValueError, match=r"no file.*/nothing\.txt"):
        fl.TextLines(f"{server.url}/nothing.txt")
    monkeypatch.setenv("FEEDLINE_DOWNLOAD_RETRIES", "0")
    with pytest.raises(fl.DataError, match=r"/a\.txt.*connect"):
        fl.TextLines(f"http://127.0.0.1:{free_port()}/a.txt")


def test_a_redirect_is_followed_but_not_to_a_local_file(server, tmp_path):
    url = server.put("a.txt", DATA)
    server.faults.append(Fault(302, {"Location": server.put("b.txt", DATA)}, b"moved"))
    assert lines_at(url) == LINES
    (tmp_path / "a.txt").write_bytes(DATA)
    server.faults.append(Fault(302, {"Location": (tmp_path / "a.txt").as_uri()}))
    with pytest.raises(fl.DataError, match="protocol"):
        lines_at(url)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls_is_verified(server, tmp_path, monkeypatch):
    pem = tmp_path / "server.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    command += " -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    with WebServer(pem) as secure:
        url = secure.put("a.txt", DATA)
        with pytest.raises(fl.DataError, match="certificate cannot be verified"):
            lines_at(url)
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        assert lines_at(url) == LINES
        with pytest.raises(fl.DataError, match="certificate cannot be verified"):
            lines_at(url.replace("127.0.0.1", "localhost"))
        secure.faults.append(Fault(302, {"Location": server.put("a.txt", DATA)}))
        with pytest.raises(fl.DataError, match="less secure"):
            lines_at(url)


def test_secrets_reach_the_server_and_nothing_else(server, capfd, caplog):
    url = server.put("a.txt", DATA).replace("://", "://me:hunter2@") + "?Signature=hunter2"
    pipe = fl.TextLines(url).batch(10)
    with fl.DataLoader(pipe) as loader:
        next(iter(loader))
        shown = [repr(pipe), loader.explain(), json.dumps(loader.state_dict())]
    assert server.seen[0].target == "/a.txt?Signature=hunter2"
    assert "authorization" in server.seen[0].headers

    server.faults.extend([Fault(403, body=b"<Code>Denied</Code> hunter2")] * 20)
    with pytest.raises(fl.DataError, match=r"a\.txt.*403 \(Denied\)") as reading:
        list(pipe)
    with pytest.raises(fl.DataError, match=r"a\.txt.*403") as building:
        fl.TextLines(url)
    server.faults.appendleft(Fault(404, body=b"hunter2"))
    list(fl.DataLoader(pipe, reading_service=fl.InProcessReadingService(0), on_error="skip"))
    shown += [str(reading.value), str(building.value), *capfd.readouterr(), caplog.text]
    assert "hunter2" not in "".join(shown)


def test_a_state_resumes_by_range_under_a_renewed_signature(server):
    url = server.put("a.txt", DATA)
    with fl.DataLoader(fl.TextLines(f"{url}?Signature=old").batch(1000)) as loader:
        for step, _ in enumerate(loader, 1):
            if step == 18:
                break
        state = loader.state_dict()
    with fl.DataLoader(fl.TextLines(f"{url}?Signature=new").batch(1000)) as loader:
        loader.load_state_dict(state)
        assert [line for batch in loader for line in batch] == LINES[18_000:]


def test_shutdown_during_a_stall_is_quick_and_releases_the_connections(server):
    def sockets():
        return sum(path.is_socket() for path in list(Path("/proc/self/fd").iterdir()))

    before = sockets()
    loader = fl.DataLoader(fl.TextLines(server.put("a.txt", DATA * 10)).batch(10))
    server.faults.extend([Fault(stall_after=len(DATA) * 2)] * 5)
    next(iter(loader))
    start = time.monotonic()
    loader.shutdown()
    assert time.monotonic() - start < 2
    server.closing.set()  # The server's own ends of the connections are in this process too.
    while sockets() > before:
        assert time.monotonic() - start < 10
        time.sleep(0.01)


def test_a_bad_setting_is_named(server, monkeypatch):
    monkeypatch.setenv("FEEDLINE_DOWNLOAD_TIMEOUT", "soon")
    with pytest.raises(ValueError, match="FEEDLINE_DOWNLOAD_TIMEOUT=soon"):
        lines_at(server.put("a.txt", DATA))
