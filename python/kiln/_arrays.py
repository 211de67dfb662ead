"""The interface to array libraries. PyTorch is used only if the program has imported it."""

import functools
import sys
from typing import Any, NamedTuple, TypeAlias

from kiln._core import ArgumentError

Array: TypeAlias = Any
"""A PyTorch tensor, or any array that supports DLPack."""

LIBRARY_NAMES = {
    "fp32": "float32",
    "fp16": "float16",
    "bf16": "bfloat16",
    "int8": "int8",
    "int32": "int32",
    "e4m3": "float8_e4m3fn",
    "e4m3fnuz": "float8_e4m3fnuz",
    "e5m2": "float8_e5m2",
    "e5m2fnuz": "float8_e5m2fnuz",
    "e8m0": "float8_e8m0fnu",
    "none": "uint8",
}
_KILN_NAMES = {library_name: kiln_name for kiln_name, library_name in LIBRARY_NAMES.items()} | {
    "float4_e2m1fn_x2": "none"
}


class TorchApi(NamedTuple):
    """What kiln._core uses of PyTorch."""

    tensor_class: type
    is_grad_enabled: Any
    get_raw_stream: Any
    is_hip: bool
    dlpack_exchange_api: Any
    forward_ad: Any
    increment_version: Any


def get_torch_api() -> TorchApi | None:
    torch = sys.modules.get("torch")
    if torch is None:
        return None
    return TorchApi(
        tensor_class=torch.Tensor,
        is_grad_enabled=torch.is_grad_enabled,
        get_raw_stream=getattr(torch._C, "_cuda_getCurrentRawStream", None),
        is_hip=torch.version.hip is not None,
        dlpack_exchange_api=getattr(torch.Tensor, "__dlpack_c_exchange_api__", None),  # since PyTorch 2.10
        forward_ad=torch.autograd.forward_ad,
        increment_version=torch.autograd.graph.increment_version,
    )


def is_torch(array: object) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def get_type_name(dtype: object) -> str:
    """Kiln's name for a dtype, or "none" for raw bytes. Any other name is returned unchanged."""
    name = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
    return _KILN_NAMES.get(name, name)


@functools.cache
def get_library(array_class: type) -> Any:
    torch = sys.modules.get("torch")
    if torch and issubclass(array_class, torch.Tensor):
        return torch
    return sys.modules[array_class.__module__.partition(".")[0]]


def get_dtype(library: Any, type_name: str) -> Any:
    dtype = getattr(library, LIBRARY_NAMES[type_name], None)
    if dtype is None or not hasattr(library, "empty"):
        raise ArgumentError(f"{library.__name__} cannot allocate a {type_name} array; pass out, or another out_dtype")
    return dtype


def allocate_array(like: Array, shape: tuple[int, ...], type_name: str, is_channels_last: bool = False) -> Array:
    """An uninitialised array with the library and the device of `like`."""
    library = get_library(like.__class__)
    dtype = get_dtype(library, type_name)
    allocate = like.new_empty if library is sys.modules.get("torch") else library.empty
    if not is_channels_last:
        return allocate(shape, dtype=dtype)
    return library.moveaxis(allocate((shape[0], *shape[2:], shape[1]), dtype=dtype), -1, 1)


def get_element_strides(array: Array) -> tuple[int, ...]:
    return tuple(array.stride()) if is_torch(array) else tuple(stride // array.itemsize for stride in array.strides)
