import sys

if not sys.flags.safe_path:
    del sys.path[0]  # `python -m` puts the current folder here, from where a cloned project could supply plugins

from duscode.launcher import main

main()
