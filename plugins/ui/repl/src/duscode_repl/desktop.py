"""The clipboard and the editor. They belong to the user's desktop, not to the session, which may be in a daemon."""

import base64
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from shutil import which

import anyio

from duscode.api import DusError, Image
from duscode.protocol import Json
from duscode.views import printable

_PATIENCE = 5  # seconds
_COPIERS = (
    ("WAYLAND_DISPLAY", "wl-copy"),
    ("DISPLAY", "xclip -selection clipboard"),
    ("DISPLAY", "xsel --clipboard --input"),
    ("", "pbcopy"),
)
_IMAGE_READERS = (
    ("WAYLAND_DISPLAY", "wl-paste --type image/png"),
    ("DISPLAY", "xclip -selection clipboard -target image/png -out"),
    ("", "pngpaste -"),
)


def _usable(programs: tuple[tuple[str, str], ...], env: Mapping[str, str]) -> Iterator[list[str]]:
    for variable, command in programs:
        if (not variable or env.get(variable)) and which(command.split()[0], path=env.get("PATH")):
            yield command.split()


async def copy(text: str, env: Mapping[str, str]) -> bool:
    for argv in _usable(_COPIERS, env):
        with anyio.move_on_after(_PATIENCE), suppress(OSError, subprocess.CalledProcessError):
            quiet = subprocess.DEVNULL  # it stays behind to serve the clipboard, and would hold a pipe open
            data = printable(text).encode()
            await anyio.run_process(argv, input=data, env=env, stdout=quiet, stderr=quiet, start_new_session=True)
            return True
    return False


def copy_request(text: str) -> str:
    """The sequence that asks the terminal itself, which also works over SSH."""
    return f"\x1b]52;c;{base64.b64encode(printable(text).encode()).decode()}\x1b\\"


async def pasted_image(env: Mapping[str, str]) -> Json:
    if not (readers := list(_usable(_IMAGE_READERS, env))):
        raise DusError(
            "Reading the clipboard takes a display and wl-clipboard, xclip or pngpaste. Name a file instead."
        )
    for argv in readers:
        with anyio.move_on_after(_PATIENCE), suppress(OSError, subprocess.CalledProcessError):
            if image := Image.of((await anyio.run_process(argv, env=env, stdin=subprocess.DEVNULL)).stdout):
                return image.model_dump()
    raise DusError("The clipboard holds no image. Paste text with the terminal's own key.")


async def edit(text: str, env: Mapping[str, str]) -> str:
    editor = env.get("VISUAL") or env.get("EDITOR") or ("nano" if which("nano", path=env.get("PATH")) else "vi")
    with tempfile.TemporaryDirectory(prefix="dus-") as folder:
        (path := Path(folder, "message.md")).write_bytes(text.encode())
        command = f"{editor} {shlex.quote(str(path))}"
        finished = await anyio.run_process(command, env=env, stdout=None, stderr=None, check=False)
        if finished.returncode or not path.is_file():
            raise DusError(f"`{editor}` ended with status {finished.returncode}, so the message is as it was.")
        return path.read_text("utf-8-sig", "replace").rstrip("\n")
