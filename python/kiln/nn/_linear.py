"""The linear layer, with a dense or a quantised weight."""

import math
from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor, nn

from kiln._core import ArgumentError
from kiln._gemm import gemm
from kiln._quantize import quantize
from kiln.nn._dispatch import (
    Epilogue,
    are_supported,
    get_autocast_dtype,
    is_dense_tensor,
    needs_gradient,
    prepare_operands,
)
from kiln.nn._quantized_matrix import (
    Quantization,
    QuantizedMatrix,
    decode_format,
    encode_format,
    make_gemm_operands,
    quantize_matrix,
)
from kiln.nn._quantized_state import STATE_NAMES, load_matrix, make_state_entries, read_state_entries
from kiln.nn._quantized_weight import QuantizedWeight, get_matrix
from kiln.nn._upgrade_linear import upgrade_linear_entries


def _make_state_property(field: str) -> property:
    """functional_call replaces each state dict entry as an attribute of its module."""

    def get_entry(layer: "Linear") -> Any:
        value = getattr(layer._parameters.get("weight"), f"quantized_{field}")
        return encode_format(value, layer.weight.dtype) if field == "format" else value

    def set_entry(layer: "Linear", value: Tensor) -> None:
        weight = layer._parameters.get("weight")
        if not isinstance(weight, QuantizedWeight):
            raise ArgumentError(f"cannot set quantized_{field}, because the layer's weight is not quantised")
        layer._set_weight(weight.replace_field(field, decode_format(value)[0] if field == "format" else value))

    return property(get_entry, set_entry)


class Linear(nn.Linear):
    """An `nn.Linear` that runs on Kiln, with the same constructor. It reads its parameters in each call.

    After quantisation, `weight` is read-only and is dequantised on access, and `quantized_*` entries replace it in the
    state dict.
    """

    quantization: Quantization | None = None
    """The `weights` argument of convert."""
    checkpoint_scale_dtype: torch.dtype | None = None
    """The dtype of the scale passed to from_block_fp8, which the state dicts of Kiln 0.1 do not record."""

    quantized_format = _make_state_property("format")
    quantized_values = _make_state_property("values")
    quantized_scale = _make_state_property("scale")
    quantized_zero_points = _make_state_property("zero_points")
    quantized_input_order = _make_state_property("input_order")

    def forward(self, input: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        output = run_linear(input, weight, bias, {})
        return nn.functional.linear(input, weight, bias) if output is None else output

    def extra_repr(self) -> str:
        weight = self._parameters.get("weight")
        suffix = f", weights={weight.quantized_format.value_type}" if isinstance(weight, QuantizedWeight) else ""
        return super().extra_repr() + suffix

    def _set_weight(self, weight: Tensor) -> None:
        self._parameters["weight"] = cast(nn.Parameter, weight)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        weight = self._parameters.get("weight")
        if not isinstance(weight, QuantizedWeight):
            return super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        probe = fn(torch.empty(0, dtype=weight.dtype, device=weight.device))

        def apply_to_storage(tensor: Tensor) -> Tensor:
            result = fn(tensor)
            return result if result.dtype == tensor.dtype else tensor.to(probe.device)  # Module.type casts integers

        format, *tensors = get_matrix(weight)
        moved: list[Any] = [None if tensor is None else apply_to_storage(cast(Tensor, tensor)) for tensor in tensors]
        updated = weight.update_storage(QuantizedMatrix(format, *moved), probe.dtype)
        self._parameters["weight"] = None  # Module._apply would dequantise it
        try:
            return super()._apply(fn, recurse)
        finally:
            self._set_weight(updated)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        weight = self._parameters.get("weight")
        if isinstance(weight, QuantizedWeight):
            del destination[prefix + "weight"]
            destination.update(make_state_entries(get_matrix(weight), weight.dtype, prefix))

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *arguments: Any) -> None:
        weight = self._parameters.get("weight")
        if weight is None or (self.quantization is None and not isinstance(weight, QuantizedWeight)):
            super()._load_from_state_dict(state_dict, prefix, *arguments)
            return
        # As the last pre-hook, this sees the keys after the user's own pre-hooks have renamed them.
        handle = self.register_load_state_dict_pre_hook(_load_quantized_weight)  # type: ignore[no-untyped-call]
        try:
            super()._load_from_state_dict(state_dict, prefix, *arguments)
        finally:
            handle.remove()
            if (loaded_weight := self.__dict__.pop("_loaded_weight", None)) is not None:
                self._set_weight(loaded_weight)


def _load_quantized_weight(
    layer: Linear,
    state_dict: dict[str, Any],
    prefix: str,
    metadata: dict[str, Any],
    strict: bool,
    missing_keys: list[str],
    unexpected_keys: list[str],
    error_messages: list[str],
) -> None:
    """Consumes the weight's entries, and hides the weight from the loader of nn.Module."""
    weight: Tensor = layer.weight
    assign = metadata.get("assign_to_params_buffers", False)
    keys = [prefix + name for name in STATE_NAMES]
    try:
        upgrade_linear_entries(layer, state_dict, prefix, None)
        if any(key in state_dict for key in keys):
            weight = load_matrix(weight, *read_state_entries(state_dict, prefix), assign)
        elif not isinstance(weight, QuantizedWeight):
            return
        elif prefix + "weight" in state_dict:
            source = state_dict.pop(prefix + "weight")
            if layer.quantization is None:
                raise ArgumentError("a layer from a quantised checkpoint loads quantized_* entries, not a dense weight")
            if not (is_dense_tensor(source) and source.is_floating_point() and source.shape == weight.shape):
                raise ArgumentError(f"weight must be a floating-point tensor of shape {tuple(weight.shape)}")
            source = source if assign else source.to(weight)
            weight = load_matrix(weight, quantize_matrix(source, layer.quantization), source.dtype, assign)
        else:
            missing_keys.extend(make_state_entries(get_matrix(weight), weight.dtype, prefix))
    except ArgumentError as error:
        error_messages.append(f'While loading the quantised weight "{prefix}weight": {error}')
    for key in keys:
        state_dict.pop(key, None)
    layer.__dict__["_loaded_weight"], layer._parameters["weight"] = weight, None


def _multiply_quantized(rows: Tensor, weight: QuantizedWeight, bias: Tensor | None, epilogue: Epilogue) -> Tensor:
    if torch.compiler.is_compiling():
        matrix = get_matrix(weight)
        values, scale = make_gemm_operands(matrix)
    else:
        matrix, (values, scale) = weight.get_operands()
    format, dtype, row_scale, row_group = matrix.format, rows.dtype, None, None
    rows = rows.contiguous() if matrix.input_order is None else rows.index_select(1, matrix.input_order)
    if format.value_type != "int4":
        row_group = (1, format.group_columns)
        granularity = f"1x{format.group_columns}" if format.group_columns else "row"
        rows, row_scale, _ = quantize(rows, format.value_type, granularity)
    output: Tensor = gemm(
        rows,
        values,
        row_scale,
        scale,
        bias,
        out_dtype=dtype,
        zero_points=matrix.zero_points,
        a_group=row_group,
        b_group=(format.group_rows, format.group_columns),
        **epilogue,
    )
    return output


class _QuantizedLinearFunction(torch.autograd.Function):
    """Gives the same output with and without autograd. The gradients are those of the dequantised layer."""

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: QuantizedWeight, bias: Tensor | None) -> Tensor:
        context.save_for_backward(weight)
        return _multiply_quantized(rows, weight, bias, {})

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, None, Tensor | None]:
        (weight,) = context.saved_tensors
        needs_rows, _, needs_bias = context.needs_input_grad
        return (
            gradient @ weight.to(gradient.dtype) if needs_rows else None,
            None,
            gradient.sum(0) if needs_bias else None,
        )


def _flatten_rows(input: Tensor) -> Tensor:
    return input if input.dim() == 2 else input.reshape(math.prod(input.shape[:-1]), input.size(-1))


def _run_quantized(input: Tensor, weight: QuantizedWeight, bias: Tensor | None, epilogue: Epilogue) -> Tensor | None:
    if not are_supported(input, bias) or needs_gradient(weight):
        return None
    dtype = get_autocast_dtype(input) or input.dtype
    if (dtype is torch.float32 and weight.quantized_format.value_type == "int4") or input.dim() == 0:
        return None
    if input.size(-1) != weight.size(1):
        raise ArgumentError(f"input has shape {tuple(input.shape)}; expected in_features={weight.size(1)} columns")
    rows = _flatten_rows(input if input.dtype is dtype else input.to(dtype))
    if not needs_gradient(rows, bias):
        return _multiply_quantized(rows, weight, bias, epilogue)
    return None if epilogue else cast(Tensor, _QuantizedLinearFunction.apply(rows, weight, bias))


def _run_dense(input: Tensor, weight: Tensor, bias: Tensor | None, epilogue: Epilogue) -> Tensor | None:
    operands = prepare_operands(input, weight, bias)
    if operands is None or weight.dim() != 2 or input.dim() == 0:
        return None
    input, weight, bias = operands
    if weight.stride(1) != 1 and weight.stride(0) != 1:
        weight = weight.contiguous()
    output: Tensor = gemm(_flatten_rows(input).contiguous(), weight, bias=bias, **epilogue)
    return output


def run_linear(input: Tensor, weight: Tensor, bias: Tensor | None, epilogue: Epilogue) -> Tensor | None:
    """F.linear and then the epilogue, or None if Kiln cannot run this call."""
    if isinstance(weight, QuantizedWeight):
        output = _run_quantized(input, weight, bias, epilogue)
    else:
        output = _run_dense(input, weight, bias, epilogue)
    return output if output is None or input.dim() == 2 else output.view(*input.shape[:-1], output.size(1))
