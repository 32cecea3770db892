"""The commands take a Hugging Face dataset of images, as Parquet and as Arrow."""

import datetime
import json

import pytest

from support.command import output_of
from support.datasets import jpeg


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    import datasets

    folder = tmp_path_factory.mktemp("tables")
    rows = [
        {"image": {"bytes": jpeg(n), "path": f"{n}.jpg"}, "day": datetime.date(2020, 1, n)}
        for n in range(1, 22)
    ]
    dataset = datasets.Dataset.from_list(rows).cast_column("image", datasets.Image())
    dataset.to_parquet(folder / "hub" / "data" / "train-00000-of-00001.parquet", batch_size=4)
    dataset.save_to_disk(folder / "saved")
    return folder


@pytest.mark.parametrize(("name", "source"), [("hub", "Parquet"), ("saved", "Arrow")])
def test_bench_decodes_the_images_and_show_draws_them(folder, name, source):
    result = json.loads(output_of("bench", name, "--seconds", 0.1, "--json", cwd=folder))
    assert result["images"].startswith("image: decoded")
    assert source in result["stages"][0]["name"]
    assert "Wrote 4 images" in output_of("show", name, "--batch-size", 4, cwd=folder)


def test_check_passes_one_parquet_file_on_several_ranks(folder):
    output = output_of("check", "hub", "--batch-size", 4, "--seconds", 60, cwd=folder)
    assert "21 samples" in output
    assert output.count("  ok  ") == 6
