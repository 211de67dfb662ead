#include "runtime/kernels/specialised/tma_tile_step.hpp"
#include <random>
#include "runtime/kernels/specialised/stream_k.hpp"
#include "runtime/kernels/specialised/tensor_maps.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln {
namespace {

u64 get_stream_k_flag_value() {
  static const u64 kValue = [] {
    std::random_device device;
    return std::uniform_int_distribution<u64>()(device);
  }();
  return kValue;
}

void add_padding_rows(const GemmDesc& gemm, const Config& config, KernelParams& params) {
  const Index m = get_padded_m(gemm, config);
  if (m > kMaxRows) throw_error("with taps={} the problem has {} rows; the limit is {}", config.taps, m, kMaxRows);
  ImageParams& image = params.image;
  params.operands.m = static_cast<int>(m);
  image.out_pixels = FastDivmod::from_divisor(m / gemm.conv.batch_size);
  image.out_plane = FastDivmod::from_divisor(image.out_pixels.value / image.out_size[0]);
  image.out_width = FastDivmod::from_divisor(image.out_plane.value / image.out_size[1]);
}

}  // namespace

void TmaTileStep::launch_problem(LaunchContext& context, const GemmDesc& gemm) const {
  const KernelTraits& traits = module_.traits;
  if (traits.config.taps > 1) add_padding_rows(gemm, traits.config, context.params);
  // The entries of a list have their own tensor maps.
  if (gemm.grouping != Grouping::list)
    encode_tensor_maps(*module_.device, traits, layout_, gemm, context.params, context.tensor_maps);
  TileStep::launch(context);
}

void TmaTileStep::set_chunk_params(KernelParams& params) const {
  const Config& config = module_.traits.config;
  if (config.stream_k == StreamK::on) {
    params.stream_k = plan_persistent_stream_k(module_.traits, params.work_tile_count, max_active_clusters_);
    params.flag_value = get_stream_k_flag_value();
  }
  const u32 count = params.work_tile_count + params.stream_k.contributor_count;
  // Clusters that split k are not persistent.
  params.workgroup_count =
      (config.cluster.k > 1 ? count : std::min(count, max_active_clusters_)) * config.cluster.m * config.cluster.n;
}

}  // namespace kiln
