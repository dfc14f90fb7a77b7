"""Whom the local node runs as. OpenSearch refuses root, so root hands it to `nobody`, in folders it can reach."""

import os
import pwd
import subprocess
from pathlib import Path
from typing import Any

import platformdirs

_SYSTEM_CACHE = Path("/var/cache/pardosa")
_SYSTEM_DATA = Path("/var/lib/pardosa")


def process_options() -> dict[str, Any]:
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def cache_folder() -> Path:
    return _reachable(platformdirs.user_cache_path("pardosa", appauthor=False, ensure_exists=True), _SYSTEM_CACHE)


def make_node_folder(folder: Path, name: str) -> Path:
    """Where the node cannot reach `folder`, that becomes a link to a folder which it can."""
    parent = _reachable(folder.parent, _SYSTEM_DATA)
    if parent != folder.parent and not folder.is_symlink():
        if folder.exists():
            subprocess.run(["mv", folder, parent / name], check=True)  # Unlike shutil.move, it keeps the owner.
        folder.symlink_to(parent / name)
    folder.resolve().mkdir(mode=0o700, exist_ok=True)
    hand_over(folder.resolve())
    return folder.resolve()


def hand_over(folder: Path) -> None:
    if options := process_options():
        subprocess.run(["chown", "-RP", f"{options['user']}:{options['group']}", folder], check=True)


def _reachable(wanted: Path, otherwise: Path) -> Path:
    options = process_options()
    if not options or subprocess.run(["test", "-x", wanted.resolve()], check=False, **options).returncode == 0:
        return wanted
    otherwise.mkdir(parents=True, exist_ok=True)
    otherwise.chmod(0o755)
    return otherwise
