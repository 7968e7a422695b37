from pathlib import Path

import pytest

import millpond


@pytest.fixture
def lake(tmp_path: Path) -> millpond.Catchment:
    return millpond.open(tmp_path / "lake")
