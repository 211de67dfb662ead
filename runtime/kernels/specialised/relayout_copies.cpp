#include "runtime/kernels/specialised/relayout_copies.hpp"

#include <algorithm>
#include <bit>

#include "runtime/kernels/specialised/staging_plan.hpp"

namespace kiln {
namespace {

// The copy indexes its rows as a convolution indexes its output pixels.
RelayoutCopy make_relayout_copy(const StridedMatrix& source, Range<Index> rows, const Extents& size, Index channels,
                                Index pitch_bytes, char* destination) {
  RelayoutCopy copy = {.source = source.data,
                       .destination = destination,
                       .image = {},
                       .scales = {},
                       .channel_stride = source.col_stride,
                       .channel_count = static_cast<int>(channels),
                       .chunks_per_row = FastDivmod::from_divisor(pitch_bytes / 16),
                       .first_row = static_cast<u32>(rows.begin),
                       .row_count = static_cast<u32>(rows.size()),
                       .is_vectorized = false};
  copy.image.out_width = FastDivmod::from_divisor(get_axis_value(size, 2, 1));
  copy.image.out_plane = FastDivmod::from_divisor(get_axis_value(size, 1, 1) * get_axis_value(size, 2, 1));
  copy.image.out_pixels = FastDivmod::from_divisor(get_element_count(size));
  return copy;
}

// Returns the stride of the dimension outside them.
Index set_dense_strides(ImageParams& image, const Extents& size, Index stride) {
  for (int axis = 2; axis >= 0; --axis) {
    image.stride[axis] = stride;
    stride *= get_axis_value(size, axis, 1);
  }
  return stride;
}

}  // namespace

BoundArguments slice_batch(const BoundArguments& call, Range<Index> items) {
  BoundArguments slice = call;
  GemmDesc& gemm = slice.gemm;
  GemmOperands& operands = slice.params.operands;
  const auto advance_pointer = [&](char*& data, Type type, Index stride) {
    if (data != nullptr) data += get_byte_count(type, items.begin * stride);
  };
  if (uses_im2col(gemm)) {
    gemm.m = gemm.m / gemm.conv.batch_size * items.size();
    gemm.conv.batch_size = items.size();
    operands.m = static_cast<int>(gemm.m);
    advance_pointer(operands.a.data, gemm.a.type, slice.params.image.image_stride);
    for (char** data : {&operands.out.data, &operands.residual})
      advance_pointer(*data, gemm.epilogue.out, slice.params.image.out_image_stride);
    return slice;
  }
  gemm.batch = items.size();
  advance_pointer(operands.residual, gemm.epilogue.out, operands.out.batch_stride);
  for (const auto& [matrix, type] : {std::pair(&operands.a, gemm.a.type),
                                     {&operands.b, gemm.b.type},
                                     {&operands.out, gemm.epilogue.out},
                                     {&operands.a_scale, gemm.a.scale.type},
                                     {&operands.b_scale, gemm.b.scale.type},
                                     {&operands.zero_points, Type::int8},
                                     {&operands.bias, gemm.epilogue.bias}})
    advance_pointer(matrix->data, type, matrix->batch_stride);
  return slice;
}

RelayoutCopy relayout_filter(const KernelTraits& traits, BoundArguments& call, char* destination) {
  const GemmDesc& gemm = call.gemm;
  StridedMatrix& w = call.params.operands.b;
  const Index channels = gemm.conv.in_channels / gemm.conv.groups;
  RelayoutCopy copy =
      make_relayout_copy(w, {0, gemm.conv.out_channels * get_element_count(gemm.conv.filter)}, gemm.conv.filter,
                         channels, get_staging_pitch_bytes(traits, OperandId::b), destination);
  copy.channel_stride = gemm.conv.w_layout == Layout::nhwc ? 1 : get_element_count(gemm.conv.filter);
  set_dense_strides(copy.image, gemm.conv.filter, gemm.conv.w_layout == Layout::nhwc ? channels : 1);
  copy.image.image_stride = w.row_stride;
  const Index filter =
      get_element_count(gemm.conv.filter) * Index{copy.get_pitch_bytes()} * 8 / sizeof_bits(gemm.b.type);
  w = {destination, filter, 1, gemm.conv.groups > 1 ? gemm.n * filter : 0};
  return copy;
}

RelayoutCopy relayout_image(const KernelTraits& traits, BoundArguments& call, Range<Index> pixels, char* destination) {
  const GemmDesc& gemm = call.gemm;
  ImageParams& image = call.params.image;
  StridedMatrix& x = call.params.operands.a;
  RelayoutCopy copy = make_relayout_copy(x, pixels, gemm.conv.size, gemm.conv.in_channels,
                                         get_staging_pitch_bytes(traits, OperandId::a), destination);
  copy.image.image_stride = image.image_stride;
  std::ranges::copy(image.stride, copy.image.stride);
  ImageParams dense_image = {};
  Index offsets = set_dense_strides(dense_image, gemm.conv.size, 1) | x.col_stride | image.image_stride |
                  std::bit_cast<Index>(x.data) / 2;
  for (int axis = 0; axis < 3; ++axis)
    offsets |= image.size[axis] > 1 && image.stride[axis] != dense_image.stride[axis] ? 1 : 0;
  copy.is_vectorized = sizeof_bits(gemm.a.type) == 16 && offsets % 4 == 0;
  const Index pitch = Index{copy.get_pitch_bytes()} * 8 / sizeof_bits(gemm.a.type);
  image.image_stride = set_dense_strides(image, gemm.conv.size, pitch);
  const Range<Index> uncopied = get_uncopied_prefix(gemm, pixels);
  copy.destination += uncopied.size() * copy.get_pitch_bytes();
  call.params.a_origin = static_cast<int>(uncopied.begin / (get_element_count(gemm.conv.size) / gemm.conv.size.at[0]));
  image.size[3 - gemm.conv.size.rank] -= call.params.a_origin;
  x = {destination, pitch, 1, gemm.conv.groups > 1 ? gemm.conv.in_channels / gemm.conv.groups : 0};
  return copy;
}

RelayoutCopy relayout_matrices(const KernelTraits& traits, BoundArguments& call, OperandId operand_id,
                               Range<Index> rows, char* destination) {
  const GemmDesc& gemm = call.gemm;
  StridedMatrix& source = operand_id == OperandId::a ? call.params.operands.a : call.params.operands.b;
  const auto height = static_cast<int>(operand_id == OperandId::a ? gemm.m : gemm.n);
  RelayoutCopy copy =
      make_relayout_copy(source, rows, {height}, gemm.k, get_staging_pitch_bytes(traits, operand_id), destination);
  copy.image.image_stride = source.batch_stride;
  copy.image.stride[2] = source.row_stride;
  if (operand_id == OperandId::a) {
    call.params.a_origin = static_cast<int>(rows.begin);
    copy.scales = call.params.operands.a_scale;
  }
  const Index pitch = Index{copy.get_pitch_bytes()} * 8 / sizeof_bits(get_tma_type(traits, operand_id));
  source = {destination, pitch, 1, gemm.batch > 1 ? height * pitch : 0};
  return copy;
}

}  // namespace kiln
