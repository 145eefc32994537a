#!/usr/bin/env python3
"""Verifies and times PyTorch, NumPy or TBLIS; `--help` says how.

The program itself lies inside the crate that embeds it, so that the crate can be packaged.
"""

import runpy
import sys
from pathlib import Path

if __name__ == "__main__":
    root = Path(__file__).resolve().parents[1]
    sys.dont_write_bytecode = True
    runpy.run_path(
        str(root / "crates/suite/src/peers/einsum_peer"), run_name="__main__"
    )
