import pytest

from support import files


@pytest.mark.parametrize(("ci", "outcome"), [("true", pytest.fail), ("", pytest.skip)])
def test_a_lack_of_the_public_data_fails_in_ci_and_skips_elsewhere(monkeypatch, ci, outcome):
    monkeypatch.delenv("FEEDLINE_TEST_DATA", raising=False)
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as raised:
        files.public("jpeg")
    assert raised.type is outcome.Exception
