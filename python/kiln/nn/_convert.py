"""Conversion of a model in place. Each layer becomes an instance of a subclass that runs on Kiln."""

import itertools
from collections.abc import Collection
from typing import Any, TypeVar, get_args

import torch
from torch import Tensor, nn

from kiln._core import ArgumentError
from kiln.nn._conv import Conv, Conv1d, Conv2d, Conv3d
from kiln.nn._dispatch import FLOAT_DTYPES, is_call_customized, is_dense_tensor
from kiln.nn._linear import Linear
from kiln.nn._quantized_matrix import Quantization, quantize_matrix
from kiln.nn._quantized_weight import QuantizedWeight, make_parameter
from kiln.nn._sequential import is_plain_sequential, set_fusion
from kiln.nn._upgrade import register_upgrade_hook

Model = TypeVar("Model", bound=nn.Module)

_KILN_CLASSES: dict[type, type[nn.Module]] = {
    nn.Linear: Linear,
    nn.Conv1d: Conv1d,
    nn.Conv2d: Conv2d,
    nn.Conv3d: Conv3d,
}
_KILN_CLASSES |= {cls: cls for cls in _KILN_CLASSES.values()}

# These pass their layers' weights to fused operators instead of calling the layers.
_ATTENTION_CLASSES = (nn.MultiheadAttention, nn.TransformerEncoderLayer)


def convert(
    model: Model, weights: Quantization | None = None, *, skip: Collection[str] = (), fuse: bool = True
) -> Model:
    """Makes a model's `Linear` and `Conv` layers run on Kiln, in place. An error leaves the model unchanged.

    Args:
        model: A module in eval mode.
        weights: Quantises the `Linear` layers. `"fp8"` and `"int8"` use a scale for each row, and quantise the
            activations in each call. `"int4"` uses groups of 128 with zero points, and 16-bit activations.
        skip: Names of modules to exclude, with their submodules.
        fuse: Runs a layer of a `Sequential` in one kernel with the batch norm and the activation that follow it.

    Returns:
        `model`.
    """
    if not isinstance(model, nn.Module):
        raise ArgumentError(f"model is a {type(model).__name__}; expected a torch.nn.Module")
    if weights not in (None, *get_args(Quantization)):
        raise ArgumentError(f'weights is {weights!r}; expected None, "fp8", "int8" or "int4"')
    if any(module.training for module in model.modules()):
        raise ArgumentError("the model is in training mode, and Kiln has no backward pass; call model.eval() first")
    modules = _select_modules(model, {skip} if isinstance(skip, str) else set(skip))
    layers = {name: module for name, module in modules.items() if _is_convertible(module)}
    linear_layers = {name: layer for name, layer in layers.items() if isinstance(layer, nn.Linear)}
    with torch.inference_mode(False):  # load_state_dict could not update an inference tensor
        quantized_weights = {} if weights is None else _quantize_weights(model, linear_layers, weights)

    # Nothing below can fail, so an error leaves the model unchanged.
    for layer in layers.values():
        layer.__class__ = _KILN_CLASSES[type(layer)]
        if weights is not None and isinstance(layer, Linear) and not isinstance(layer.weight, QuantizedWeight):
            layer.quantization = weights
            layer._set_weight(quantized_weights.get(id(layer.weight), layer.weight))
    for module in modules.values():
        if is_plain_sequential(module):
            set_fusion(module, fuse)
    if any(isinstance(layer, Conv) and layer is not model for layer in layers.values()):
        register_upgrade_hook(model)
    return model


def _select_modules(model: nn.Module, skip: set[str]) -> dict[str, nn.Module]:
    """A shared module is excluded if any of its names is."""
    named_modules = dict(model.named_modules(remove_duplicate=False))
    if unknown := skip - named_modules.keys():
        raise ArgumentError(f"skip names {', '.join(sorted(map(repr, unknown)))}, which model.named_modules() lacks")
    excluded = {
        id(submodule)
        for name, module in named_modules.items()
        if name in skip or isinstance(module, _ATTENTION_CLASSES)
        for submodule in module.modules()
    }
    return {name: module for name, module in model.named_modules() if id(module) not in excluded}


def _is_convertible(module: nn.Module) -> bool:
    has_zero_padding = getattr(module, "padding_mode", "zeros") == "zeros"
    return type(module) in _KILN_CLASSES and has_zero_padding and not is_call_customized(module)


def _get_memory_key(tensor: Tensor) -> Any:
    """Equal for tied tensors, whether they are one object or views that start at one address."""
    return (tensor.device, tensor.data_ptr()) if is_dense_tensor(tensor) and tensor.numel() else id(tensor)


def _quantize_weights(
    model: nn.Module, layers: dict[str, nn.Linear], quantization: Quantization
) -> dict[int, QuantizedWeight]:
    """The quantised weights, by the id of the dense ones. A weight tied to an unquantised tensor stays dense."""
    layer_ids = {id(layer) for layer in layers.values()}
    dense_keys = {
        _get_memory_key(tensor)
        for module in model.modules()
        for name, tensor in itertools.chain(module._parameters.items(), module._buffers.items())
        if tensor is not None and not (name == "weight" and id(module) in layer_ids)
    }
    quantized_weights = {}
    for name, layer in layers.items():
        weight: Any = layer._parameters.get("weight")
        if isinstance(weight, QuantizedWeight) or id(weight) in quantized_weights:
            continue
        try:
            if weight is None:
                raise ArgumentError("its weight is not a Parameter")
            if not is_dense_tensor(weight) or weight.dtype not in FLOAT_DTYPES or weight.dim() != 2:
                raise ArgumentError(
                    f"its weight is a {weight.dtype} {type(weight).__name__} of shape {tuple(weight.shape)} on "
                    f"{weight.device}; expected a dense float32, float16 or bfloat16 matrix on a GPU or the CPU"
                )
            if _get_memory_key(weight) not in dense_keys:
                quantized_weights[id(weight)] = make_parameter(quantize_matrix(weight, quantization), weight.dtype)
        except ArgumentError as error:
            raise ArgumentError(f"cannot quantise layer {name!r}: {error}; skip=[{name!r}] excludes it") from error
    return quantized_weights
