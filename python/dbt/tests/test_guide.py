"""Follows the manual's guide to dbt as a reader would: it saves the files, types the commands, and compares what they print."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[3] / "docs/guides/dbt.md"
MODULES = {"dbt": "dbt.cli.main", "millpond": "millpond"}


def enter(folder: Path, command: str, shown: list[str]) -> None:
    program, *arguments = shlex.split(command)
    done = subprocess.run([sys.executable, "-m", MODULES[program], *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for line in shown:
        assert re.search(".*".join(map(re.escape, line.split("…"))), done.stdout), f"{command}: {line}\n{done.stdout}"


def test_the_guide_prints_what_it_shows(tmp_path: Path) -> None:
    for file, language, text in re.findall(r"(?:`(\S+)`:\n\n)?```(\w+)\n(.*?)```", PAGE.read_text(), re.DOTALL):
        if language == "console":
            for command, *shown in map(str.splitlines, text.removeprefix("$ ").split("\n$ ")):
                enter(tmp_path, command, shown)
        elif file:
            (tmp_path / file).parent.mkdir(exist_ok=True)
            (tmp_path / file).write_text(text)
    assert (tmp_path / "lake/marts/v0/big_customers/_delta_log").is_dir()
