"""The script that starts the indexer."""

import os
import sys
from types import ModuleType

if __name__ == "__main__":
    # The package's own `__init__` holds the hooks, and would load the whole kernel.
    package = sys.modules["duscode_index"] = ModuleType("duscode_index")
    package.__path__ = [os.path.dirname(os.path.dirname(__file__))]
    from duscode_index.indexer.serving import serve

    serve()
