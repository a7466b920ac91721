"""Tools that read, change and search files."""

from typing import Any

from duscode.api import Tool, hook


@hook
def tools() -> list[Tool[Any]]:
    from duscode_files.changing import EditFile, WriteFile
    from duscode_files.reading import ReadFile
    from duscode_files.searching import Glob, Grep

    return [ReadFile(), WriteFile(), EditFile(), Glob(), Grep()]
