"""Maps the scale groups of a 4-bit checkpoint to the equal, contiguous groups that kernels take."""

import torch
from torch import Tensor

from kiln._core import ArgumentError
from kiln._packed import Packed
from kiln.nn._quantized_matrix import INT4_GROUP_SIZES, QuantizedMatrix, ceil_div, make_int4_matrix


def assign_groups(
    column_count: int, group_count: int, g_idx: Tensor | None, group_size: int | None, input_offset: int | None
) -> Tensor:
    """For each input feature, its row of `scales`, on the CPU."""
    if group_size is not None and (type(group_size) is not int or (group_size < 1 and group_size != -1)):
        raise ArgumentError(f"group_size is {group_size!r}; expected a positive integer, or -1 for one group")
    if input_offset is not None and (type(input_offset) is not int or input_offset < 0):
        raise ArgumentError(f"input_offset is {input_offset!r}; expected an integer >= 0")
    if g_idx is not None and not (isinstance(g_idx, Tensor) and g_idx.numel() == 0):  # some writers store it empty
        return _read_group_indices(g_idx, column_count, group_count, group_size, input_offset)
    if group_size is None and input_offset is not None:
        raise ArgumentError("input_offset needs group_size, from the model's quantisation config")
    first_column = input_offset or 0
    if group_size is None:
        group_size = _infer_group_size(column_count, group_count)
    elif group_size == -1:
        group_size = first_column + column_count
    indices = torch.arange(first_column, first_column + column_count, device="cpu") // group_size
    first_group, last_group = int(indices[0]), int(indices[-1])
    if group_count == last_group - first_group + 1:
        return indices - first_group
    if input_offset is not None and group_count > last_group:
        return indices
    raise ArgumentError(
        f"scales has {group_count} groups, but {column_count} input features with group_size={group_size} and "
        f"input_offset={input_offset} span {last_group - first_group + 1}. A row-parallel shard that starts inside a "
        "group, or has the scales of the whole layer, needs input_offset"
    )


def _infer_group_size(column_count: int, group_count: int) -> int:
    """Equal groups of a power of two are the convention. Any other size must be the only one that fits."""
    quotient, remainder = divmod(column_count, group_count)
    if group_count == 1 or (remainder == 0 and quotient.bit_count() == 1):
        return quotient
    sizes = [
        size
        for size in range(16, column_count, 16)
        if ceil_div(column_count, size) == group_count and (size % 32 == 0 or size * group_count == column_count)
    ]
    if len(sizes) == 1:
        return sizes[0]
    examples = ", ".join(map(str, sizes[:4])) + (", ..." if len(sizes) > 4 else "")
    raise ArgumentError(
        f"{column_count} input features in {group_count} groups fit "
        f"{f'several group sizes ({examples})' if sizes else 'no usual group size'}; pass group_size, from the model's "
        "quantisation config"
    )


def _read_group_indices(
    g_idx: Tensor, column_count: int, group_count: int, group_size: int | None, input_offset: int | None
) -> Tensor:
    if not isinstance(g_idx, Tensor) or g_idx.is_floating_point() or g_idx.shape != (column_count,):
        actual = f"{g_idx.dtype} of shape {tuple(g_idx.shape)}" if isinstance(g_idx, Tensor) else type(g_idx).__name__
        raise ArgumentError(f"g_idx is {actual}; expected an integer tensor of shape ({column_count},)")
    indices = g_idx.to("cpu", torch.int64)
    first_group, last_group = int(indices.min()), int(indices.max())
    # A row-parallel shard without activation order may have its own scales and the whole layer's group indices.
    if first_group > 0 and last_group - first_group + 1 == group_count and bool((indices.diff() >= 0).all()):
        has_offset = input_offset is not None and group_size is not None and input_offset // group_size == first_group
        if has_offset or first_group % group_count == 0:
            indices, first_group, last_group = indices - first_group, 0, group_count - 1
    if first_group < 0 or last_group >= group_count:
        raise ArgumentError(
            f"g_idx has values from {first_group} to {last_group}; scales has {group_count} groups, so expected 0 to "
            f"{group_count - 1}. A row-parallel shard with activation order needs the scales of the whole layer"
        )
    if group_size is not None and 0 < group_size < (max_size := int(indices.bincount().max())):
        raise ArgumentError(f"g_idx has a group of {max_size} input features, which exceeds group_size={group_size}")
    return indices


def make_grouped_matrix(values: Tensor, zero_points: Tensor, scales: Tensor, group_indices: Tensor) -> QuantizedMatrix:
    """Sorts the columns by group, and pads each group to whole kernel groups with columns whose value is 0.

    `values` is [N, K]; `zero_points` and `scales` are [groups, N].
    """
    in_features, device = values.size(1), values.device
    sorted_indices, order = group_indices.sort(stable=True)
    groups, sizes = sorted_indices.unique_consecutive(return_counts=True)
    # The last group may be partial. Of the sizes that need the least padding, min selects the first, the largest.
    kernel_group_size = min(INT4_GROUP_SIZES, key=lambda size: int((-sizes[:-1] % size).sum()))
    padded_sizes = sizes + -sizes % kernel_group_size
    table_rows = groups.repeat_interleave(padded_sizes // kernel_group_size).to(device)
    zero_points, scales = zero_points[table_rows].T, scales[table_rows].T

    input_order = None
    is_in_order = torch.equal(sorted_indices, group_indices) and torch.equal(sizes[:-1], padded_sizes[:-1])
    if not is_in_order or in_features % 2:
        column_groups = torch.repeat_interleave(padded_sizes)
        offsets = (
            torch.arange(len(column_groups), device="cpu") - (padded_sizes.cumsum(0) - padded_sizes)[column_groups]
        )
        is_padding = offsets >= sizes[column_groups]
        # A padding column reads the first input feature of its group.
        input_order = order[(sizes.cumsum(0) - sizes)[column_groups] + offsets.masked_fill(is_padding, 0)].to(device)
        padding_values = zero_points.repeat_interleave(kernel_group_size, 1)
        values = torch.where(is_padding.to(device), padding_values, values[:, input_order])
    packed = Packed((values[:, 0::2] | values[:, 1::2] << 4).contiguous(), "int4")
    return make_int4_matrix(
        packed, scales.contiguous(), zero_points.to(torch.int8), kernel_group_size, in_features, input_order
    )
