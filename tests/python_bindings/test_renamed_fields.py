"""WebDataset's `fields`, and the members that errors name once a field has another name."""

import gzip

import pytest

import feedline as fl
from feedline import vision as v
from support.files import tar, write
from support.loaders import SERVICES

MEMBERS = [
    ("0.png", b"second choice"),
    ("0.jpg", b"zero"),
    ("0.cls", b"7"),
    ("0.json", b"{broken, and not asked for"),
    ("1.cls.gz", gzip.compress(b"8")),
    ("1.PNG", b"one"),
    ("1.bin", bytes(5000)),
]
FIELDS = {"image": "jpg; .PNG;webp", "label": "cls"}


@pytest.fixture(params=[bytes, gzip.compress], ids=["indexed", "stream"])
def shard(request, tmp_path):
    return lambda members=MEMBERS: write(tmp_path / "a.tar", request.param(tar(members)))


def test_each_field_comes_from_its_first_extension_and_other_members_are_not_read(shard):
    assert list(fl.WebDataset(shard(), fields=FIELDS, max_record_bytes=100)) == [
        {"__key__": "0", "image": b"zero", "label": 7},
        {"__key__": "1", "image": b"one", "label": 8},
    ]


def test_a_member_may_give_two_fields_and_stay_bytes(shard):
    pipe = fl.WebDataset(shard(MEMBERS[:3]), decode=False, fields={"a": "cls", "b": "cls"})
    assert list(pipe) == [{"__key__": "0", "a": b"7", "b": b"7"}]


def test_a_sample_without_a_field_is_a_bad_one(shard):
    pipe = fl.WebDataset(shard(), fields={"image": "jpg;webp"})
    with pytest.raises(fl.DataError, match=r"sample 1 .*'image'.* jpg;webp.* only 1.cls.gz, 1.png"):
        list(pipe)
    assert [sample["__key__"] for sample in fl.DataLoader(pipe, on_error="skip")] == ["0"]


def test_two_members_for_a_field_are_an_error(shard):
    with pytest.raises(fl.DataError, match="second member for 'image'"):
        list(fl.WebDataset(shard([("0.jpg", b"a"), ("0.JPG", b"b")]), fields={"image": "jpg"}))


def test_labels_are_found_without_reading_the_images(tmp_path):
    path = write(tmp_path / "a.tar", tar([*MEMBERS, ("2.jpg", bytes(500)), ("2.cls", b"9")]))
    pipe = fl.WebDataset(path, fields=FIELDS, max_record_bytes=100).select_classes([8])
    assert [sample["image"] for sample in pipe] == [b"one"]


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({}, ValueError),
        ({"image": ""}, ValueError),
        ({"image": "jpg,png"}, ValueError),
        ({"__key__": "txt"}, ValueError),
        ({"image": ["jpg"]}, TypeError),
        (["jpg"], TypeError),
    ],
)
def test_bad_fields_are_refused(tmp_path, fields, error):
    with pytest.raises(error, match="fields"):
        fl.WebDataset(write(tmp_path / "a.tar", tar(MEMBERS)), fields=fields)


@pytest.mark.parametrize("service", ["caller", "workers"])
@pytest.mark.parametrize(
    ("fields", "rename", "named"),
    [
        (FIELDS, lambda p: p, r"a.tar, member 1.png \("),
        (
            None,
            lambda p: p.map(bytes, "png", "x").map(bytes, "x", "image"),
            r"a.tar, member 1.png \(",
        ),
        (
            None,
            lambda p: p.map(lambda s: {"image": s["png"]}),
            r"sample 1, .* 1.cls.gz, 1.png, 1.bin \(",
        ),
    ],
)
def test_an_error_names_the_real_member(shard, service, fields, rename, named):
    pipe = (
        rename(fl.WebDataset(shard(MEMBERS[4:]), fields=fields)).map(v.Decode(), "image").map(dict)
    )
    with (
        fl.DataLoader(pipe, reading_service=SERVICES[service]()) as loader,
        pytest.raises(fl.DataError, match=named),
    ):
        list(loader)


def test_an_error_in_a_whole_sample_with_renamed_fields_lists_its_members(shard):
    with pytest.raises(fl.DataError, match=r"sample 1, of the members .*1.png"):
        list(fl.WebDataset(shard(MEMBERS[4:]), fields=FIELDS).map(v.Joint(v.Decode())))
