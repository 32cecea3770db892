"""A sample that lacks a field is more likely sound than bad, so nobody is told to skip it."""

import pytest

import feedline as fl
from support.files import json_lines, tar, write
from support.loaders import SERVICES


@pytest.fixture
def mixed(tmp_path):
    members = [(f"{i}.{'png' if i % 3 == 1 else 'jpg'}", b"image") for i in range(9)]
    return fl.WebDataset(write(tmp_path / "a.tar", tar(members)))


def failure_of(pipe, service="default"):
    loader = fl.DataLoader(pipe, reading_service=SERVICES[service]())
    with loader, pytest.raises(fl.DataError) as raised:
        list(loader)
    return str(raised.value)


@pytest.mark.parametrize("service", ["default", "workers"])
def test_mixed_extensions_get_the_samples_fields_and_a_remedy(mixed, service):
    message = failure_of(mixed.map(len, "jpg").batch(2), service)
    assert "no field 'jpg' among ['__key__', 'png']" in message
    assert "give it one name" in message
    assert "on_error" not in message


def test_no_way_to_miss_a_field_draws_the_advice_to_skip(mixed, tmp_path):
    lines = write(tmp_path / "a.jsonl", json_lines([{"a": 1}]))
    for pipe, words in [
        (mixed.map(len, "image"), "no field 'image' among ['__key__', 'jpg']"),
        (mixed.filter(bool, "jpg"), "among ['__key__', 'png']"),
        (mixed.batch(2).collate(), "sample 1 has no field 'jpg' among ['__key__', 'png']"),
        (fl.SequenceWrapper([{}, {"a": 1}]).batch(2).collate(), "sample 0 has no field 'a'"),
        (fl.SequenceWrapper([(1, 2)]).map(str, 2), "no item 2 in a tuple of 2"),
        (fl.Range(1).map(str, "a"), "no column 'a'"),
        (fl.JsonLines(lines, columns=["b"]), "no field 'b'"),
    ]:
        message = failure_of(pipe)
        assert words in message
        assert "Ask for a field" in message
        assert ("WebDataset of" in message) == ("__key__" in words)
        assert "on_error" not in message


def test_reading_only_the_labels_still_lists_every_field(mixed):
    with pytest.raises(fl.DataError, match=r"among \['__key__', 'jpg'\]"):
        mixed.split_classes([1, 1], 0, label_col="cls")


def test_a_damaged_sample_still_draws_the_advice_to_skip(mixed):
    assert 'on_error="skip"' in failure_of(mixed.map(fl.vision.Decode(), "jpg"))


@pytest.mark.parametrize("service", ["default", "workers"])
def test_skipping_samples_that_only_lack_a_field_warns_once(mixed, service):
    pipe = mixed.map(len, "jpg")
    loader = fl.DataLoader(pipe, on_error="skip", reading_service=SERVICES[service]())
    with loader, pytest.warns(UserWarning, match=r"may be sound.*'png'.*give it one name") as said:
        assert len(list(loader)) == 6
    assert len(said) == 1
