"""Runs the installed commands as a user would, in a process of their own."""

import subprocess
import sys
from pathlib import Path

BIN = Path(sys.executable).parent


def start(program, *arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.Popen([BIN / program, *map(str, arguments)], **options)


def pardosa(*arguments, status=0, program="pardosa"):
    done = subprocess.run([BIN / program, *map(str, arguments)], capture_output=True, text=True, timeout=240)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done
