"""The environment variables that change how the tests run."""

import os

import pytest

IS_LONG_RUN = os.environ.get("OTW_TEST_LONG") == "1"  # Selects the long variants, with a random seed.


def require_dependency(is_present, name):
    """Skip the test if the system dependency `name` is missing, or fail it if OTW_TEST_REQUIRE is set."""
    if not is_present:
        (pytest.fail if os.environ.get("OTW_TEST_REQUIRE") else pytest.skip)(f"this test requires {name}")
