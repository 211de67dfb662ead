"""Conversion of fp8 weights between the OCP and fnuz encodings."""

import torch
from torch import Tensor

SIGN_BIT = 0x80
MAGNITUDE_MASK = 0x7F
FP8_TYPES = ("e4m3", "e4m3fnuz", "e5m2", "e5m2fnuz")

# The largest finite magnitude of each OCP type. In fnuz it is 0x7f, and the only NaN is 0x80.
MAX_OCP_MAGNITUDE = {"e4m3": 0x7E, "e5m2": 0x7B}
_MANTISSA_BITS = {"e4m3": 3, "e5m2": 2}


def convert_to_fnuz(values: Tensor, scale: Tensor, ocp_type: str) -> tuple[Tensor, Tensor]:
    """Exact for finite values: the same bits have half the value in fnuz. `values` is uint8 and `scale` fp32."""
    magnitude = values & MAGNITUDE_MASK
    converted = values.masked_fill(magnitude == 0, 0).masked_fill_(magnitude > MAX_OCP_MAGNITUDE[ocp_type], SIGN_BIT)
    return converted, scale * 2


def convert_to_ocp(values: Tensor, scale: Tensor, ocp_type: str) -> tuple[Tensor, Tensor]:
    """Keeps the bits and halves the scale, unless a magnitude would then be NaN or infinite in OCP.

    In that case the exponents are decremented instead, which rounds only the values that are subnormal in OCP.
    """
    magnitude = values & MAGNITUDE_MASK
    exponent_step = 1 << _MANTISSA_BITS[ocp_type]
    subnormal = (magnitude >> 1) + ((magnitude & 3) == 3)  # ties to even
    decremented = torch.where(magnitude < 2 * exponent_step, subnormal, magnitude - exponent_step) | (values & SIGN_BIT)
    overflows = (magnitude > MAX_OCP_MAGNITUDE[ocp_type]).any()  # a tensor, so that the host does not synchronise
    converted = torch.where(overflows, decremented, values).masked_fill_(values == SIGN_BIT, MAGNITUDE_MASK)
    return converted, torch.where(overflows, scale, scale / 2)
