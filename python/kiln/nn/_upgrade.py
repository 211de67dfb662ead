"""Reads the state dicts of Kiln 0.1, whose convert traced a model and folded its batch norms into its convolutions."""

import collections
import itertools
import re
from collections.abc import Mapping
from typing import Any, get_args

import torch
from torch import Tensor, nn

from kiln._core import ArgumentError
from kiln.nn._conv import Conv
from kiln.nn._linear import Linear
from kiln.nn._sequential import NORM_CLASSES, is_plain_sequential
from kiln.nn._upgrade_linear import Fp8Encoding, upgrade_linear_entries

StateDict = dict[str, Any]


def upgrade_state_dict(
    model: nn.Module, state_dict: Mapping[str, Any], *, fp8_encoding: Fp8Encoding | None = None
) -> StateDict:
    """Converts a state dict of Kiln 0.1 to the current format.

    `load_state_dict` does this itself if the entries are unambiguous. This function also assumes that every batch
    norm without entries was folded.

    Args:
        model: The converted model that will load the result.
        state_dict: The state dict, which is not modified.
        fp8_encoding: The encoding of its fp8 weights, `"ocp"` or `"fnuz"`. Inferred if None.

    Returns:
        A new state dict.
    """
    if fp8_encoding not in (None, *get_args(Fp8Encoding)):
        raise ArgumentError(f'fp8_encoding is {fp8_encoding!r}; expected None, "ocp" or "fnuz"')
    upgraded = collections.OrderedDict(state_dict)
    if hasattr(state_dict, "_metadata"):
        upgraded._metadata = state_dict._metadata  # type: ignore[attr-defined]
    modules = _get_modules(model, "")
    if any(isinstance(module, Conv) for module in modules.values()):
        _remove_traced_constants(modules, upgraded)
        _restore_aliases(modules, upgraded)
        _restore_norms(modules, upgraded)
    for prefix, module in modules.items():
        if isinstance(module, Linear):
            try:
                upgrade_linear_entries(module, upgraded, prefix, fp8_encoding)
            except ArgumentError as error:
                raise ArgumentError(f'cannot upgrade "{prefix}weight": {error}') from error
    return upgraded


def register_upgrade_hook(model: nn.Module) -> None:
    if not any(getattr(hook, "hook", None) is _upgrade_on_load for hook in model._load_state_dict_pre_hooks.values()):
        model.register_load_state_dict_pre_hook(_upgrade_on_load)


def _upgrade_on_load(model: nn.Module, state_dict: StateDict, prefix: str, *_: Any) -> None:
    modules = _get_modules(model, prefix)
    _remove_traced_constants(modules, state_dict)
    if _has_folded_bias(modules, state_dict) or _has_traced_metadata(modules, state_dict):
        _restore_aliases(modules, state_dict)
        _restore_norms(modules, state_dict)


def _get_modules(model: nn.Module, prefix: str) -> dict[str, Any]:
    """Each module, under the key prefix of each of its names."""
    return {prefix + (name and name + "."): module for name, module in model.named_modules(remove_duplicate=False)}


def _get_stored_prefixes(state_dict: StateDict) -> set[str]:
    return {key[: key.rfind(".") + 1] for key in state_dict}


def _find_absent_norms(modules: dict[str, Any], state_dict: StateDict) -> dict[str, Any]:
    """The batch norms with running statistics that have no entries under any of their names."""
    stored_prefixes = _get_stored_prefixes(state_dict)
    stored_ids = {id(module) for prefix, module in modules.items() if prefix in stored_prefixes}
    return {
        prefix: module
        for prefix, module in modules.items()
        if type(module) in NORM_CLASSES.values() and module.running_mean is not None and id(module) not in stored_ids
    }


def _find_stored_convs(modules: dict[str, Any], state_dict: StateDict) -> dict[str, Conv]:
    return {
        prefix: module
        for prefix, module in modules.items()
        if isinstance(module, Conv) and isinstance(state_dict.get(prefix + "weight"), Tensor)
    }


def _has_folded_bias(modules: dict[str, Any], state_dict: StateDict) -> bool:
    """Folding left an fp32 bias, even in a convolution that has no bias or has a 16-bit filter."""
    channel_counts = {norm.num_features for norm in _find_absent_norms(modules, state_dict).values()}
    return any(
        getattr(state_dict.get(prefix + "bias"), "dtype", None) == torch.float32
        and (conv.bias is None or state_dict[prefix + "weight"].itemsize == 2)
        and conv.out_channels in channel_counts
        for prefix, conv in _find_stored_convs(modules, state_dict).items()
    )


def _has_traced_metadata(modules: dict[str, Any], state_dict: StateDict) -> bool:
    """Distinguishes a folded fp32 model with biases from a partial state dict, which must not reset any batch norm.

    The saved model had channels-last filters, and every module but the folded ones and the aliases of shared ones.
    """
    metadata = getattr(state_dict, "_metadata", None)
    convs = _find_stored_convs(modules, state_dict)
    if not metadata or not convs:
        return False
    absent_norms = _find_absent_norms(modules, state_dict)
    saved_ids = {id(module) for prefix, module in modules.items() if prefix[:-1] in metadata}
    return all(state_dict[prefix + "weight"].movedim(1, -1).is_contiguous() for prefix in convs) and all(
        (id(module) in saved_ids) != (prefix in absent_norms)
        for prefix, module in modules.items()
        if any(tensor is not None for tensor in (*module._parameters.values(), *module._buffers.values()))
    )


def _remove_traced_constants(modules: dict[str, Any], state_dict: StateDict) -> None:
    """Tracing saved constants, tensor attributes and non-persistent buffers. The model has its own copies."""
    for key, value in list(state_dict.items()):
        name = key[key.rfind(".") + 1 :]
        module = modules.get(key.removesuffix(name))
        if module is None or not isinstance(value, Tensor):
            continue
        is_non_persistent = name in module._non_persistent_buffers_set
        model_tensor = module._buffers.get(name) if is_non_persistent else module.__dict__.get(name)
        is_constant = re.fullmatch(r"_tensor_constant\d+", name) and name not in module._buffers
        if is_constant or (
            isinstance(model_tensor, Tensor)
            and not model_tensor.is_meta
            and torch.equal(model_tensor, value.to(model_tensor))
        ):
            del state_dict[key]


def _restore_aliases(modules: dict[str, Any], state_dict: StateDict) -> None:
    """Tracing kept a shared module under one of its names."""
    prefixes_by_id = collections.defaultdict(list)
    for prefix, module in modules.items():
        if not module._modules:
            prefixes_by_id[id(module)].append(prefix)
    for prefixes in prefixes_by_id.values():
        for source, alias in itertools.permutations(prefixes, 2):
            for key in [key for key in state_dict if key.startswith(source)]:
                state_dict.setdefault(alias + key.removeprefix(source), state_dict[key])


def _restore_norms(modules: dict[str, Any], state_dict: StateDict) -> None:
    """Each folded batch norm becomes the identity, since the filter and the bias before it already include it."""
    norms = _find_absent_norms(modules, state_dict)
    convs = _find_stored_convs(modules, state_dict)
    consumers = {
        id(layer): consumer
        for module in modules.values()
        if is_plain_sequential(module)
        for layer, consumer in itertools.pairwise(module)
    }
    use_counts = collections.Counter(map(id, modules.values()))
    means = {}
    for prefix, conv in convs.items():
        bias, norm = state_dict.get(prefix + "bias"), consumers.get(id(conv))
        if bias is None or not any(conv.out_channels == absent.num_features for absent in norms.values()):
            continue
        if conv.bias is not None:
            state_dict[prefix + "bias"] = bias.to(state_dict[prefix + "weight"].dtype)
        elif any(norm is absent for absent in norms.values()) and use_counts[id(conv)] == use_counts[id(norm)] == 1:
            means[id(norm)] = -state_dict.pop(prefix + "bias")
        else:  # only the model's forward determines which batch norm follows this convolution
            state_dict[prefix + "folded_bias"] = state_dict.pop(prefix + "bias")
    for prefix, norm in norms.items():
        identity = {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1 - norm.eps, "num_batches_tracked": 0}
        for name, tensor in norm.state_dict().items():
            device = state_dict[next(iter(convs)) + "weight"].device if convs else tensor.device
            state_dict[prefix + name] = torch.full_like(tensor, identity[name], device=device)
        if id(norm) in means:
            state_dict[prefix + "running_mean"] = means[id(norm)].to(norm.running_mean.dtype)
