"""Arrays whose type or layout their library cannot express."""

import dataclasses
import re
from typing import Any, Literal, NamedTuple, TypeAlias

from kiln import _core
from kiln._arrays import LIBRARY_NAMES, Array, allocate_array, get_element_strides, get_type_name
from kiln._core import ArgumentError
from kiln._tracing import is_compiling

Layout: TypeAlias = Literal["plain", "weights", "a_scale", "b_scale"]
Nibbles: TypeAlias = Literal["low", "high"]

GROUP_ATTRIBUTE = "_kiln_group"
"""The attribute in which kiln.quantize records the group of a PyTorch scale."""

PACKINGS = ("weights", "a_scale", "b_scale")


def get_bit_width(dtype: str) -> int:
    return {"int4": 4, "fp4": 4, "fp16": 16, "bf16": 16, "fp32": 32, "int32": 32}.get(dtype, 8)


@dataclasses.dataclass(frozen=True, eq=False, init=False)
class Packed:
    """A matrix, or a batch of matrices, with its element type and layout. It is immutable and can be pickled.

    `Packed(w, "int4")` reads each byte of `w` as two int4 values. `Packed(w, layout="weights")` takes weights in the
    (16, 16) layout of aiter's `shuffle_weight`. docs/quantisation.md specifies the layouts. Each argument is also an
    attribute.

    Args:
        data: The array that holds the elements. It is not copied.
        dtype: The element type, as a dtype or a name such as `"int4"`, `"fp4"` or `"e4m3"`. Defaults to that of `data`.
        layout: `"plain"`, or the preshuffled layout `"weights"`, `"a_scale"` or `"b_scale"`.
        shape: The logical shape in elements. Needed only if `data` is padded.
        nibbles: The half of a byte, `"low"` or `"high"`, that holds the 4-bit element with the even index.
        group: For a scale, the `(rows, k)` that one element covers. Defaults to the group that `data` carries.
    """

    data: Array
    dtype: str
    layout: Layout
    shape: tuple[int, ...]
    nibbles: Nibbles
    group: tuple[int, int] | None

    def __init__(
        self,
        data: Array,
        dtype: object = None,
        layout: Layout = "plain",
        shape: tuple[int, ...] | None = None,
        nibbles: Nibbles = "low",
        group: tuple[int, int] | None = None,
    ) -> None:
        name = get_type_name(data.dtype if dtype is None else dtype)
        if name == "none" or (name not in LIBRARY_NAMES and name not in ("int4", "fp4")):
            raise ArgumentError(f"dtype is {dtype or data.dtype}; expected an element type, such as int4, fp4 or e4m3")
        if layout not in ("plain", *PACKINGS) or nibbles not in ("low", "high"):
            raise ArgumentError(
                f"layout is {layout!r} and nibbles is {nibbles!r}; expected layout plain, {', '.join(PACKINGS)}, "
                "and nibbles low or high"
            )
        _check_shuffled_layout(data, layout)
        stored_shape, strides = _get_element_geometry(data, name)
        if layout in ("a_scale", "b_scale"):  # stored with the groups of k outermost
            stored_shape, strides = _swap_last_two(stored_shape), _swap_last_two(strides)
        shape = stored_shape if shape is None else tuple(shape)
        if layout != "plain":
            if not is_compiling():  # the compiled operator constructs it again, and checks it then
                _check_padding(name, layout, shape, stored_shape, strides)
        elif len(shape) != len(stored_shape) or any(
            size > capacity for size, capacity in zip(shape, stored_shape, strict=True)
        ):
            raise ArgumentError(f"shape is {shape}, but data holds {stored_shape}")
        group = getattr(data, GROUP_ATTRIBUTE, None) if group is None else group
        if group is not None and not (isinstance(group, tuple | list) and len(group) == 2):
            raise ArgumentError(f"group is {group!r}; expected (rows, k)")
        group = None if group is None else (group[0], group[1])
        packing = None if layout == "plain" else PACKINGS.index(layout)
        # In the order of PackedDescription in python/arrays.cpp.
        description = (data, name, shape, strides, packing, nibbles == "high", group)
        fields = {"data": data, "dtype": name, "layout": layout, "shape": shape, "nibbles": nibbles, "group": group}
        for field, value in (*fields.items(), ("_description", description)):
            object.__setattr__(self, field, value)

    @property
    def format(self) -> str:
        """The type, layout, shape and nibble order as text, such as `"int4 weights 48x256 low"`."""
        sizes = "x".join([f"{int(size)}" for size in self.shape])
        return f"{self.dtype} {self.layout} {sizes} {self.nibbles}"

    @classmethod
    def from_format(cls, data: Array, text: str) -> "Packed":
        """The inverse of `format`.

        Args:
            data: The array that holds the elements.
            text: The `format` of a `Packed`.
        """
        return cls(data, *parse_format(text))

    def with_data(self, data: Array) -> "Packed":
        """A `Packed` with the same format and group, and other memory.

        Args:
            data: The array that replaces `self.data`, such as a copy on another device.
        """
        return Packed(data, self.dtype, self.layout, self.shape, self.nibbles, self.group)

    def __reduce__(self) -> tuple[Any, ...]:
        return Packed, (self.data, self.dtype, self.layout, self.shape, self.nibbles, self.group)


Packed.__module__ = "kiln"  # the module path that pickles store


class PackedFormat(NamedTuple):
    dtype: str
    layout: Layout
    shape: tuple[int, ...]
    nibbles: Nibbles


def parse_format(text: str) -> PackedFormat:
    fields: list[Any] = text.split()
    match fields:
        case [dtype, layout, shape, nibbles] if re.fullmatch(r"[0-9]+(x[0-9]+)*", shape):
            return PackedFormat(dtype, layout, tuple(map(int, shape.split("x"))), nibbles)
    raise ArgumentError(f"format is {text!r}; expected DTYPE LAYOUT ROWSxCOLUMNS NIBBLES")


def get_group(scale: Array) -> tuple[int, int] | None:
    """The group that a scale carries."""
    return scale.group if isinstance(scale, Packed) else getattr(scale, GROUP_ATTRIBUTE, None)


def _check_shuffled_layout(data: Array, layout: Layout) -> None:
    """aiter's shuffle_weight records its layout on the tensor."""
    if not getattr(data, "is_shuffled", False):
        return
    shuffle_layout = tuple(getattr(data, "aiter_shuffle_layout", (16, 16)))
    if layout != "weights" or shuffle_layout != (16, 16):
        raise ArgumentError(
            f"data has aiter's {shuffle_layout} layout, and layout is {layout!r}; "
            'only (16, 16) is supported, as layout="weights"'
        )


def _swap_last_two(values: tuple[int, ...]) -> tuple[int, ...]:
    return (*values[:-2], values[-1], values[-2])


def _get_element_geometry(data: Array, dtype: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shape and strides of `data`, counted in elements of `dtype`."""
    shape, strides = tuple(data.shape), get_element_strides(data)
    if data.itemsize == 1 and get_bit_width(dtype) > 8 and len(shape) > 1:  # multi-byte elements stored as bytes
        element_bytes = get_bit_width(dtype) // 8
        if (
            shape[-1] % element_bytes == 0
            and strides[-1] == 1
            and all(stride % element_bytes == 0 for stride in strides[:-1])
        ):
            return (*shape[:-1], shape[-1] // element_bytes), (*(stride // element_bytes for stride in strides[:-1]), 1)
    elements_per_item, remainder = divmod(8 * data.itemsize, get_bit_width(dtype))
    if len(shape) not in (2, 3) or remainder or (elements_per_item > 1 and shape[-1] > 1 and strides[-1] != 1):
        raise ArgumentError(
            f"data is {data.dtype} {shape} with strides {strides}; "
            f"expected a matrix or a batch of matrices whose rows hold whole {dtype} elements"
        )
    if elements_per_item == 1:
        return shape, strides
    return (*shape[:-1], shape[-1] * elements_per_item), (*(stride * elements_per_item for stride in strides[:-1]), 1)


def _check_padding(
    dtype: str, layout: str, shape: tuple[int, ...], stored_shape: tuple[int, ...], strides: tuple[int, ...]
) -> None:
    if len(shape) != len(stored_shape) or shape[:-2] != stored_shape[:-2]:
        raise ArgumentError(f"shape is {shape}, but data holds {stored_shape}")
    rows, columns = _core.get_packed_extents(dtype, shape[-2], shape[-1], PACKINGS.index(layout))
    is_dense = (
        strides[-2:] == ((stored_shape[-1], 1) if layout == "weights" else (1, stored_shape[-2]))
        or stored_shape[-1] <= 1
        or stored_shape[-2] == 0
    )
    if stored_shape[-2] < rows or stored_shape[-1] < columns or not is_dense:
        raise ArgumentError(
            f"the {layout} layout of {shape} needs contiguous data of at least {rows} rows by {columns}, "
            f"but data holds {stored_shape}"
        )


def allocate_matrix(
    like: Array,
    shape: tuple[int, ...],
    dtype: str,
    layout: Layout = "plain",
    nibbles: Nibbles = "low",
    group: tuple[int, int] | None = None,
) -> Any:
    """An array if the library of `like` can express the type and the layout, else a Packed."""
    if layout == "plain" and get_bit_width(dtype) > 4:
        return allocate_array(like, shape, dtype)
    rows, columns = (
        shape[-2:]
        if layout == "plain"
        else _core.get_packed_extents(dtype, shape[-2], shape[-1], PACKINGS.index(layout))
    )
    if get_bit_width(dtype) == 4:
        if columns % 2:
            raise ArgumentError(f"k is {columns}; with {dtype} it must be even, as a byte holds two elements")
        data = allocate_array(like, (*shape[:-2], rows, columns // 2), "none")
    else:
        data = allocate_array(
            like, (*shape[:-2], *((columns, rows) if layout.endswith("scale") else (rows, columns))), dtype
        )
    return Packed(data, dtype, layout, shape, nibbles, group)


def get_matrix_shape(x: Array) -> tuple[int, ...]:
    shape = tuple(x.shape)
    if len(shape) not in (2, 3):
        raise ArgumentError(f"x has shape {shape}; expected 2 dimensions, or 3 with a batch")
    return shape
