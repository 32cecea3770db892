"""`feedline show` draws what the model sees, and prints what cannot be drawn."""

import io
import json
import re
import sys
import types

import numpy as np
import pyarrow
import pyarrow.feather
import pyarrow.parquet
import pytest
import torch
from PIL import Image

import feedline as fl
from feedline import vision as v
from feedline._cli import target
from feedline._cli.arguments import make_parser
from feedline._cli.show import command, lettering
from support import datasets, files, images, token_files
from support.command import output_of

COLOURS = [(200, 30, 30), (30, 200, 30), (30, 30, 200), (220, 220, 40)]
SIDE = 96  # Images of this size are drawn pixel for pixel.


def plain(n):
    return np.full((SIDE, SIDE, 3), COLOURS[n], np.uint8).transpose(2, 0, 1).copy()


@pytest.fixture
def show(tmp_path, monkeypatch):
    """Runs the command in this process, and gives the sheet and the text on it."""

    def run(pipe, *options):
        written, write = [], lettering.write
        monkeypatch.setitem(sys.modules, "user", types.SimpleNamespace(pipe=pipe))
        monkeypatch.setattr(sys, "argv", [])
        monkeypatch.setattr(sys, "path", list(sys.path))
        monkeypatch.setattr(lettering, "write", lambda *x: (written.append(x[3]), write(*x)))
        line = ["show", "user:pipe", "-o", str(tmp_path / "sheet.png"), *options]
        assert command.run(make_parser().parse_args(line)) == 0
        return np.asarray(Image.open(tmp_path / "sheet.png")), written

    return run


def tiles_of(sheet, colour):
    return np.count_nonzero((sheet == colour).all(axis=-1)) // SIDE**2


LAYOUTS = {
    "channels first": plain,
    "channels last": lambda n: plain(n).transpose(1, 2, 0),
    "floats up to 1": lambda n: torch.from_numpy(plain(n)) / 255,
    "floats up to 255": lambda n: torch.from_numpy(plain(n)).bfloat16(),
    "undecoded": lambda n: images.encode(images.to_pillow(plain(n)), "PNG"),
}


@pytest.mark.parametrize("collated", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_images_keep_their_colours_and_labels(show, layout, collated):
    pipe = fl.Range(4).map(lambda n: (LAYOUTS[layout](n), 70 + n)).batch(4)
    sheet, text = show(pipe.collate() if collated else pipe)
    assert [tiles_of(sheet, colour) for colour in COLOURS] == [1] * 4
    assert text[2:] == ["70", "71", "72", "73"]


def test_normalize_is_undone(show):
    normalize = v.Compose([v.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])])
    pipe = fl.Range(4).map(lambda n: {"x": plain(n), "y": n}).map(normalize, input_col="x")
    sheet, text = show(pipe.batch(2).collate(), "--step", "1")
    assert [tiles_of(sheet, colour) for colour in COLOURS] == [0, 0, 1, 1]
    assert re.fullmatch(r"x: float32\[2, 3, 96, 96\], from -1.604 to 1.816; Normalize .*", text[1])
    assert text[2:] == ["y 2", "y 3"]


def test_grey_images_share_one_scale_and_nan_stands_out(show):
    levels = [-4, 0, 1, np.nan]
    sheet, text = show(fl.Range(4).map(lambda n: np.full((SIDE, SIDE), levels[n], np.float32)))
    assert [tiles_of(sheet, c) for c in [(0,) * 3, (204,) * 3, (255, 0, 255)]] == [1, 1, 1]
    assert "9,216 NaN or infinite; -4 is black and 1 is white" in text[1]


def test_a_batch_of_episodes_has_a_section_for_each_part(show):
    samples = fl.Range(16).map(lambda n: {"image": plain(n % 4), "label": n % 4, "key": f"k{n}"})
    episodes = samples.episodes(4, 1, 2, 10, labels=[n % 4 for n in range(16)])
    sheet, text = show(episodes.batch(2).collate())
    assert [tiles_of(sheet, colour) for colour in COLOURS] == [6] * 4
    assert text[1].startswith("support.image: uint8[2, 4, 3, 96, 96]")
    assert sorted(text[2:10:2]) == [f"label {n}" for n in range(4)]
    assert text[3:18:2] == [key for n in (0, 1) for key in episodes[n]["support"]["key"]]
    assert text[18].startswith("query.image: uint8[2, 8, 3, 96, 96]")


def test_a_damaged_file_is_marked(show):
    _, text = show(fl.IterableWrapper([datasets.jpeg(0), datasets.jpeg(1)[:300]]).batch(2))
    assert text[2:] == ["#0", "damaged file", "#1"]


def test_labels_in_any_script_can_be_told_apart(show):
    labels = ["猫", "犬", "é", "è", "\x1b[1m", "\udcff"]
    sheets = [show(fl.IterableWrapper([(plain(0), label)]))[0].tobytes() for label in labels]
    assert len(set(sheets)) == len(labels)


def test_other_data_is_a_table_in_which_nothing_takes_effect(tmp_path):
    text = "[red]a[/x] :smile: \x1b]0;title\x07 \x9b2J\u202e 猫"
    files.write(tmp_path / "a.jsonl", files.json_lines([{"[bold]\x1b[2Jname": text, "n": [1, 2]}]))
    shown = output_of(
        "show", "a.jsonl", "-o", "out.png", cwd=tmp_path, FORCE_COLOR="1", COLUMNS="200"
    )
    assert r"[red]a[/x] :smile: \x1b]0;title\x07 \x9b2J\u202e 猫" in shown
    assert r"[bold]\x1b[2Jname" in shown
    assert all(c.isprintable() for c in re.sub(r"\x1b\[[0-9;]*m|\n", "", shown))
    assert not (tmp_path / "out.png").exists()


def write_everything(folder):
    datasets.write_shards(folder / "tars", "train", 2)
    files.write(folder / "tars" / "classes.json", json.dumps(["a", "b"]))
    datasets.write_photos(folder / "photos", classes=2, each=2)
    files.write(folder / "a.jsonl.zst", files.COMPRESSORS["zstd"](files.json_lines([{"n": 1}])))
    rows = [{"n": 1}, {"n": 2}, {"n": 3}]
    files.write(folder / "array.json", json.dumps(rows))
    files.write(folder / "indented", json.dumps(rows, indent=2))
    files.write(folder / "object.json", json.dumps({"data": rows}))
    files.write(folder / "lines.json", files.json_lines([rows, rows]))
    files.write(folder / "a.tsv", "x\ty\n1\t2\n")
    files.write(folder / "a.txt", "line\n")
    files.write(folder / "train.tfrecord-00000-of-00001", files.tfrecords([files.example(5)]))
    files.write(folder / "a.bin", np.arange(600, dtype=np.uint16).tobytes())
    files.write(folder / "llama.bin", token_files.llmc(range(600), "uint32"))
    token_files.write_megatron(folder / "pairs" / "web", [[[1, 2]], [[3], [4, 5]], [[6]]], "int32")
    files.write(folder / "unnamed", files.tar([("k.txt", b"x")]))
    pyarrow.parquet.write_table(pyarrow.table({"n": [3]}), folder / "a.parquet")
    pyarrow.feather.write_feather(pyarrow.table({"n": [3, 4]}), folder / "table")
    array = io.BytesIO()
    np.save(array, np.eye(2))
    files.write(folder / "a.npy", array.getvalue())


@pytest.mark.parametrize(
    ("line", "source", "samples"),
    [
        ("tars", "WebDataset", 2),
        ("tars/train-{000..001}.tar", "WebDataset", 2),
        ("unnamed", "WebDataset", 1),
        ("photos", "ImageFolder", 4),
        ("photos/class0", "FileLister(...).map", 2),
        ("photos --format files", "FileLister", 4),
        ("*.jsonl.zst", "JsonLines", 1),
        ("array.json", "Json(", 3),
        ("indented", "Json(", 3),
        ("object.json --field data", "Json(", 3),
        ("lines.json", "JsonLines", 2),
        ("a.tsv", "Csv", 1),
        ("a.txt", "TextLines", 1),
        ("train.tfrecord-*", "TFRecord", 1),
        ("a.parquet", "Parquet", 1),
        ("table", "Arrow", 2),
        ("a.npy", "Npy", 2),
        ("a.bin --seq-len 100", "TokenFile", 6),
        ("llama.bin --seq-len 100", "TokenFile", 6),
        ("pairs", "Megatron", 3),
        ("pairs/web", "Megatron", 3),
        ("pairs/web.bin", "Megatron", 3),
        ("pairs/web.idx", "Megatron", 3),
        ("pairs --dtype int32 --seq-len 3", "TokenFile", 2),
    ],
)
def test_every_kind_of_dataset_is_recognised(tmp_path, monkeypatch, line, source, samples):
    write_everything(tmp_path)
    monkeypatch.chdir(tmp_path)
    arguments = make_parser().parse_args(["show", *line.split()])
    loader = target.load(arguments)
    assert re.sub(r"\(.*?\)", "(...)", repr(loader.pipe)).startswith(source)
    assert sum(map(len, loader)) == samples
    assert command.run(arguments) == 0
    has_images = line.startswith(("tars", "photos")) and "files" not in line
    assert (tmp_path / "sheet.png").exists() == has_images


def test_mixed_extensions_and_a_jpeg_without_its_end_marker_are_all_drawn(show, tmp_path):
    pictures = [images.to_pillow(plain(n)) for n in range(3)]
    members = [("0.png", images.encode(pictures[0], "PNG"))]
    members += [("1.webp", images.encode(pictures[1], "WEBP", lossless=True))]
    jpeg = images.encode(pictures[2], "JPEG")
    members += [("2.jpg", jpeg[:-2])]
    sheet, _ = show(fl.WebDataset(files.write(tmp_path / "a.tar", files.tar(members))).batch(3))
    colours = [*COLOURS[:2], Image.open(io.BytesIO(jpeg)).getpixel((0, 0))]
    assert [tiles_of(sheet, colour) for colour in colours] == [1, 1, 1]


@pytest.mark.parametrize("collated", [False, True])
def test_boxes_and_masks_are_drawn_where_joint_put_them(show, collated):
    mask = np.zeros((SIDE, SIDE), np.uint8)
    mask[60:80, :20] = 1
    mask[90:] = 255
    rows = [
        {"photo": plain(0), "seg": mask, "at": [[0, 30, 40, 20]] * n, "kind": np.full(n, 71)}
        for n in (1, 2)
    ]
    recipe = v.Compose([v.RandomHorizontalFlip(1), v.Normalize(0.5, 0.5)])
    fields = {"image": "photo", "masks": "seg", "boxes": "at", "labels": "kind"}
    pipe = fl.SequenceWrapper(rows).map(v.Joint(recipe, **fields, box_format="xywh")).batch(2)
    sheet, written = show(pipe.collate(pad_value=0) if collated else pipe)

    top, left = np.argwhere((sheet == COLOURS[0]).all(axis=-1))[0]
    changed = (sheet[top : top + SIDE, left : left + SIDE] != COLOURS[0]).any(axis=-1)
    assert np.flatnonzero(changed[40]).tolist() == [56, 57, 94, 95]
    assert np.array_equal(changed[55:], mask[55:, ::-1] > 0)
    assert written.count("71") == 3
    assert any("1 is light grey and 255 is white" in text for text in written)
    assert any("with seg and at as xywh" in text for text in written)
