"""The notebook that the program runs in, if any."""

import sys
from typing import Any


def notebook_shell() -> Any:
    """IPython's shell where it serves a notebook, and otherwise None. It never imports IPython."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell if hasattr(shell, "kernel") else None
