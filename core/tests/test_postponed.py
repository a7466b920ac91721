import subprocess
import sys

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
