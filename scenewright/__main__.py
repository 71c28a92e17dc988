"""`python -m scenewright` runs the `scenewright` command."""

import sys
from pathlib import Path
from pkgutil import resolve_name

if __name__ == "__main__":
    # `-m` prepends the current directory, whose files, such as an export's, would shadow modules.
    if not sys.flags.safe_path and sys.path[0] == str(Path.cwd()):
        del sys.path[0]
    # Resolved by name, as for the console script: the library has no import of flows.
    resolve_name("scenewright.flows.cli.main:main")()
