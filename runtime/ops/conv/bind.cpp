// From a ConvCall to its problem and kernel parameters.
#include "runtime/ops/aliasing.hpp"
#include "runtime/ops/conv/operator.hpp"
#include "runtime/ops/tensor_checks.hpp"
#include "runtime/problem/conv_sizes.hpp"

namespace kiln {
namespace {

// The stride with which dimensions, listed innermost first, merge into one; -1 if they do not, 0 if all have extent 1.
Index get_merged_stride(const Tensor& tensor, std::span<const int> dimensions) {
  Index stride = 0;
  Index merged_extent = 1;
  for (const int i : dimensions) {
    if (tensor.shape[i] <= 1) continue;
    if (merged_extent == 1) stride = tensor.strides[i];
    if (stride == 0 || tensor.strides[i] != stride * merged_extent) return -1;
    merged_extent *= tensor.shape[i];
  }
  return stride;
}

// Lists of a tensor's dimensions, innermost first.
class Dimensions {
 public:
  explicit Dimensions(int rank) : spatial_(rank - 2) {
    for (int i = 0; i < spatial_; ++i)
      channels_outside_[i] = batch_outside_[i] = channels_inside_[i + 1] = rank - 1 - i;
    channels_outside_[spatial_] = channels_inside_[0] = 1;
  }

  [[nodiscard]] std::span<const int> get_spatial() const { return std::span(batch_outside_).first(spatial_); }
  [[nodiscard]] std::span<const int> get_pixels() const { return std::span(batch_outside_).first(spatial_ + 1); }
  [[nodiscard]] std::span<const int> get_filter(Layout layout) const {
    return std::span(layout == Layout::nhwc ? channels_inside_ : channels_outside_).first(spatial_ + 1);
  }

 private:
  int spatial_;
  std::array<int, 4> batch_outside_ = {};
  std::array<int, 4> channels_outside_ = {};
  std::array<int, 4> channels_inside_ = {};
};

Index get_effective_stride(const Tensor& tensor, int i) { return tensor.shape[i] > 1 ? tensor.strides[i] : 0; }

// The distance between the pixels of a channels-last tensor; -1 for any other.
Index get_pixel_stride(const Tensor& tensor) {
  const Index stride = get_merged_stride(tensor, Dimensions(tensor.rank).get_pixels());
  if (get_effective_stride(tensor, 1) != (tensor.shape[1] > 1 ? 1 : 0)) return -1;
  return stride == 0 ? tensor.shape[1] : stride < tensor.shape[1] ? -1 : stride;
}

Extents get_spatial_shape(const Tensor& tensor) {
  Extents extents;
  for (int i = 2; i < tensor.rank; ++i) extents.at[extents.rank++] = static_cast<int>(tensor.shape[i]);
  return extents;
}

ConvDesc make_conv_desc(const ConvCall& call) {
  const Tensor& x = call.x;
  const Tensor& w = call.w;
  if (x.rank < 3 || x.rank > Tensor::kMaxRank || w.rank != x.rank) {
    throw_error("x has {} dimensions and w has {}; both must have 3, 4 or 5: [N, C, ...] and [K, C / groups, ...]",
                x.rank, w.rank);
  }
  ConvDesc conv = {.batch_size = x.shape[0],
                   .in_channels = x.shape[1],
                   .out_channels = w.shape[0],
                   .groups = call.groups,
                   .size = get_spatial_shape(x),
                   .filter = get_spatial_shape(w),
                   .stride = call.stride,
                   .pad = call.pad,
                   .pad_end = call.pad_end,
                   .dilation = call.dilation};
  apply_geometry_defaults(conv);
  check_geometry(conv);
  if (w.shape[1] * conv.groups != conv.in_channels) {
    throw_error("w has shape {}; with {} channels in x and groups={} its second dimension must be {}", format_shape(w),
                conv.in_channels, conv.groups, conv.in_channels / conv.groups);
  }
  return conv;
}

std::array<Index, Tensor::kMaxRank> get_output_shape(const ConvDesc& conv) {
  std::array<Index, Tensor::kMaxRank> shape = {conv.batch_size, conv.out_channels};
  for (int i = 0; i < conv.size.rank; ++i) shape.at(2 + i) = get_output_extent(conv, 3 - conv.size.rank + i);
  return shape;
}

// Whether offsets within image_count consecutive images need 64 bits.
bool is_wide_image(const Tensor& tensor, Index image_count) {
  Index image_span = 1;
  for (int i = 1; i < tensor.rank; ++i) image_span += (tensor.shape[i] - 1) * get_effective_stride(tensor, i);
  return needs_64bit_offsets(tensor.type, image_count - 1, get_effective_stride(tensor, 0), image_span);
}

void bind_filter(const Tensor& w, Layout preferred, BoundCall<ConvProblem>& bound) {
  ConvProblem& problem = bound.problem;
  ConvDesc& conv = problem.conv;
  const Index filter_size = w.shape[1] * get_element_count(conv.filter);
  const auto is_dense = [&](Layout layout) {
    return conv.out_channels == 0 ||
           get_merged_stride(w, Dimensions(w.rank).get_filter(layout)) == (filter_size > 1 ? 1 : 0);
  };
  conv.w_layout = is_dense(preferred) ? preferred : preferred == Layout::nhwc ? Layout::nchw : Layout::nhwc;
  if (conv.w_layout != preferred && !is_dense(conv.w_layout)) {
    throw_error("w has shape {} and strides {}; each filter must be dense, channels first or last", format_shape(w),
                format_strides(w));
  }
  const Index pitch = get_effective_stride(w, 0);
  bound.params.operands.b = {static_cast<char*>(w.data), pitch, 1,
                             conv.groups > 1 ? conv.out_channels / conv.groups * pitch : 0};
  problem.w = {.type = w.type, .align = get_common_alignment(w, {pitch, filter_size})};
  problem.wide = problem.wide || is_wide_matrix(w.type, Order::row, conv.out_channels, filter_size, pitch);
}

// Prefetching is profitable where the image is too large to have stayed in L2, and every byte of it is read.
Index get_prefetch_bytes(const Tensor& x, const ConvDesc& conv) {
  const Index bytes = get_byte_count(x.type, conv.batch_size * conv.in_channels * get_element_count(conv.size));
  if (bytes <= 16 << 20 || bytes != x.storage_bytes() || get_common_alignment(x, {}) != 16) return 0;
  for (int i = 0; i < conv.size.rank; ++i) {
    if (conv.stride.at[i] > conv.filter.at[i]) return 0;
  }
  return bytes / 16 * 16;
}

void bind_image(const Tensor& x, Index pixel_stride, Index images_per_tile, BoundCall<ConvProblem>& bound) {
  ConvProblem& problem = bound.problem;
  const ConvDesc& conv = problem.conv;
  ImageParams& image = bound.params.image;
  const bool is_nhwc = conv.layout == Layout::nhwc;
  Index dense_stride = pixel_stride;  // TMA needs a stride even for a dimension of extent 1
  for (int axis = 2; axis >= 0; --axis) {
    const int i = x.rank - 3 + axis;
    image.size[axis] = get_axis_value(conv.size, axis, 1);
    image.stride[axis] = is_nhwc ? dense_stride : i >= 2 ? get_effective_stride(x, i) : 0;
    dense_stride *= is_nhwc ? image.size[axis] : 1;
  }
  image.batch_size = static_cast<int>(conv.batch_size);
  image.image_stride = is_nhwc ? dense_stride : get_effective_stride(x, 0);
  image.prefetched_bytes = get_prefetch_bytes(x, conv);
  const Index channel_stride = is_nhwc ? 1 : get_effective_stride(x, 1);
  bound.params.operands.a = {static_cast<char*>(x.data), pixel_stride, channel_stride,
                             conv.groups > 1 ? conv.in_channels / conv.groups * channel_stride : 0};
  problem.x.type = x.type;
  if (is_nhwc) {
    problem.x.align = get_common_alignment(x, {pixel_stride, conv.in_channels});
  } else {
    const bool has_dense_channels = get_merged_stride(x, Dimensions(x.rank).get_spatial()) == 1;
    problem.x.align = get_common_alignment(
        x, {has_dense_channels ? get_nchw_alignment_pixels(conv) : 1, channel_stride, image.image_stride});
  }
  problem.wide = problem.wide || is_wide_image(x, images_per_tile);
}

void bind_output_image(const Tensor& out, Layout preferred, Index images_per_tile, BoundCall<ConvProblem>& bound) {
  ConvProblem& problem = bound.problem;
  ConvDesc& conv = problem.conv;
  ImageParams& image = bound.params.image;
  Tensor expected;
  expected.rank = conv.size.rank + 2;
  expected.shape = get_output_shape(conv);
  if (!std::ranges::equal(std::span(out.shape).first(out.rank), std::span(expected.shape).first(expected.rank)))
    throw_error("out has shape {}; it must be {}", format_shape(out), format_shape(expected));
  for (int axis = 0; axis < 3; ++axis) image.out_size[axis] = static_cast<int>(get_output_extent(conv, axis));
  image.out_width = FastDivmod::from_divisor(image.out_size[2]);
  image.out_plane = FastDivmod::from_divisor(image.out_size[1] * image.out_width.value);
  image.out_pixels = FastDivmod::from_divisor(image.out_size[0] * image.out_plane.value);
  image.out_image_stride = get_effective_stride(out, 0);

  const Index pixel_count = image.out_pixels.value;
  const Index pitch = get_pixel_stride(out);
  const Index channel_stride = get_effective_stride(out, 1);
  const bool is_empty = conv.batch_size == 0 || conv.out_channels == 0;
  const bool can_be_nchw =
      get_merged_stride(out, Dimensions(out.rank).get_spatial()) == (pixel_count > 1 ? 1 : 0) &&
      (conv.out_channels == 1 || channel_stride >= pixel_count) &&
      (conv.batch_size == 1 || image.out_image_stride >= (conv.out_channels - 1) * channel_stride + pixel_count);
  if (pitch < 0 && !can_be_nchw && !is_empty) {
    throw_error(
        "out has shape {} and strides {}; it must be channels first or last, with no gaps inside a channel or between "
        "rows",
        format_shape(out), format_strides(out));
  }
  conv.out_layout = is_empty || (can_be_nchw && pitch >= 0) ? preferred : can_be_nchw ? Layout::nchw : Layout::nhwc;
  const bool is_nchw = conv.out_layout == Layout::nchw;
  const Index column_stride = is_nchw ? channel_stride : 1;
  bound.params.operands.out = {static_cast<char*>(out.data), is_nchw ? 1 : pitch, column_stride,
                               conv.groups > 1 ? conv.out_channels / conv.groups * column_stride : 0};
  bound.params.operands.m = static_cast<int>(conv.batch_size * pixel_count);
  problem.epilogue.out = out.type;
  problem.epilogue.out_align = is_nchw
                                   ? get_common_alignment(out, {pixel_count, channel_stride, image.out_image_stride})
                                   : get_common_alignment(out, {pitch, conv.out_channels});
  problem.wide = problem.wide || is_wide_image(out, images_per_tile);
}

bool is_scalar(const Tensor& tensor) {
  return std::ranges::count(std::span(tensor.shape).first(tensor.rank), 1) == tensor.rank;
}

// A tensor with one element, or one for each output channel, as the GEMM of each group reads it.
StridedMatrix make_channel_view(std::string_view name, const Tensor& tensor, const ConvDesc& conv,
                                bool accepts_scalar) {
  if (!tensor) return {};
  if (accepts_scalar && is_scalar(tensor)) return {static_cast<char*>(tensor.data), 0, 0, 0};
  const auto shape = std::span(tensor.shape).first(tensor.rank);
  if (tensor.rank == 0 || shape[0] != conv.out_channels || std::ranges::count(shape.subspan(1), 1) != tensor.rank - 1) {
    throw_error("{} has shape {}; it must be [{}]{}", name, format_shape(tensor), conv.out_channels,
                accepts_scalar ? " or a single value" : "");
  }
  const Index stride =
      make_vector_view(name, Tensor(tensor.data, tensor.type, {shape[0]}, {tensor.strides[0]}), 1, shape[0]).col_stride;
  return {static_cast<char*>(tensor.data), stride, stride, conv.out_channels / conv.groups * stride};
}

void bind_channel_operands(const ConvCall& call, const ConvProblem* planned, BoundCall<ConvProblem>& bound) {
  ConvProblem& problem = bound.problem;
  GemmOperands& operands = bound.params.operands;
  if (call.x_scale && !is_scalar(call.x_scale))
    throw_error("x_scale has shape {}; it must be a single value", format_shape(call.x_scale));
  operands.a_scale = make_channel_view("x_scale", call.x_scale, problem.conv, true);
  operands.b_scale = make_channel_view("w_scale", call.w_scale, problem.conv, true);
  operands.bias = make_channel_view("bias", call.bias, problem.conv, false);
  const bool is_per_channel = operands.b_scale.row_stride != 0 || (planned != nullptr && planned->w.scale.rows == 1);
  problem.x.scale = {0, 0, call.x_scale.type};
  problem.w.scale = {int{is_per_channel}, 0, call.w_scale.type};
  problem.epilogue.bias = call.bias.type;
}

}  // namespace

std::array<Index, Tensor::kMaxRank> output_shape(const ConvCall& call) {
  return get_output_shape(make_conv_desc(call));
}

BoundCall<ConvProblem> bind_arguments(const ConvCall& call, const ConvProblem* planned) {
  BoundCall<ConvProblem> bound;
  add_tensor(bound, "x", call.x, TensorUse::input);
  add_tensor(bound, "w", call.w, TensorUse::input);
  add_tensor(bound, "out", call.out, TensorUse::output);
  add_tensor(bound, "x_scale", call.x_scale, TensorUse::optional_input);
  add_tensor(bound, "w_scale", call.w_scale, TensorUse::optional_input);
  add_tensor(bound, "bias", call.bias, TensorUse::optional_input);
  add_tensor(bound, "residual", call.residual, TensorUse::in_place_input);
  ConvDesc& conv = bound.problem.conv = make_conv_desc(call);
  // Any strides can be read as NCHW.
  const Index pixel_stride = get_pixel_stride(call.x);
  const bool can_be_nhwc = pixel_stride >= 0 || conv.batch_size == 0;
  conv.layout =
      can_be_nhwc && (planned == nullptr || planned->conv.layout == Layout::nhwc) ? Layout::nhwc : Layout::nchw;
  const Index images_per_tile = get_images_per_tile(conv);
  bind_filter(call.w, planned != nullptr ? planned->conv.w_layout : conv.layout, bound);
  bind_image(call.x, pixel_stride, images_per_tile, bound);
  bind_output_image(call.out, planned != nullptr ? planned->conv.out_layout : conv.layout, images_per_tile, bound);
  bind_channel_operands(call, planned, bound);
  bind_epilogue(call.out, call.residual, call.activation, call.clamp, bound.problem.epilogue, bound.params);
  check_no_aliasing(bound);
  bound.gemm = Operator<ConvProblem>::lower_to_gemm(bound.problem);
  return bound;
}

}  // namespace kiln
