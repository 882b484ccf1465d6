"""Where the files that ship with the compiler are: inside an installed wheel, or in the clone."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
IN_A_CLONE = not (PACKAGE / "lib").is_dir()
_ROOT = PACKAGE.parents[1] if IN_A_CLONE else PACKAGE

LIB = _ROOT / "lib"
TOOLS = _ROOT / ".tools" / "bin"  # A clone's set-up may have installed programs here.
