"""The `weight` of a quantised layer: a read-only tensor that is dequantised only when an operator reads it."""

import copy
import weakref
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.utils._pytree import tree_any_only, tree_map_only

from kiln._core import ArgumentError
from kiln._packed import Packed
from kiln.nn._quantized_matrix import (
    TENSOR_FIELDS,
    MatrixFormat,
    QuantizedMatrix,
    check_matrix,
    convert_to_native_type,
    dequantize_matrix,
    get_native_type,
    make_gemm_operands,
)


def _reject_write(operation: object) -> NoReturn:
    raise ArgumentError(
        f"{operation} writes to the weight of a quantised layer, which is read-only; use load_state_dict, assign a "
        "new Parameter to layer.weight, or modify weight.clone()"
    )


class ReadOnlyTensor(Tensor):
    """A tensor that has no memory of its own. Writes to it, or to a view of it, are errors."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    def make_dense(self) -> Tensor:
        raise NotImplementedError

    @classmethod
    def __torch_dispatch__(cls, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        kwargs = kwargs or {}
        for index, argument in enumerate(operator._schema.arguments):
            if argument.alias_info is not None and argument.alias_info.is_write:
                value = args[index] if index < len(args) else kwargs.get(argument.name)
                if tree_any_only(ReadOnlyTensor, lambda _: True, value):
                    _reject_write(operator)
        # In inference mode, operators such as to() and reshape() are not decomposed, and only some calls return a view.
        if operator.is_view and (result := operator.decompose(*args, **kwargs)) is not NotImplemented:
            return result
        if not (operator.is_view and isinstance(args[0], ReadOnlyTensor)):
            args, kwargs = tree_map_only(ReadOnlyTensor, lambda tensor: tensor.make_dense(), (args, kwargs))
            return operator(*args, **kwargs)
        base = args[0]
        if operator is torch.ops.aten.detach.default and isinstance(base, QuantizedWeight):
            with torch.inference_mode(base.is_inference()):
                return QuantizedWeight(get_matrix(base), base.dtype)
        views = operator(base.make_dense(), *args[1:], **kwargs)
        with torch.inference_mode(base.is_inference()):  # a view shares the version counter of its base
            return tree_map_only(Tensor, ReadOnlyView, views)

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, value: Tensor) -> None:
        _reject_write("assignment to .data")

    def numpy(self, *, force: bool = False) -> Any:
        array = self.make_dense().numpy(force=force)
        array.flags.writeable = False
        return array

    def tolist(self) -> Any:
        return self.make_dense().tolist()

    def __format__(self, format_spec: str) -> str:
        return format(self.make_dense(), format_spec)

    def __repr__(self) -> str:  # type: ignore[override]
        return f"{type(self).__name__}(shape={tuple(self.shape)}, dtype={self.dtype}, device={self.device})"


class ReadOnlyView(ReadOnlyTensor):
    dense: Tensor

    def __new__(cls, dense: Tensor) -> "ReadOnlyView":
        view = Tensor._make_wrapper_subclass(
            cls, dense.shape, dense.stride(), dense.storage_offset(), dtype=dense.dtype, device=dense.device
        )
        view.dense = dense
        return view

    def make_dense(self) -> Tensor:
        return self.dense

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.dense.__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return self.dense.clone()

    def __tensor_flatten__(self) -> tuple[list[str], None]:
        return ["dense"], None

    @staticmethod
    def __tensor_unflatten__(tensors: dict[str, Tensor], *_: Any) -> "ReadOnlyView":
        return ReadOnlyView(tensors["dense"])


class QuantizedWeight(ReadOnlyTensor):
    # The fields of a QuantizedMatrix. torch.compile finds a subclass's inner tensors only as direct attributes.
    quantized_format: MatrixFormat
    quantized_values: Tensor
    quantized_scale: Tensor
    quantized_zero_points: Tensor | None
    quantized_input_order: Tensor | None

    _operands: tuple[QuantizedMatrix, tuple[Packed, Packed]] | None = None
    _original: "weakref.ref[QuantizedWeight] | None" = None

    def __new__(cls, matrix: QuantizedMatrix, dtype: torch.dtype) -> "QuantizedWeight":
        shape = matrix.format.out_features, matrix.format.in_features
        weight = Tensor._make_wrapper_subclass(cls, shape, dtype=dtype, device=matrix.values.device)
        weight._set_matrix(matrix)
        return weight

    def _set_matrix(self, matrix: QuantizedMatrix) -> None:
        for name, value in zip(matrix._fields, matrix, strict=True):
            setattr(self, f"quantized_{name}", value)
        self._operands = None

    def make_dense(self) -> Tensor:
        return dequantize_matrix(get_matrix(self), self.dtype)

    def get_operands(self) -> tuple[QuantizedMatrix, tuple[Packed, Packed]]:
        """The matrix in its device's fp8 encoding, with its b and b_scale for kiln.gemm."""
        if self._operands is None:
            matrix = get_matrix(self)
            check_matrix(matrix)
            self._operands = matrix, make_gemm_operands(matrix)
        matrix = self._operands[0]
        if get_native_type(matrix) == matrix.format.value_type:
            return self._operands
        # Only after functional_call with another target's tensors, or kiln.configure of another target. The result
        # is not cached, because in-place updates of the stored tensors would not propagate to it.
        matrix = convert_to_native_type(matrix)
        return matrix, make_gemm_operands(matrix)

    def update_storage(self, matrix: QuantizedMatrix, dtype: torch.dtype) -> "QuantizedWeight":
        """As Module.to does for a Parameter: updates this object where PyTorch can, so that tied weights stay tied."""
        replacement = make_parameter(matrix, dtype, self.requires_grad)
        if not torch._has_compatible_shallow_copy_type(self, replacement):
            return replacement
        Tensor.data.__set__(self, replacement)  # type: ignore[attr-defined]
        self._set_matrix(get_matrix(replacement))
        return self

    def replace_field(self, name: str, value: Any) -> "QuantizedWeight":
        """A weight with one field replaced. functional_call gets the original object back when it restores all."""
        matrix = get_matrix(self)._replace(**{name: value})
        original = self._original() if self._original else None
        if original is None:
            original = self
        original_matrix = get_matrix(original)
        if matrix.format == original_matrix.format and all(
            getattr(matrix, field) is getattr(original_matrix, field) for field in TENSOR_FIELDS
        ):
            return original
        replacement = QuantizedWeight(matrix, self.dtype)  # inconsistent until the last field has been replaced
        replacement._is_param, replacement._original = True, weakref.ref(original)
        return replacement

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _restore_parameter, (tuple(self.quantized_format), get_matrix(self)[1:], self.dtype, self.requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> "QuantizedWeight":
        return make_parameter(copy.deepcopy(get_matrix(self), memo), self.dtype, self.requires_grad)

    def __tensor_flatten__(self) -> tuple[list[str], Any]:
        names = [f"quantized_{field}" for field in TENSOR_FIELDS]
        return [name for name in names if getattr(self, name) is not None], (tuple(self.quantized_format), self.dtype)

    @staticmethod
    def __tensor_unflatten__(tensors: dict[str, Tensor], context: Any, *_: Any) -> "QuantizedWeight":
        fields = {name.removeprefix("quantized_"): tensor for name, tensor in tensors.items()}
        return QuantizedWeight(QuantizedMatrix(MatrixFormat(*context[0]), **fields), context[1])


def get_matrix(weight: QuantizedWeight) -> QuantizedMatrix:
    return QuantizedMatrix(
        weight.quantized_format,
        weight.quantized_values,
        weight.quantized_scale,
        weight.quantized_zero_points,
        weight.quantized_input_order,
    )


def make_parameter(matrix: QuantizedMatrix, dtype: torch.dtype, requires_grad: bool = False) -> QuantizedWeight:
    """A Parameter that holds the matrix in the fp8 encoding of its device."""
    weight = QuantizedWeight(convert_to_native_type(matrix), dtype)
    weight._is_param = True  # how nn.Parameter marks a tensor subclass
    weight.requires_grad = requires_grad
    return weight


def _restore_parameter(format: Any, tensors: Any, dtype: torch.dtype, requires_grad: bool) -> QuantizedWeight:
    return make_parameter(QuantizedMatrix(MatrixFormat(*format), *tensors), dtype, requires_grad)
