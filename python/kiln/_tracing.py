"""Detects whether PyTorch is compiling or tracing the current call."""

import sys
from typing import Any


def is_compiling() -> bool:
    return "torch" in sys.modules and sys.modules["torch"].compiler.is_compiling()


def is_tracing() -> bool:
    """Whether PyTorch is recording operators, so that a call which bypasses its dispatcher would be lost."""
    torch = sys.modules.get("torch")
    if torch is None:
        return False
    core = torch._C
    if torch.compiler.is_compiling() or core._is_tracing():
        return True
    if not (core._len_torch_dispatch_stack() or core._is_torch_function_mode_enabled()):
        return False
    proxy, fake = core._TorchDispatchModeKey.PROXY, core._TorchDispatchModeKey.FAKE
    return bool(
        core._get_dispatch_mode(proxy)
        or core._get_dispatch_mode(fake)
        or torch._ops._get_dispatch_mode_pre_dispatch(proxy)
    )


def import_torch_ops() -> Any:
    """The import is deferred, because it imports PyTorch and registers torch.ops.kiln."""
    from kiln import _torch_ops

    return _torch_ops
