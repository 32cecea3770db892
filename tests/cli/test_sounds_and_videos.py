"""`feedline show`, `bench` and `pack` on sounds and videos."""

import json
import shutil
import sys
import types

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline import audio as a
from feedline._cli.arguments import make_parser
from feedline._cli.show import command, lettering
from support import files, sounds
from support.command import output_of


@pytest.fixture
def show(tmp_path, monkeypatch):
    """Gives the sheet and the text on it."""

    def run(target):
        written, write = [], lettering.write
        monkeypatch.setitem(sys.modules, "user", types.SimpleNamespace(pipe=target))
        monkeypatch.setattr(sys, "argv", [])
        monkeypatch.setattr(sys, "path", list(sys.path))
        monkeypatch.setattr(lettering, "write", lambda *x: (written.append(x[3]), write(*x)))
        name = "user:pipe" if isinstance(target, fl.Pipe) else str(target)
        line = ["show", name, "-o", str(tmp_path / "sheet.png")]
        assert command.run(make_parser().parse_args(line)) == 0
        return np.asarray(Image.open(tmp_path / "sheet.png")), "\n".join(written)

    return run


@pytest.fixture
def videos(tmp_path):
    video = files.public("video/bear-vp9-odd-dimensions.webm").read_bytes()
    for name in "a/1.webm", "b/2.webm":
        files.write(tmp_path / "videos" / name, video)
    return tmp_path / "videos"


MEL = a.MelSpectrogram(n_mels=40)


@pytest.mark.parametrize(
    "steps", [[], [a.Decode()], [a.Decode(), MEL], [a.Decode(), MEL, a.AmplitudeToDB()]]
)
def test_a_higher_tone_is_drawn_higher(show, steps):
    def brightest_row(hertz):
        tone = np.sin(2 * np.pi * hertz / 16000 * np.arange(8000))[None] / 2
        pipe = fl.SequenceWrapper([{"clip": sounds.encode(tone, "flac")}])
        for step in steps:
            pipe = pipe.map(step, "clip")
        column = show(pipe.batch(1).collate())[0][:, 140].astype(int)
        is_yellow = (column[:, 0] > 240) & (column[:, 2] < 200) & (column[:, 1] > 200)
        return np.flatnonzero(is_yellow).mean()

    assert brightest_row(6000) + 50 < brightest_row(300)


def test_a_folder_of_sounds_is_shown_with_its_lengths_and_its_bad_file(show, tmp_path):
    root = sounds.write_folder(tmp_path / "sounds")
    (root / "cat/0.wav").write_bytes((root / "cat/0.wav").read_bytes()[:999])
    for target in root, root / "cat", shutil.make_archive(tmp_path / "all", "zip", root):
        _, text = show(target)
        assert text.count("damaged file") == 1
        assert "0.63 s at 24 kHz" in text


def test_each_video_is_a_strip_of_frames(show, videos):
    files.write(videos / "a/0.webm", (videos / "a/1.webm").read_bytes()[:9000])
    sheet, text = show(videos)
    assert (text.count("a/1.webm"), text.count("damaged file")) == (8, 1)
    assert sheet.shape[1] > 8 * 160


def test_packed_sounds_keep_their_transcripts_and_are_decoded_by_bench(tmp_path):
    root = sounds.write_folder(tmp_path / "sounds", each=2)
    for name in "cat/1.flac.txt", "dog/1.txt":
        files.write(root / name, name)
    output_of("pack", root, "shards", cwd=tmp_path)
    samples = {x["__key__"]: x for x in fl.WebDataset(tmp_path / "shards")}
    assert sorted(samples) == ["cat/0", "cat/1", "dog/0", "dog/1"]
    assert (samples["cat/1"]["txt"], samples["dog/1"]["cls"]) == ("cat/1.flac.txt", 1)
    result = json.loads(output_of("bench", "shards", "--seconds=0.2", "--json", cwd=tmp_path))
    assert "first sound is decoded at 16 kHz" in result["images"]


def test_bench_decodes_clips(videos):
    text = output_of("bench", videos, "--seconds=0.2", cwd=videos)
    assert "video: decoded to 16 frames" in text
