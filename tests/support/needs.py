import os

import pytest


def missing(what):
    """A user's machine may lack a tool or the recordings. CI may not."""
    if os.environ.get("CI"):
        pytest.fail(f"CI needs {what}")
    pytest.skip(f"needs {what}")
