"""The ROCm libraries that Python packages install."""

import os
import sys
from pathlib import Path

# pip's ROCm, and the copy that older PyTorch wheels bundle.
_PATTERNS = ("_rocm_sdk_core*/lib", "torch/lib")


def export_library_directories() -> None:
    """Adds their directories to KILN_LIBRARY_PATH, which the library and the kiln command search."""
    directories = [
        str(directory)
        for entry in sys.path
        if os.path.isabs(entry)
        for pattern in _PATTERNS
        for directory in sorted(Path(entry).glob(pattern))
        if any(any(directory.glob(f"{name}.so*")) for name in ("libamdhip64", "libhiprtc"))
    ]
    if directories:
        configured = filter(None, os.environ.get("KILN_LIBRARY_PATH", "").split(":"))
        os.environ["KILN_LIBRARY_PATH"] = ":".join(dict.fromkeys([*configured, *directories]))
