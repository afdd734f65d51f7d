"""Programs for maintainers. Those that run the manual's examples do so with the tests' own reader."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests"))
