"""What programs do, as data. `docs/permissions.md` explains the traits and roles; the `programs` hook adds rows."""

from duscode_shell.table import cloud, data, git, languages, system, text

PROGRAMS = (*text.ROWS, *system.ROWS, *git.ROWS, *languages.ROWS, *data.ROWS, *cloud.ROWS)
