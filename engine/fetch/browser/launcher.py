"""Gives up root, then becomes Chromium. Its profile folder is also its home, and all that it owns."""

import os
import sys
import tempfile

_PROFILE = "--user-data-dir="


def main() -> None:
    program, user, group = (os.environ.pop(f"PARDOSA_{name}") for name in ("CHROMIUM", "USER", "GROUP"))
    (option,) = (argument for argument in sys.argv if argument.startswith(_PROFILE))
    profile = option.removeprefix(_PROFILE)
    os.chown(profile, int(user), int(group))
    os.setgroups([])
    os.setgid(int(group))
    os.setuid(int(user))
    if not os.access(profile, os.W_OK):  # Root's TMPDIR is closed to others.
        profile = tempfile.mkdtemp(prefix="pardosa-chromium-")
    os.chdir(profile)
    arguments = [_PROFILE + profile if argument == option else argument for argument in sys.argv[1:]]
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "PARDOSA_"))}
    os.execve(program, [program, *arguments], environment | {"HOME": profile, "TMPDIR": profile})


if __name__ == "__main__":
    main()
