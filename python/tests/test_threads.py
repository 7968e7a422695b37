"""Transactions, threads, signals and other processes."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import millpond

ENDLESS = "CREATE TABLE shop.endless AS SELECT sum(value % 7) FROM range(1000000000000)"


def python(script: str, *arguments: object) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-P", "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_a_transaction_is_published_whole_or_not_at_all(lake: millpond.Catchment) -> None:
    with lake.transaction("shop") as run:
        run.upsert("stock", [{"id": 1, "units": 5}], pk="id")
        assert run.execute("UPDATE stock SET units = units - $1", 2).affected == 1
        assert run.get("stock", 1) == {"id": 1, "units": 3}
        assert lake.query("SHOW TABLES").to_list() == []
        with pytest.raises(millpond.Error, match="transaction open"):
            lake.upsert("shop.other", [{"id": 1}], pk="id")
    assert run.report is not None
    assert run.report.run == 1
    with pytest.raises(millpond.Error):
        run.execute("DELETE FROM stock")

    def failing() -> None:
        with lake.transaction("shop") as run:
            run.execute("DELETE FROM stock")
            raise KeyError

    with pytest.raises(KeyError):
        failing()
    assert lake.get("shop.stock", 1) == {"id": 1, "units": 3}


def test_a_transaction_that_loses_a_race_is_a_conflict(lake: millpond.Catchment, tmp_path: Path) -> None:
    lake.upsert("shop.stock", [{"id": 1, "units": 5}], pk="id")

    def losing() -> None:
        with lake.transaction("shop") as run:
            run.execute("UPDATE stock SET units = units + 1")
            millpond.open(tmp_path / "lake").execute("UPDATE shop.stock SET units = 100")

    with pytest.raises(millpond.Error) as raised:
        losing()
    assert raised.value.kind == "conflict"
    assert lake.get("shop.stock", 1) == {"id": 1, "units": 100}


def test_rival_writers_lose_no_row(lake: millpond.Catchment, tmp_path: Path) -> None:
    lakes = [lake, millpond.open(tmp_path / "lake")]

    def write(n: int) -> None:
        lakes[n % 2].upsert("shop.t", [{"id": n}], pk="id")

    def add(_: int) -> None:
        with lake.transaction("counts") as run:
            row = run.get("count", 1)
            assert row is not None
            run.upsert("count", [{"id": 1, "n": row["n"] + 1}])

    lake.upsert("counts.count", [{"id": 1, "n": 0}], pk="id")
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(write, range(40)))
        list(threads.map(add, range(40)))
    assert sorted(lake.query("FROM shop.t").to_arrow()["id"].to_pylist()) == list(range(40))
    assert lake.get("counts.count", 1) == {"id": 1, "n": 40}


def test_ctrl_c_cancels_a_run_that_shows_its_progress(tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    lake = millpond.open(tmp_path, progress=True)
    # A shell starts a background job with SIGINT ignored, and Python then installs no handler.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The timer's thread needs the GIL.
    threading.Timer(1.5, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        lake.execute(ENDLESS)
    assert "millpond: 00:0" in capsys.readouterr().err
    lake.execute("CREATE TABLE shop.t AS SELECT 1")
    assert [row["name"] for row in lake.query("SHOW TABLES").to_list()] == ["t"]


def test_another_thread_interrupts_a_run_and_a_watch(lake: millpond.Catchment) -> None:
    lake.execute("CREATE TABLE shop.t AS SELECT 1")
    with ThreadPoolExecutor() as threads:
        calls = [threads.submit(lake.execute, ENDLESS), threads.submit(lambda: list(lake.watch("shop.t")))]
        while not all(call.done() for call in calls):
            time.sleep(0.1)
            lake.interrupt()
    assert [getattr(call.exception(), "kind", None) for call in calls] == ["cancelled", "cancelled"]


def test_a_forked_process_gets_an_error_and_does_not_hang() -> None:
    script = """
import os, millpond
lake = millpond.open()
if os.fork() == 0:
    try: lake.query("SELECT 1")
    except millpond.Error as error: print(error)
else: os.wait()
"""
    assert "spawn" in python(script).stdout


def test_the_command_comes_with_the_package(lake: millpond.Catchment, tmp_path: Path) -> None:
    lake.execute("CREATE TABLE shop.t AS SELECT 'tea' AS product")
    script = "import runpy; runpy.run_module('millpond', run_name='__main__')"
    done = python(script, "--root", tmp_path / "lake", "query", "FROM shop.t")
    assert (done.returncode, "tea" in done.stdout) == (0, True)
    done = python(script, "nonsense")
    assert (done.returncode, "Usage: millpond" in done.stderr) == (2, True)
