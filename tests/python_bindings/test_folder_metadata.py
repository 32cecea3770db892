"""What a folder holds beside its data."""

import pytest

import feedline as fl
from support.files import write

METADATA = [
    *("dataset_infos.json", "dataset_dict.json", "train/dataset_info.json", "train/state.json"),
    *("README.md", "LICENSE", "_SUCCESS", "_metadata", "_committed_123", "00000_stats.json"),
    "SHA256SUMS",
]


@pytest.mark.parametrize(
    ("source", "name", "rows"),
    [
        (fl.JsonLines, "a.jsonl", ["a", "b"]),
        (fl.JsonLines, "a.json", ["a", "b"]),
        (fl.JsonLines, "part-00000", ["a", "b"]),
        (fl.TextLines, "a.txt", ['"a"', '"b"']),
        (fl.Csv, "a.dat", [{"a": "b"}]),
    ],
)
def test_metadata_changes_neither_the_samples_nor_the_state(tmp_path, source, name, rows):
    write(tmp_path / "train" / name, '"a"\n"b"\n')
    state = fl.DataLoader(source(tmp_path), seed=0).state_dict()
    for metadata in METADATA:
        write(tmp_path / metadata, '{"about": 1}\n')
    assert list(source(tmp_path)) == rows
    assert fl.DataLoader(source(tmp_path), seed=0).state_dict() == state


def test_metadata_is_read_when_it_is_named(tmp_path):
    assert list(fl.JsonLines(write(tmp_path / "dataset_infos.json", "1"))) == [1]
    with pytest.raises(ValueError, match="has no files of data"):
        fl.JsonLines(tmp_path)


def test_a_name_that_data_could_have_is_left_out_only_beside_other_kinds_of_file(tmp_path):
    write(tmp_path / "state.json", "1")
    assert list(fl.JsonLines(tmp_path)) == [1]
    write(tmp_path / "a.jsonl", "2")
    assert list(fl.JsonLines(tmp_path)) == [2]
    write(tmp_path / "city.json", "3")
    with pytest.warns(UserWarning, match=r"state\.json is named like metadata"):
        assert list(fl.JsonLines(tmp_path)) == [2, 3, 1]
