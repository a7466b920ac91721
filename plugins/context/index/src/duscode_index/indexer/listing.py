"""Which files a checkout has, and which of them changed lately."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

MOST_FILES = 200_000
_NEVER = ("node_modules", ".venv", "venv", "__pycache__", ".tox", ".duscode")  # unless git tracks them
_SWEEPING = 50  # files; a change of more says nothing about any one of them


class TooLarge(Exception):
    pass


class Lister:
    def __init__(self, root: str, git: list[str], git_dir: str | None) -> None:
        self.root, self._git, self.git_dir = root, git, git_dir

    def files(self) -> list[str]:
        found = list(islice(self._tracked("") if self.git_dir else self._walked("", []), MOST_FILES + 1))
        if len(found) > MOST_FILES:
            raise TooLarge(f"it has over {MOST_FILES:,} files. Open a folder of one project, or ignore more in git")
        return [path for path in found if path.isprintable()]  # other names can be neither stored nor shown

    def _run(self, folder: str, *args: str) -> str | None:
        with suppress(OSError):
            done = subprocess.run([*self._git, *args], cwd=f"{self.root}/{folder}", stdin=-3, capture_output=True)
            return None if done.returncode else os.fsdecode(done.stdout)
        return None

    def _tracked(self, folder: str) -> Iterator[str]:
        excluded = [f"--exclude={name}/" for name in _NEVER]
        listed = self._run(folder, "ls-files", "-z", "--stage", "--cached", "--others", "--exclude-standard", *excluded)
        if listed is None:  # git is missing, or distrusts the folder's owner
            yield from self._walked(folder, [])
            return
        for entry in listed.split("\0")[:-1]:
            path = folder + entry.rpartition("\t")[2]
            if not entry.startswith("160000 ") and not path.endswith("/"):
                yield path
            elif os.path.exists(f"{self.root}/{path}/.git"):  # a submodule, or a repository within
                yield from self._tracked(path.rstrip("/") + "/")

    def _walked(self, folder: str, rules: list[tuple[str, Any]]) -> Iterator[str]:
        from pathspec import GitIgnoreSpec

        with suppress(OSError, ValueError), open(f"{self.root}/{folder}.gitignore", encoding="utf-8-sig") as file:
            rules = [(folder, GitIgnoreSpec.from_lines(file)), *rules]
        try:
            entries = list(os.scandir(f"{self.root}/{folder}"))
        except OSError:
            return
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            path = folder + entry.name + "/" * is_folder
            verdicts = (spec.check_file(path[len(base) :]).include for base, spec in rules)
            if next((verdict for verdict in verdicts if verdict is not None), False):
                continue
            if not is_folder:
                yield path
            elif entry.name not in _NEVER and (entry.name == ".github" or not entry.name.startswith(".")):
                yield from self._walked(path, rules)

    def git_files(self) -> list[str]:
        """Those that change with a commit, a pull or a switch of branch."""
        return [f"{self.git_dir}/{name}" for name in ("HEAD", "index")] if self.git_dir else []

    def recent(self, paths: list[str]) -> list[str]:
        """Newest first: what was saved since the last commit, and then what the last commits touched."""
        options = ("-n30", "--format=%x00%ct %p", "--name-only", "--no-renames", "--no-show-signature")
        log = self._run("", "log", *options) if self.git_dir else None
        commits = [commit.strip().split("\n") for commit in (log or "").split("\0")[1:]]
        times = {}
        for path in paths:
            with suppress(OSError):
                times[path] = os.lstat(f"{self.root}/{path}").st_mtime
        newest = sorted(times, key=times.__getitem__, reverse=True)[: _SWEEPING + 1]
        # A clone writes all files at once, so only those that are clearly younger than the bulk count.
        bulk = times[newest[-1]] + 60 if len(newest) > _SWEEPING else 0
        saved = [
            path for path in newest if times[path] > max(bulk, int(commits[0][0].split()[0]) + 1 if commits else 0)
        ]
        telling = [files for head, *files in commits if head.split()[1:] and len(files) <= _SWEEPING]  # not the first
        committed = [path for files in telling for path in files if path in times]
        return list(dict.fromkeys(saved + committed))[:_SWEEPING]
