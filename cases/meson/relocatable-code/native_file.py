"""Writes the file that tells Meson which compilers to use."""

import sys
from pathlib import Path

nvcc, cxx = sys.argv[1:]
Path("native.ini").write_text(f"[binaries]\ncuda = {[nvcc, '-ccbin', cxx]}\ncpp = {cxx!r}\n")
