import os
from pathlib import Path

import pytest

REFERENCE_DATA = Path(os.environ.get("ALZLEARN_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data():
    """Real cohorts and other tools' results, which their terms keep out of the repository."""
    if not REFERENCE_DATA.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"no reference data in {REFERENCE_DATA}; set ALZLEARN_TEST_DATA")
    return REFERENCE_DATA
