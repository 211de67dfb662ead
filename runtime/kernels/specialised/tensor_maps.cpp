#include "runtime/kernels/specialised/tensor_maps.hpp"

#include "common/preshuffle.hpp"
#include "runtime/kernels/workload.hpp"

namespace kiln {
namespace {

// Fills in a TensorMapDesc in place, as copying one would be a large part of a launch's time.
class TensorMapBuilder {
 public:
  TensorMapBuilder(TensorMapDesc& tensor, const StridedMatrix& matrix, Type type, int swizzle_bytes)
      : tensor_(tensor), batch_stride_(matrix.batch_stride) {
    tensor.data = matrix.data;
    tensor.element_bytes = max(sizeof_bits(type) / 8, 1);
    tensor.swizzle_bytes = swizzle_bytes;
  }

  // Adds the next dimension outwards. One of extent 1 still needs a stride that the driver accepts.
  TensorMapBuilder& add_dimension(Index size, Index stride, int box) {
    const int i = tensor_.rank++;
    tensor_.size.at(i) = size;
    tensor_.box.at(i) = box;
    if (i > 0) tensor_.stride_bytes.at(i - 1) = size == 1 && stride == 0 ? 16 : stride * tensor_.element_bytes;
    return *this;
  }

  // A matrix that the whole batch shares is a batch of one.
  void add_batch(Index count) { add_dimension(batch_stride_ == 0 ? 1 : count, batch_stride_, 1); }

 private:
  TensorMapDesc& tensor_;
  Index batch_stride_;
};

void describe_matrix(TensorMapDesc& tensor, const KernelTraits& traits, OperandId operand_id, int row_bytes,
                     const GemmDesc& call_gemm, const KernelParams& params) {
  const GemmDesc& gemm = traits.gemm;
  const Config& config = traits.config;
  const Type type = get_tma_type(traits, operand_id);
  const Index rows = operand_id == OperandId::a ? call_gemm.m - params.a_origin : call_gemm.n;
  StridedMatrix matrix = operand_id == OperandId::a ? params.operands.a : params.operands.b;
  // TMA sees pairs of 4-bit elements as bytes.
  const int elements_per_byte = sizeof_bits(type) == 4 ? 2 : 1;
  const int chunk = 128 / (sizeof_bits(type) * elements_per_byte);
  const int box_k = row_bytes / 16 * chunk;
  const Index k_extent = call_gemm.k / elements_per_byte;
  matrix.row_stride /= elements_per_byte;
  matrix.batch_stride /= elements_per_byte;
  if (operand_id == OperandId::b && gemm.preshuffle.b) {
    // Eight rows of one chunk are wgmma's core matrix. The box puts those of a k-tile side by side.
    TensorMapBuilder(tensor, matrix, type, 0)
        .add_dimension(Index{8} * chunk, 1, 8 * chunk)
        .add_dimension(ceil_div(k_extent, chunk), Index{16} * chunk, box_k / chunk)
        .add_dimension(2, Index{8} * chunk, 2)
        .add_dimension(ceil_div(rows, kPreshuffleRows), kPreshuffleRows * matrix.row_stride,
                       get_tma_box_rows(config, operand_id) / kPreshuffleRows)
        .add_batch(call_gemm.batch);
    return;
  }
  TensorMapBuilder builder(tensor, matrix, type, row_bytes);
  if (is_transposed(traits, operand_id)) {
    builder.add_dimension(rows, 1, 64).add_dimension(k_extent, matrix.col_stride, box_k).add_batch(call_gemm.batch);
    return;
  }
  if (uses_tma_im2col(traits)) {
    const Index channels = gemm.conv.in_channels / gemm.conv.groups;
    builder.add_dimension(channels, 1, box_k)
        .add_dimension(get_element_count(gemm.conv.filter), round_up(channels, chunk), 1);
  } else {
    builder.add_dimension(k_extent, 1, box_k);
  }
  builder.add_dimension(rows, matrix.row_stride, get_tma_box_rows(config, operand_id)).add_batch(call_gemm.batch);
}

void describe_im2col_image(TensorMapDesc& tensor, const KernelTraits& traits, const GemmDesc& call_gemm,
                           const KernelParams& params) {
  const GemmDesc& gemm = traits.gemm;
  TensorMapBuilder builder(tensor, params.operands.a, gemm.a.type, get_k_tile_bytes(traits));
  const Index channels = needs_tma_group_dim(traits) ? gemm.conv.in_channels / gemm.conv.groups : gemm.conv.in_channels;
  builder.add_dimension(channels, 1, traits.config.tile.k);
  const int padding_rows = get_padding_row_count(gemm, traits.config);
  for (int i = 0; i < gemm.conv.filter.rank; ++i) {
    const int axis = 2 - i;
    builder.add_dimension(params.image.size[axis], params.image.stride[axis],
                          get_tma_box_rows(traits.config, OperandId::a) + padding_rows);
    tensor.lower_corner.at(i) = -get_axis_value(gemm.conv.pad, axis, 0);
    tensor.upper_corner.at(i) =
        get_axis_value(gemm.conv.pad_end, axis, 0) -
        (get_axis_value(gemm.conv.filter, axis, 1) - 1) * get_axis_value(gemm.conv.dilation, axis, 1);
    tensor.step.at(i + 1) = get_axis_value(gemm.conv.stride, axis, 1);
  }
  tensor.upper_corner[0] += padding_rows * get_axis_value(gemm.conv.stride, 2, 1);
  tensor.image = true;
  builder.add_dimension(call_gemm.conv.batch_size, params.image.image_stride, 1);
  if (needs_tma_group_dim(traits)) builder.add_dimension(gemm.conv.groups, channels, 1);
}

// An NCHW tensor whose channels are each dense.
void describe_nchw_tensor(TensorMapDesc& tensor, const StridedMatrix& matrix, Type type, const GemmDesc& call_gemm,
                          Index channels, Index image_stride, int box_columns, int box_rows) {
  TensorMapBuilder(tensor, matrix, type, 2 * box_columns)
      .add_dimension(call_gemm.m / call_gemm.conv.batch_size, 1, box_columns)
      .add_dimension(channels, matrix.col_stride, box_rows)
      .add_dimension(call_gemm.conv.batch_size, image_stride, 1);
}

void describe_input(TensorMapDesc& tensor, const KernelTraits& traits, int row_bytes, const GemmDesc& call_gemm,
                    const KernelParams& params) {
  const StridedMatrix& a = params.operands.a;
  if (loads_nchw_by_tma(traits)) {
    describe_nchw_tensor(tensor, a, call_gemm.a.type, call_gemm, call_gemm.k, params.image.image_stride, 64,
                         traits.config.tile.k);
  } else if (uses_im2col(traits.gemm)) {
    describe_im2col_image(tensor, traits, call_gemm, params);
  } else {
    describe_matrix(tensor, traits, OperandId::a, row_bytes, call_gemm, params);
  }
}

void describe_output(TensorMapDesc& tensor, const SpecialisedLayout& layout, const GemmDesc& call_gemm,
                     const KernelParams& params) {
  const StridedMatrix& out = params.operands.out;
  const int box_columns = layout.get_epilogue_box_columns();
  const int box_rows = layout.get_epilogue_box_rows();
  if (has_nchw_output(call_gemm)) {
    describe_nchw_tensor(tensor, out, call_gemm.epilogue.out, call_gemm, call_gemm.n, params.image.out_image_stride,
                         box_columns, box_rows);
    return;
  }
  TensorMapBuilder(tensor, out, call_gemm.epilogue.out, 2 * box_columns)
      .add_dimension(call_gemm.n, 1, box_columns)
      .add_dimension(call_gemm.m, out.row_stride, box_rows)
      .add_batch(call_gemm.batch);
}

// With a tail map, the rows are the outermost dimension below the batch.
void encode_operand(Device& device, TensorMapDesc& tensor, bool has_tail_map, OperandMaps& maps) {
  const auto rows = tensor.size.at(tensor.rank - 2);
  auto& box_rows = tensor.box.at(tensor.rank - 2);
  const auto tail = has_tail_map ? rows % box_rows : 0;
  if (tail < rows) device.encode_tensor_map(tensor, maps.full);
  box_rows = tail;
  if (tail > 0) device.encode_tensor_map(tensor, maps.tail);
  // The kernel prefetches both, so both must be valid.
  if (tail == 0) maps.tail = maps.full;
  if (tail == rows) maps.full = maps.tail;
}

}  // namespace

[[gnu::flatten]] void encode_tensor_maps(Device& device, const KernelTraits& traits, const SpecialisedLayout& layout,
                                         const GemmDesc& call_gemm, const KernelParams& params, TensorMaps& maps) {
  TensorMapDesc a;
  TensorMapDesc b;
  TensorMapDesc out;
  if (layout.uses_tma_store) {
    describe_output(out, layout, call_gemm, params);
    device.encode_tensor_map(out, maps.out);
  }
  if (call_gemm.k == 0) return;  // as a problem of a list may have
  describe_input(a, traits, layout.a_row_bytes, call_gemm, params);
  describe_matrix(b, traits, OperandId::b, layout.b_row_bytes, call_gemm, params);
  // 256-byte promotion streams faster, but delays the first k-tile, so only a long kernel gains.
  a.l2_promotion_256b = b.l2_promotion_256b = get_operand_bytes(call_gemm) > 48e6;
  encode_operand(device, a, uses_tail_tensor_map(traits, OperandId::a), maps.a);
  encode_operand(device, b, uses_tail_tensor_map(traits, OperandId::b), maps.b);
}

}  // namespace kiln
