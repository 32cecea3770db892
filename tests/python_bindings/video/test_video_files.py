"""What is read of a video's file, and what happens to one that is bad."""

import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest

import feedline as fl
from feedline.video import Decode, info
from support.images import draws
from support.videos import VP9, X264, X265, box, ffmpeg, numbers_of, with_child, write_video

REPEATS = 200
LONG = {
    "long.mp4": "",
    "long.mkv": "",
    "long-fragments.mp4": "-movflags frag_keyframe+dash+global_sidx",
}


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("dense") / "dense.mp4", f"{X264}:open-gop=1 -qp 4")


@pytest.fixture(scope="module", params=LONG)
def long(request, dense):
    """`dense` again and again, for 400 s."""
    arguments = f"-stream_loop {REPEATS - 1} -i {dense} -c copy {LONG[request.param]}"
    return ffmpeg(arguments, dense.with_name(request.param))


def test_a_clip_of_a_long_video_costs_a_few_ranges(long, dense, server):
    data = long.read_bytes()
    url = server.put(long.name, data)
    [clip] = draws(Decode(4, stride=5), url, 1)
    assert server.bytes_sent() < 1 << 20 < len(data) / 10
    assert len(server.gets()) < 16
    first, *rest = numbers_of(clip, dense)
    assert rest == [(first + step) % 48 for step in (5, 10, 15)]
    server.seen.clear()
    assert numbers_of(Decode(2, start=50)(url), dense) == [2, 3]
    assert server.bytes_sent() < 1 << 20


def test_the_centre_and_a_spread_of_a_long_video_cost_a_few_ranges(long, dense, server):
    data, last = long.read_bytes(), 48 * REPEATS - 1
    for name, decode, numbers in [
        ("center", Decode(2, stride=30, start="center"), (last - 30) // 2 + np.array([0, 30])),
        ("uniform", Decode(3, start="uniform"), np.linspace(0, last, 3).round()),
    ]:
        server.seen.clear()
        assert numbers_of(decode(server.put(name, data)), dense) == (numbers % 48).tolist()
        assert server.bytes_sent() < len(data) / 10


def test_a_long_videos_clips_do_not_depend_on_what_was_read_before(long, dense):
    decode, data = Decode(2, fps=6), long.read_bytes()
    from_bytes = draws(decode, data, 8)
    assert len({numbers_of(clip, dense)[0] for clip in from_bytes}) > 3
    assert np.array_equal(draws(decode, str(long), 8), from_bytes)
    assert info(long)["frames"] == 48 * REPEATS
    assert np.array_equal(draws(decode, str(long), 8), from_bytes)
    for start in 7000, 11, 9590, 4799:
        assert numbers_of(Decode(2, start=start)(long), dense) == [start % 48, (start + 1) % 48]
    spread = np.linspace(0, 48 * REPEATS - 1, 7).round() % 48
    assert numbers_of(Decode(7, start="uniform")(long), dense) == spread.tolist()


def test_a_long_video_without_cues_gives_random_clips(dense, tmp_path):
    data = ffmpeg(f"-stream_loop 19 -i {dense} -c copy", tmp_path / "cues.mkv").read_bytes()
    data = data.replace(b"\x1c\x53\xbb\x6b", b"\x1c\x53\xbb\x6c")
    for clip in draws(Decode(2, stride=7), data, 6):
        first, second = numbers_of(clip, dense)
        assert second == (first + 7) % 48


def test_a_kept_video_holds_no_descriptor_and_is_read_again_once_it_changes(dense, tmp_path):
    path = tmp_path / "changing.mp4"
    for repeats in 20, 21:
        ffmpeg(f"-stream_loop {repeats - 1} -i {dense} -c copy", path)
        assert info(path)["frames"] == 48 * repeats
        assert path not in [entry.resolve() for entry in Path("/proc/self/fd").iterdir()]


def test_a_playlist_opens_neither_a_file_nor_an_address(plain, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stream = ffmpeg(f"-i {plain} -c copy", tmp_path / "part.ts")
    for target in "part.ts", server.put("part.ts", stream.read_bytes()):
        for name, text in {
            "a.m3u8": f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{target}\n#EXT-X-ENDLIST\n",
            "a.ffconcat": f"ffconcat version 1.0\nfile '{target}'\n",
            "a.mpd": '<?xml version="1.0"?><MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:'
            '2011"><Period><AdaptationSet mimeType="video/mp4"><Representation id="1">'
            f"<BaseURL>{target}</BaseURL></Representation></AdaptationSet></Period></MPD>",
        }.items():
            Path(name).write_text(text)
            for video in name, text.encode():
                with pytest.raises(fl.DataError, match="holds video or sound itself"):
                    Decode(1)(video)
    for path in "concat:part.ts|part.ts", "file:part.ts":
        with pytest.raises(fl.DataError, match="there is no such file"):
            Decode(1)(path)
    assert server.seen == []


def test_a_reference_to_another_files_data_is_not_followed(plain, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = Path(shutil.copy(plain, "data.mp4")).read_bytes()
    url = server.put("data.mp4", data).encode()
    target = bytes(tmp_path / "data.mp4").ljust(256, b"\0")
    place = struct.pack(">HH", 2, len(target)) + target + b"\xff\xff\0\0"
    alias = bytes(130) + struct.pack(">HH", 1, 1) + bytes(16) + place
    parents = [b"moov", b"trak", b"mdia", b"minf", b"dinf"]
    for entry in box(b"alis", bytes(4) + alias), box(b"url ", bytes(4) + url + b"\0"):
        movie = with_child(data, parents, box(b"dref", struct.pack(">ii", 0, 1) + entry))
        start, end = movie.index(b"mdat") + 4, movie.index(b"moov") - 4
        Path("movie.mov").write_bytes(movie[:start] + bytes(end - start) + movie[end:])
        with pytest.raises(fl.DataError, match=r"movie\.mov"):
            Decode(1)("movie.mov")
    assert server.seen == []


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("table-last.mp4", ""),
        ("table-first.mp4", "-movflags faststart"),
        ("fragments.mp4", "-movflags frag_keyframe+empty_moov"),
        ("indexed.mp4", "-movflags frag_keyframe+dash+global_sidx"),
        ("cues.mkv", ""),
        ("live.mkv", "-live 1"),
        ("old.avi", ""),
    ],
)
def test_a_cut_file_is_an_error_that_names_it(name, options, plain, tmp_path, capfd):
    path = ffmpeg(f"-i {plain} -c copy {options}", tmp_path / name)
    data = path.read_bytes()
    for share in 0, 0.002, 0.45, 0.85:
        path.write_bytes(data[: int(share * len(data))])
        for read in info, Decode(2):
            with pytest.raises(fl.DataError, match=f"{name}: the file is (cut|empty)"):
                read(path)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("name", "codec"),
    [("h264.mp4", X264), ("hevc.mp4", X265), ("vp9.mp4", VP9), ("h264.mkv", X264)],
)
def test_damage_to_a_frame_that_the_clip_refers_to_is_an_error(name, codec, tmp_path, capfd):
    path = write_video(tmp_path / name, codec)
    sound = Decode(2, start=40)(path)
    with av.open(str(path)) as file:
        packets = list(file.demux(video=0))
        second_key = [i for i, packet in enumerate(packets) if packet.is_keyframe][1]
        packet = bytes(next(p for p in packets[second_key:] if p.pts > packets[second_key].pts))
    path.write_bytes(path.read_bytes().replace(packet, packet[:5] + b"\xff" * (len(packet) - 5)))
    with pytest.raises(fl.DataError, match=f"{name}: the video is damaged"):
        Decode(1, start=19)(path)
    assert np.array_equal(Decode(2, start=40)(path), sound)
    assert capfd.readouterr().err == ""


def test_frames_that_matroskas_reader_would_pass_over_are_an_error(plain, tmp_path):
    data = bytearray(ffmpeg(f"-i {plain} -c copy", tmp_path / "a.mkv").read_bytes())
    data[len(data) // 2 : len(data) // 2 + 2000] = bytes(2000)
    with pytest.raises(fl.DataError, match="cut or damaged"):
        info(bytes(data))


def test_a_frame_that_nothing_refers_to_is_not_decoded(plain):
    with av.open(str(plain)) as file:
        frames = sorted((p for p in file.demux(video=0) if p.size), key=lambda packet: packet.pts)
        packet = bytes(frames[13])
    assert packet[4] == 1
    data = plain.read_bytes().replace(packet, packet[:5] + b"\xff" * (len(packet) - 5))
    assert numbers_of(Decode(2, stride=5, start=15)(data), plain) == [15, 20]
    with pytest.raises(fl.DataError, match="damaged"):
        Decode(1, start=13)(data)


def test_bad_videos_can_be_skipped(plain, tmp_path):
    (tmp_path / "cut.mp4").write_bytes(plain.read_bytes()[:3000])
    (tmp_path / "page.mp4").write_text("<html>Not found</html>")
    ffmpeg("-f lavfi -i sine=d=0.1", tmp_path / "sound.m4a")
    paths = [*map(str, tmp_path.iterdir()), str(tmp_path / "gone.mp4"), str(tmp_path), str(plain)]
    with fl.DataLoader(fl.SequenceWrapper(paths).map(Decode(2)), on_error="skip") as loader:
        assert len(list(loader)) == 1
        assert loader.stats().skipped == 5
    with pytest.raises(fl.DataError, match=r"cut\.mp4: the file is cut"):
        list(fl.SequenceWrapper(["cut.mp4"]).map(fl.ReadFile(tmp_path)).map(Decode(2)))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_limits_are_exact_and_name_their_argument(name, plain, tmp_path):
    path = ffmpeg(f"-i {plain} -c copy", tmp_path / name)
    limits = {"max_pixels": 96 * 64, "max_frames": 48, "max_duration": 2.5}
    assert info(path, **limits)["frames"] == 48
    for limit, value in limits.items():
        with pytest.raises(fl.DataError, match=f"{name}: .* Raise {limit}"):
            Decode(2, **{limit: value - 1})(path)


def test_a_small_file_that_claims_a_billion_frames_is_refused_unread(plain):
    sizes = box(b"stsz", struct.pack(">iii", 0, 1, 10**9))
    data = with_child(plain.read_bytes(), [b"moov", b"trak", b"mdia", b"minf", b"stbl"], sizes)
    with pytest.raises(fl.DataError, match="lists 1000000000 packets"):
        info(data)


def test_ffmpeg_is_loaded_on_demand_and_its_absence_gives_the_install_line(tmp_path):
    maps = Path("/proc/self/maps").read_text().split()
    shutil.copy(next(name for name in maps if name.endswith("libfeedline_io.so")), tmp_path)
    program = """
import feedline as fl
assert "libavcodec" not in open("/proc/self/maps").read()
fl.video.Decode(1)
"""
    alone = os.environ | {"LD_PRELOAD": str(tmp_path / "libfeedline_io.so")}
    run = subprocess.run([sys.executable, "-c", program], env=alone, capture_output=True, text=True)
    assert "sudo apt-get install libavcodec-dev libavformat-dev libswscale-dev" in run.stderr
