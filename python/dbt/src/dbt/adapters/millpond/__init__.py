"""dbt's entry point to the adapter."""

from dbt.adapters.base import AdapterPlugin
from dbt.include.millpond import PACKAGE_PATH

from .adapter import MillpondAdapter
from .connections import MillpondCredentials

Plugin = AdapterPlugin(adapter=MillpondAdapter, credentials=MillpondCredentials, include_path=PACKAGE_PATH)  # type: ignore[arg-type]
