"""What a contributor's machine may lack, but CI must have."""

import os

import pytest


def missing(reason):
    """Skips the test. In CI it fails, since a skip there would hide that the test never runs."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"{reason}. With CI=true, that is a failure", pytrace=False)
    pytest.skip(reason)
