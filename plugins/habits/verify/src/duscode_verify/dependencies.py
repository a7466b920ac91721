"""What happened to installed packages, which no snapshot covers."""

import os
from contextlib import suppress
from pathlib import Path

_INSTALLERS_WRITE = (
    "pyvenv.cfg", "lib/*/site-packages/*.dist-info/RECORD", "conda-meta/history",
    ".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml", "modules.txt",
)  # fmt: skip
_CODE = (".py", ".pth", ".js", ".cjs", ".mjs")
_INSTALL_SECONDS = 1.0  # an installer's record is not quite the last file that it writes


def last_installed(folder: Path) -> float:
    times = [0.0]
    for pattern in _INSTALLERS_WRITE:
        with suppress(OSError):
            times += [file.stat().st_ctime for file in folder.glob(pattern)]
    return max(times)


def edited_by_hand(folder: Path, since: float) -> str | None:
    """Code that was written after `since`, and not by an installer."""
    if (installed := last_installed(folder)) >= since:
        since = installed + _INSTALL_SECONDS
    for place, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name == ".bin" or (name[0] != "." and name != "__pycache__")]
        for name in files:
            if name.endswith(_CODE) or place.endswith("bin"):
                with suppress(OSError):
                    status = os.lstat(os.path.join(place, name))
                    # Linking a cached file into another environment changes its ctime too.
                    if (status.st_ctime if status.st_nlink == 1 else status.st_mtime) >= since:
                        return os.path.join(place, name)
    return None
