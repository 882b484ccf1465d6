"""Usage: write_header.py NPU_DIR HEADER. Writes the register header of an existing NPU."""

import sys
from pathlib import Path

from npu_compile.cli.console import run_command
from npu_compile.target.existing import load_npu
from npu_compile.target.register_files import c_header


def write(npu: Path, header: Path) -> int:
    text = c_header(load_npu(npu).description)
    header.parent.mkdir(parents=True, exist_ok=True)
    header.write_text(text)
    return 0


if __name__ == "__main__":
    sys.exit(run_command(lambda: write(*map(Path, sys.argv[1:]))))
