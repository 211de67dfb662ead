"""GEMM and convolution kernels, generated and compiled for the exact problem on first use.

An array is a PyTorch tensor, any array that supports DLPack, or a `Packed`. All arrays of a call must be on one
device. With PyTorch tensors, a call is asynchronous on the current stream; with other arrays, it synchronises.
"""

from kiln._conv import conv
from kiln._core import ArgumentError, CompileError, DeviceError, Error
from kiln._core import version as __version__
from kiln._gemm import gemm, grouped_gemm
from kiln._libraries import export_library_directories
from kiln._pack import pack, pack_as_fnuz, pack_scale
from kiln._packed import Packed
from kiln._quantize import Quantized, quantize
from kiln._serving import configure, counters, explain, prepare, read_problems, tune

export_library_directories()

__all__ = [
    "ArgumentError",
    "CompileError",
    "DeviceError",
    "Error",
    "Packed",
    "Quantized",
    "__version__",
    "configure",
    "conv",
    "counters",
    "explain",
    "gemm",
    "grouped_gemm",
    "pack",
    "pack_as_fnuz",
    "pack_scale",
    "prepare",
    "quantize",
    "read_problems",
    "tune",
]
