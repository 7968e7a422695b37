import os
from typing import Any

import pytest

os.environ["DBT_SEND_ANONYMOUS_USAGE_STATS"] = "false"


@pytest.fixture(scope="class")
def dbt_profile_target(tmp_path_factory: pytest.TempPathFactory) -> dict[str, Any]:
    return {"type": "millpond", "root": str(tmp_path_factory.mktemp("lake")), "threads": 4}
