"""Where the files that ship with the compiler are: inside an installed wheel, or in the clone."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = PACKAGE if (PACKAGE / "lib").is_dir() else PACKAGE.parents[1]

LIB = _ROOT / "lib"
TOOLS = _ROOT / ".tools" / "bin"  # A clone's set-up may have installed programs here.
