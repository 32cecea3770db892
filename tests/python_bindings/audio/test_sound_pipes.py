"""Sounds in pipes: folders of classes, every service, and batches by duration."""

import pickle
import shutil
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from feedline import audio as a
from feedline.vision import Compose
from support import files, sounds
from support.loaders import SERVICES, flat, on_ranks, run_python, through_json

RECIPE = [
    a.Decode(16000),
    a.RandomCrop(9000),
    a.MelSpectrogram(n_mels=40),
    a.AmplitudeToDB(top_db=80),
    a.FrequencyMasking(9),
    a.TimeMasking(9),
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return sounds.write_folder(tmp_path_factory.mktemp("sounds"), each=5)


def features(root, apart=False):
    pipe = fl.AudioFolder(root).shuffle()
    for transform in RECIPE:
        pipe = (pipe.header(99) if apart else pipe).map(transform, "audio")
    return pipe.batch(4).collate()


def test_neither_fusing_nor_the_service_changes_a_bit(root):
    def run(pipe, service):
        with fl.DataLoader(pipe, reading_service=service(), seed=1, tensors="numpy") as loader:
            return np.concatenate([x["audio"] for x in loader]), loader.stats().stages

    expected, _ = run(features(root, apart=True), SERVICES["caller"])
    assert expected.shape == (10, 1, 40, 46)
    for service in "threads", "workers":
        ours, stages = run(features(root), SERVICES[service])
        assert np.array_equal(ours, expected)
        assert any("Decode+RandomCrop+MelSpectrogram+Amp" in stage.name for stage in stages)


def test_a_bad_file_is_named_and_can_be_skipped(root, tmp_path):
    copy = shutil.copytree(root, tmp_path / "copy")
    (copy / "dog/1.flac").write_bytes((root / "dog/1.flac").read_bytes()[:-50])
    with pytest.raises(fl.DataError, match=r"dog/1\.flac"):
        list(fl.DataLoader(features(copy)))
    keys = flat(batch["key"] for batch in fl.DataLoader(features(copy), on_error="skip"))
    assert len(set(keys)) == 9
    assert "dog/1.flac" not in keys


@pytest.mark.parametrize("service", ["threads", "workers"])
def test_sounds_in_tars_and_tables_are_decoded_or_skipped(root, tmp_path, service):
    good = [path.read_bytes() for path in sorted(root.glob("dog/*"))]
    stored = [*good[:2], good[1][:-50], *good[2:]]
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        for number, file in enumerate(stored):
            tar.add(files.write(tmp_path / "member", file), f"{number}.audio")
    cells = [{"bytes": file, "path": None} for file in stored]
    pq.write_table(pa.table({"audio": [*cells, None]}), tmp_path / "a.parquet")
    pipe = fl.WebDataset(tmp_path / "a.tar").concat(fl.Parquet(tmp_path / "a.parquet"))
    chain = Compose([a.Decode(16000), a.PadOrTrim(9000)])
    pipe = pipe.map(chain, "audio")
    with fl.DataLoader(pipe, reading_service=SERVICES[service](), on_error="skip") as loader:
        assert np.array_equal([x["audio"] for x in loader], [chain(file) for file in good] * 2)


def test_each_folder_source_takes_its_own_files(tmp_path):
    for name in "a/1.WAV", "a/1.jpg", "a/1.mp4", "b/deep/2.opus", "b/2.webm", "b/.3.mp3", "4.mp3":
        files.write(tmp_path / "mixed" / name, name)
    mixed, zipped = (
        tmp_path / "mixed",
        shutil.make_archive(tmp_path / "z", "zip", tmp_path / "mixed"),
    )
    assert [x["key"] for x in fl.ImageFolder(mixed)] == ["a/1.jpg"]
    for place in mixed, zipped:
        heard = pickle.loads(pickle.dumps(fl.AudioFolder(place)))
        assert (heard.classes, heard.labels) == (["a", "b"], [0, 1])
        assert heard[1] == {"audio": b"b/deep/2.opus", "label": 1, "key": "b/deep/2.opus"}
    videos = fl.VideoFolder(mixed)
    assert [x["video"] for x in videos] == [str(mixed / "a/1.mp4"), str(mixed / "b/2.webm")]
    assert fl.VideoFolder(zipped)[0]["video"] == b"a/1.mp4"
    (mixed / "a/1.mp4").write_text("another video")
    with pytest.raises(fl.DataError, match=r"(?s)(?=.*1\.mp4).*has changed"):
        videos[0]
    with pytest.raises(ValueError, match=r"has no videos in subfolders\. VideoFolder"):
        fl.VideoFolder(mixed / "a")


def test_openmp_is_loaded_only_to_resample_and_pins_no_thread(root):
    program = f"""
        import os
        os.environ["OMP_PROC_BIND"] = "true"
        cores = os.sched_getaffinity(0)
        import numpy
        from feedline import audio
        file = numpy.fromfile({str(root / "cat/0.wav")!r}, "uint8")  # Bytes would import torch.
        audio.Decode(16000)(file)
        assert "libgomp" not in open("/proc/self/maps").read()
        audio.Decode(8000)(file)
        assert os.sched_getaffinity(0) == cores
    """
    done = run_python(program)
    assert done.returncode == 0, done.stderr


def seconds(number):
    return np.float32(0.25 + number * 37 % 100 / 16)


@pytest.mark.parametrize("padded", [False, True])
def test_batches_by_seconds_give_equal_steps_and_resume_on_other_ranks(padded):
    pipe = fl.Range(203).shuffle().sharding_filter()
    pipe = pipe.max_token_bucketize(14.5, seconds, 0.5, 6.25, 20, padded)

    def rank(service, state=None):
        with fl.DataLoader(pipe, reading_service=service) as loader:
            if state:
                loader.load_state_dict(state)
            return [(batch, through_json(loader.state_dict())) for batch in loader]

    ranks = on_ranks(3, rank)
    assert len({len(steps) for steps in ranks}) == 1
    batches = [batch for steps in ranks for batch, _ in steps]
    kept = [number for number in range(203) if 0.5 <= seconds(number) <= 6.25]
    assert sorted(flat(batches)) == kept
    lengths = [list(map(seconds, batch)) for batch in batches]
    assert 13 < max(max(x) * len(x) if padded else sum(x) for x in lengths) <= 14.5
    rest = on_ranks(2, lambda service: rank(service, ranks[0][4][1]))
    assert sorted(flat(b for steps in [*(x[:5] for x in ranks), *rest] for b, _ in steps)) == kept


def test_a_length_must_be_a_number():
    with pytest.raises(ValueError, match="not NaN"):
        list(fl.Range(3).max_token_bucketize(2, lambda _: float("nan")))
    with pytest.raises(TypeError, match="len_fn must return a number"):
        list(fl.Range(3).max_token_bucketize(2, str))
    with pytest.raises(ValueError, match=r"max_token_count must be at least 0\.75, got 0\.5"):
        fl.Range(3).max_token_bucketize(0.5, max_len=0.75)
