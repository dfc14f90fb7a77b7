"""Installs Pardosa outside the checkout, and crawls, searches and serves from an empty folder, on a new local node.

    python -m benchmarks.conformance.install [--git] [--python PATH]

Run by root, it does all that again as an ordinary user, who must be able to run that Python.
"""

import argparse
import json
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import urllib3

from benchmarks.rig import free_port
from engine.config import SETTINGS

_CHECKOUT = Path(__file__).parents[2]
_PAGE = "<title>Wolf spiders</title><p>They carry their young on their backs."


def install(folder: Path, python: str, *, from_git: bool) -> Path:
    pip = [sys.executable, "-m", "pip", "--quiet"]
    if from_git:
        source = f"git+{_CHECKOUT.as_uri()}"
    else:
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, _CHECKOUT], check=True)
        source = str(next(folder.glob("pardosa-*.whl")))
    subprocess.run([python, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    subprocess.run([*pip, "--python", folder / "venv/bin/python", "install", "--no-compile", source], check=True)
    return folder / "venv/bin/pardosa"


def use(pardosa: Path, seed: str, user: pwd.struct_passwd, home: Path) -> bool:
    (folder := home / "empty folder").mkdir(parents=True)
    inherited = os.environ.keys() - SETTINGS - {"SCRAPY_SETTINGS_MODULE", "PYTHONPATH", "VIRTUAL_ENV"}
    environment = {name: os.environ[name] for name in inherited if not name.startswith("XDG_")}
    environment |= {"HOME": str(home), "PARDOSA_NODE_PORT": str(free_port())}
    options: dict[str, Any] = {"cwd": folder, "env": environment, "text": True}
    if user.pw_uid != os.geteuid():
        options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        for path in (home, folder):
            os.chown(path, user.pw_uid, user.pw_gid)
    elif not user.pw_uid:
        home.chmod(0o700)  # As root's own is, so that the node cannot use it.
    try:
        subprocess.run([pardosa, "crawl", seed], check=True, **options)
        found = json.loads(subprocess.check_output([pardosa, "search", "spider", "--json"], **options))
        with subprocess.Popen([pardosa, "serve", "--port", "0"], stdout=subprocess.PIPE, **options) as server:
            assert server.stdout
            try:
                site = server.stdout.readline().split()[-1]
                page, style = (urllib3.request("GET", site + path) for path in ("search?q=spider", "static/site.css"))
            finally:
                server.terminate()
    finally:
        subprocess.run([pardosa, "node", "stop"], check=False, **options)
        shutil.rmtree((home / ".local/share/pardosa/node").resolve(), ignore_errors=True)
    works = [result["url"] for result in found["results"]] == [seed] and b"their young" in page.data
    return works and style.status == 200 and not any(folder.iterdir())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--git", action="store_true", help="install from the checkout's git URL, not from a wheel")
    parser.add_argument("--python", default=sys.executable)
    arguments = parser.parse_args()
    users = [pwd.getpwuid(os.geteuid()), *([] if os.geteuid() else [pwd.getpwnam("daemon")])]
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        pardosa = install(folder, arguments.python, from_git=arguments.git)
        (folder / "index.html").write_text(_PAGE)
        with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=name)) as web:
            threading.Thread(target=web.serve_forever, daemon=True).start()
            seed = f"http://127.0.0.1:{web.server_port}/"
            results = {user.pw_name: use(pardosa, seed, user, folder / user.pw_name) for user in users}
            web.shutdown()
    for user, works in results.items():
        print(f"as {user}: {'crawl, search and serve work' if works else 'FAILED'}")
    return not all(results.values())


if __name__ == "__main__":
    sys.exit(main())
