import subprocess
import sys

import pytest

PROGRAM = """
import sys
from duscode._kernel.postponed import postpone
postpone()
import importlib.metadata, httpx, csv
print("_csv" in sys.modules, "idna.core" in sys.modules)
from zipfile import ZipFile
print(next(csv.reader(["a,b"])), httpx.URL("http://é.invalid").raw_host, ZipFile is sys.modules["zipfile"].ZipFile)
"""


def test_a_postponed_module_loads_only_when_it_is_used():
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).splitlines()
    assert printed == ["False False", "['a', 'b'] b'xn--9ca.invalid' True"]


@pytest.mark.parametrize(
    "program",
    [
        "import importlib.util; print(importlib.util.find_spec('idna').origin)",
        "import importlib.resources; print(importlib.resources.files('idna'))",
        "import csv; print(dir(csv), csv.__doc__)",
        "import mimetypes; mimetypes.knownfiles = []; print(sys.modules['mimetypes'].init.__globals__['knownfiles'])",
        "sys.modules['_lzma'] = None\ntry: import lzma\nexcept ImportError: print('this Python has no lzma')",
    ],
)
def test_a_library_sees_no_difference(program):
    starts = "import sys\n", "import sys, duscode._kernel.postponed as p; p.postpone()\n"
    usual, postponed = (subprocess.check_output([sys.executable, "-c", start + program]) for start in starts)
    assert postponed == usual != b""
