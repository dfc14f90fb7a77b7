"""Runs the last release, taken from the repository's history, as its users did."""

import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import pytest

RELEASE = "d3ed2c0"
_GIT = f"git -C '{Path(__file__).parents[2]}'"

needs_history = pytest.mark.skipif(
    subprocess.run(f"{_GIT} cat-file -e {RELEASE}", shell=True, capture_output=True).returncode != 0,
    reason=f"the released version is taken from git, and commit {RELEASE} is not here",
)


@cache
def _folder():
    folder = tempfile.TemporaryDirectory()
    unpack = f"{_GIT} archive {RELEASE} engine pipelines es_mappings | tar -x"
    subprocess.run(unpack, shell=True, check=True, cwd=folder.name)
    return folder


def start_released(*arguments):
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "engine.commands", *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": _folder().name},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def released(*arguments):
    process = start_released(*arguments)
    output, errors = process.communicate(timeout=240)
    assert process.returncode == 0, output + errors
    return output
