import pytest

from support.torchdata import material


@pytest.fixture(scope="session")
def sample_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("datapipes")
    material.write_files(folder)
    return folder


@pytest.fixture(autouse=True)
def among_sample_files(sample_files, monkeypatch):
    monkeypatch.chdir(sample_files)
