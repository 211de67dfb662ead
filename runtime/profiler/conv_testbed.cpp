// The testbed of a convolution.
#include "common/tiling.hpp"
#include "runtime/ops/operators.hpp"
#include "runtime/profiler/testbed.hpp"

namespace kiln {
namespace {

using Coord = std::array<Index, 3>;

// `padding_count` elements separate the pixels of a channels-last tensor, or the channels of a channels-first one.
Tensor make_image_layout(Type type, Index outer_extent, Index channel_count, const Extents& size, Layout layout,
                         Index padding_count) {
  std::vector<Index> shape = {outer_extent, channel_count + (layout == Layout::nhwc ? padding_count : 0)};
  shape.insert(shape.end(), size.at, size.at + size.rank);
  Tensor tensor = layout == Layout::nhwc ? Tensor::channels_last(nullptr, type, shape) : Tensor(nullptr, type, shape);
  tensor.shape[1] = channel_count;
  if (layout == Layout::nchw) {
    tensor.strides[1] += padding_count;
    tensor.strides[0] = channel_count * tensor.strides[1];
  }
  return tensor;
}

Index get_image_offset(const Tensor& tensor, Index outer_index, Index channel, const Coord& coord) {
  Index offset = outer_index * tensor.strides[0] + channel * tensor.strides[1];
  for (int i = 2; i < tensor.rank; ++i) offset += coord.at(i - 2) * tensor.strides[i];
  return offset;
}

// Converts a row-major `index` to a coordinate.
Coord get_coord(const Extents& extents, Index index) {
  Coord coord = {};
  for (int i = extents.rank - 1; i >= 0; --i) {
    coord.at(i) = index % extents.at[i];
    index /= extents.at[i];
  }
  return coord;
}

class ConvTestbed final : public Testbed {
 public:
  ConvTestbed(const Runtime& runtime, const ConvProblem& problem, const ProfilerOptions& options)
      : Testbed(runtime, lower_problem(problem), options), problem_(problem), out_size_(problem.conv.size) {
    for (int i = 0; i < problem.conv.size.rank; ++i) {
      out_size_.at[i] = (problem.conv.size.at[i] + problem.conv.pad.at[i] + problem.conv.pad_end.at[i] -
                         problem.conv.dilation.at[i] * (problem.conv.filter.at[i] - 1) - 1) /
                            problem.conv.stride.at[i] +
                        1;
    }
    const Tensor x =
        make_image_layout(problem.x.type, problem.conv.batch_size, problem.conv.in_channels, problem.conv.size,
                          problem.conv.layout, get_row_padding(problem.x.type, problem.x.align));
    const auto is_valid = [=, pixel_count = get_element_count(problem.conv.size)](Index offset) {
      return problem.conv.layout == Layout::nhwc ? offset % x.strides[x.rank - 1] < problem.conv.in_channels
                                                 : offset % x.strides[1] < pixel_count;
    };
    x_ = generate_operand(x, problem.x.align, {is_valid});
    w_ = generate_operand(
        make_image_layout(problem.w.type, problem.conv.out_channels, problem.conv.in_channels / problem.conv.groups,
                          problem.conv.filter, problem.conv.w_layout, 0),
        problem.w.align);
    x_scale_ = generate_scales(Tensor(nullptr, problem.x.scale.type, {1}), problem.x.type);
    w_scale_ = generate_scales(
        Tensor(nullptr, problem.w.scale.type, {problem.w.scale.rows == 1 ? problem.conv.out_channels : 1}),
        problem.w.type);
    bias_ = generate_operand(Tensor(nullptr, problem.epilogue.bias, {problem.conv.out_channels}), 16);
    TestOutput& output = add_output(
        make_image_layout(problem.epilogue.out, problem.conv.batch_size, problem.conv.out_channels, out_size_,
                          problem.conv.out_layout, get_row_padding(problem.epilogue.out, problem.epilogue.out_align)),
        problem.epilogue.out_align);
    if (problem.epilogue.residual) residual_ = generate_operand(output.tensor, problem.epilogue.out_align);
    call_ = {.x = x_.get_tensor(),
             .w = w_.get_tensor(),
             .out = output.tensor,
             .stride = problem.conv.stride,
             .pad = problem.conv.pad,
             .pad_end = problem.conv.pad_end,
             .dilation = problem.conv.dilation,
             .groups = problem.conv.groups,
             .x_scale = x_scale_.get_tensor(),
             .w_scale = w_scale_.get_tensor(),
             .bias = bias_.get_tensor(),
             .residual = residual_.get_tensor(),
             .activation = problem.epilogue.activation,
             .clamp = get_clamp()};
    for (Index group = 0; group < problem.conv.groups; ++group)
      add_reference(make_reference_gemm(group), group, problem.conv.groups, output);
  }

  void launch(const Plan& plan, Stream stream, void* workspace, void* weights) const override {
    ConvCall call = call_;
    if (weights != nullptr) call.w.data = weights;
    plan.launch(call, stream, workspace);
  }

  [[nodiscard]] const Tensor& get_weights() const override { return call_.w; }

 private:
  void read_im2col_row(Index group, Index row, double* values) const {
    const Index channel_count = problem_.conv.in_channels / problem_.conv.groups;
    const Coord out_coord = get_coord(out_size_, row);
    const double scale = x_scale_ ? x_scale_.at(0) : 1;
    for (Index tap = 0; tap < get_element_count(problem_.conv.filter); ++tap) {
      Coord coord = get_coord(problem_.conv.filter, tap);
      bool is_in_bounds = true;
      for (int i = 0; i < problem_.conv.size.rank; ++i) {
        coord.at(i) = out_coord.at(i) * problem_.conv.stride.at[i] + coord.at(i) * problem_.conv.dilation.at[i] -
                      problem_.conv.pad.at[i];
        is_in_bounds = is_in_bounds && coord.at(i) >= 0 && coord.at(i) < problem_.conv.size.at[i];
      }
      const Index base_offset =
          get_image_offset(call_.x, row / get_element_count(out_size_), group * channel_count, coord);
      for (Index channel = 0; channel < channel_count; ++channel)
        *values++ = is_in_bounds ? scale * x_.at(base_offset + channel * call_.x.strides[1]) : 0;
    }
  }

  void read_filter(Index filter, double* values) const {
    const double scale = w_scale_ ? w_scale_.at(problem_.w.scale.rows == 1 ? filter : 0) : 1;
    for (Index tap = 0; tap < get_element_count(problem_.conv.filter); ++tap) {
      const Index base_offset = get_image_offset(call_.w, filter, 0, get_coord(problem_.conv.filter, tap));
      for (Index channel = 0; channel < call_.w.shape[1]; ++channel)
        *values++ = scale * w_.at(base_offset + channel * call_.w.strides[1]);
    }
  }

  [[nodiscard]] ReferenceGemm make_reference_gemm(Index group) const {
    const Index pixel_count = get_element_count(out_size_);
    const Index column_count = problem_.conv.out_channels / problem_.conv.groups;
    const Index first_column = group * column_count;
    return {problem_.conv.batch_size * pixel_count,
            column_count,
            get_element_count(problem_.conv.filter) * call_.w.shape[1],
            [=, this](Index row, double* values) { read_im2col_row(group, row, values); },
            [=, this](Index column, double* values) { read_filter(first_column + column, values); },
            [=, this](Index column) { return bias_.at(first_column + column); },
            [this](Index offset) { return residual_.at(offset); },
            [=, this](Index row, Index column) {
              return get_image_offset(call_.out, row / pixel_count, first_column + column, get_coord(out_size_, row));
            }};
  }

  ConvProblem problem_;
  Extents out_size_;
  TestTensor x_, w_, x_scale_, w_scale_, bias_, residual_;
  ConvCall call_;
};

}  // namespace

std::unique_ptr<Testbed> make_testbed(const Runtime& runtime, const ConvProblem& problem,
                                      const ProfilerOptions& options) {
  return std::make_unique<ConvTestbed>(runtime, problem, options);
}

}  // namespace kiln
