"""PyTorch layers that run on Kiln, for inference. See docs/pytorch.md."""

from kiln.nn._checkpoints import from_awq, from_block_fp8, from_gptq
from kiln.nn._conv import Conv, Conv1d, Conv2d, Conv3d
from kiln.nn._convert import convert
from kiln.nn._linear import Linear
from kiln.nn._upgrade import upgrade_state_dict

__all__ = [
    "Conv",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "Linear",
    "convert",
    "from_awq",
    "from_block_fp8",
    "from_gptq",
    "upgrade_state_dict",
]
