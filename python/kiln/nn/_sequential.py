"""Fusion of the adjacent modules of a Sequential. Each call decides again, so any later change to them is seen."""

import functools
import itertools
from typing import Any

from torch import Tensor, nn
from torch.nn.modules import module as torch_module

from kiln.nn._conv import ChannelNormalization, Conv, Conv1d, Conv2d, Conv3d, get_bias, run_conv
from kiln.nn._dispatch import Epilogue, are_supported, is_call_customized, needs_gradient
from kiln.nn._linear import Linear, run_linear

# All tables match exact classes, since a subclass or a parametrisation may compute something else.
NORM_CLASSES: dict[type, type] = {Conv1d: nn.BatchNorm1d, Conv2d: nn.BatchNorm2d, Conv3d: nn.BatchNorm3d}
_LAYER_CLASSES = (Linear, Conv1d, Conv2d, Conv3d)
_ACTIVATION_NAMES: dict[type, str] = {
    nn.ReLU: "relu",
    nn.SiLU: "silu",
    nn.Hardswish: "hardswish",
    nn.GELU: "gelu",
    nn.ReLU6: "clamp",
}


def is_plain_sequential(module: nn.Module) -> bool:
    """Subclasses that only construct their modules, such as torchvision's Conv2dNormActivation, qualify."""
    cls: Any = type(module)
    return issubclass(cls, nn.Sequential) and (cls.forward, cls.__iter__) == (
        nn.Sequential.forward,
        nn.Sequential.__iter__,
    )


def set_fusion(sequential: nn.Module, is_enabled: bool) -> None:
    """Overrides methods on the instance, so that the Sequential keeps its class."""
    attributes = sequential.__dict__
    if getattr(attributes.get("forward"), "func", None) is run_sequential:
        del attributes["forward"], attributes["_replicate_for_data_parallel"]
    has_fusible_pair = any(
        type(layer) in _LAYER_CLASSES and type(consumer) in (*_ACTIVATION_NAMES, NORM_CLASSES.get(type(layer)))
        for layer, consumer in itertools.pairwise(sequential._modules.values())
    )
    if is_enabled and has_fusible_pair and "forward" not in attributes:
        _bind_methods(sequential)


def _bind_methods(sequential: nn.Module) -> None:
    # Unlike a bound method, a partial survives pickling.
    sequential.__dict__["forward"] = functools.partial(run_sequential, sequential)
    sequential.__dict__["_replicate_for_data_parallel"] = functools.partial(_replicate_sequential, sequential)


def _replicate_sequential(sequential: nn.Module) -> nn.Module:
    """DataParallel copies __dict__, which would leave the replica's forward bound to the original."""
    replica: nn.Module = type(sequential)._replicate_for_data_parallel(sequential)
    _bind_methods(replica)
    return replica


def _get_normalization(layer: Conv, norm: Any) -> ChannelNormalization | None:
    norm_class: Any = NORM_CLASSES[type(layer)]
    if type(norm) is not norm_class or norm.training or is_call_customized(norm):
        return None
    tensors = norm.running_mean, norm.running_var, norm.weight, norm.bias
    if tensors[0] is None or tensors[1] is None or not are_supported(*tensors) or needs_gradient(*tensors):
        return None
    shape = layer.weight.shape[:1]
    if any(tensor is not None and tensor.shape != shape for tensor in tensors):
        return None
    return ChannelNormalization(*tensors, norm.eps)


def _get_epilogue(activation: Any) -> Epilogue:
    name = _ACTIVATION_NAMES.get(type(activation))
    if name is None or is_call_customized(activation) or (name == "gelu" and activation.approximate != "none"):
        return {}
    return {"activation": name, "clamp": (activation.min_val, activation.max_val) if name == "clamp" else None}


def _run_fused(layer: Any, consumers: list[Any], input: Tensor) -> tuple[Tensor | None, int]:
    """The output of a layer and its fused consumers, and their count. The output is None if none can be fused."""
    norm = None if type(layer) is Linear else _get_normalization(layer, consumers[0])
    norm_count = 0 if norm is None else 1
    epilogue = _get_epilogue(consumers[norm_count])
    consumer_count = norm_count + (1 if epilogue else 0)
    if consumer_count == 0:
        return None, 0
    if type(layer) is Linear:
        return run_linear(input, layer.weight, layer.bias, epilogue), consumer_count
    return run_conv(layer, input, layer.weight, get_bias(layer), norm, epilogue), consumer_count


def run_sequential(sequential: Any, input: Any) -> Any:
    modules: list[Any] = [*sequential, None, None]
    index = 0
    while index < len(modules) - 2:
        module, output = modules[index], None
        if (
            type(module) in _LAYER_CLASSES
            and not is_call_customized(module)
            and not torch_module._global_forward_hooks
            and not torch_module._global_forward_pre_hooks
        ):
            output, consumer_count = _run_fused(module, modules[index + 1 : index + 3], input)
        if output is None:
            input, index = module(input), index + 1
        else:
            input, index = output, index + 1 + consumer_count
    return input
