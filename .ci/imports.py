"""Holds the import rules with import-linter, for whichever plugins are in the tree."""

import subprocess
import sys
import tempfile
from pathlib import Path

plugins = "".join(f"\n  {package.name}" for package in sorted(Path().glob("plugins/*/*/src/duscode_*")))
rules = f"""
[importlinter]
root_packages =
  duscode{plugins}

[importlinter:contract:kernel]
name = The kernel imports no plugin
type = forbidden
source_modules = duscode
forbidden_modules ={plugins}

[importlinter:contract:plugins]
name = No plugin imports another
type = independence
modules ={plugins}

[importlinter:contract:private]
name = No plugin imports a private part of the kernel
type = forbidden
allow_indirect_imports = true
source_modules ={plugins}
forbidden_modules = duscode._kernel
"""
with tempfile.NamedTemporaryFile("w", suffix=".ini") as config:
    config.write(rules)
    config.flush()
    linter = Path(sys.executable).with_name("lint-imports")
    sys.exit(subprocess.call([linter, config.name, "--no-cache", "--no-logo"]))
