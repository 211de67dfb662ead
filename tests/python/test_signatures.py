"""The bindings have the parameters of the public functions, in the same order."""

import inspect
import re

import kiln
import pytest


@pytest.mark.parametrize(
    ("function", "binding", "extra_names"),
    [
        (kiln.gemm, kiln._core.gemm, set()),
        (kiln.gemm, kiln._core.GemmList.add, {"self"}),
        (kiln.conv, kiln._core.conv, {"is_channels_last"}),
    ],
    ids=["gemm", "grouped_gemm", "conv"],
)
def test_binding_has_parameters_of_public_function(function, binding, extra_names):
    names = re.findall(r"[( ](\w+): ", binding.__doc__)
    assert [name for name in names if name not in extra_names] == list(inspect.signature(function).parameters)
