// The problems that `kiln calibrate` times by default: layers of common models, in every kernel family.
#include <fmt/format.h>

#include <array>

#include "cli/jobs.hpp"

namespace kiln::cli {
namespace {

// The lengths of the tables are coprime, so that consecutive problems combine them differently.
constexpr std::array kRowCounts = {1, 200, 16, 1024, 48, 384, 4, 4096, 100, 32, 640, 8, 2300};

constexpr std::array kWeightShapes = {"n=4096 k=4096", "n=1536 k=7168", "n=14336 k=4096", "n=7168 k=2048",
                                      "n=1024 k=8192", "n=3072 k=768",  "n=5120 k=13824", "n=2560 k=2560",
                                      "n=8192 k=1024", "n=512 k=3584",  "n=18944 k=3584"};

constexpr std::array kGemmTypes = {"a=bf16",
                                   "a=fp8 a_scale=1x128 b_scale=128x128",
                                   "b=int4 b_scale=1x128:bf16",
                                   "a=fp16 bias=fp16",
                                   "a=fp8 a_scale=row b_scale=row",
                                   "b=fp4 b_scale=1x32:e8m0",
                                   "a=int8 a_scale=row b_scale=row"};

constexpr std::array kConvolutions = {"c=64 k=64 size=56x56 filter=3 pad=1",
                                      "c=96 k=96 groups=96 size=56x56 filter=7 pad=3",
                                      "c=256 k=1024 size=14x14 filter=1",
                                      "c=3 k=64 size=224x224 filter=7 stride=2 pad=3",
                                      "c=256 k=256 size=28x28 filter=3 stride=2 pad=1",
                                      "c=240 k=240 groups=240 size=28x28 filter=3 pad=1",
                                      "c=128 k=128 groups=32 size=56x56 filter=3 pad=1",
                                      "c=512 k=512 size=7x7 filter=3 pad=1",
                                      "c=672 k=672 groups=672 size=14x14 filter=5 stride=2 pad=2",
                                      "c=320 k=320 size=64x64 filter=3 pad=1",
                                      "c=512 k=512 groups=32 size=14x14 filter=3 pad=1",
                                      "c=144 k=24 size=56x56 filter=1",
                                      "c=32 k=32 size=112x112 filter=3 pad=1"};

constexpr std::array kConvolutionForms = {"n=32", "n=8 layout=nchw", "n=2"};

}  // namespace

std::vector<Job> list_calibration_jobs() {
  const auto select = [](const auto& table, std::size_t index) { return table.at(index % table.size()); };
  std::vector<Job> jobs;
  const auto add_job = [&](const std::string& problem) { jobs.push_back({0, parse_request(problem)}); };
  for (std::size_t i = 0; i < kConvolutions.size() * kConvolutionForms.size(); ++i) {
    add_job(fmt::format("conv {} {}", select(kConvolutions, i), select(kConvolutionForms, i)));
    for (const std::size_t j : {2 * i, 2 * i + 1})
      add_job(fmt::format("gemm m={} {} {}", select(kRowCounts, j), select(kWeightShapes, j), select(kGemmTypes, j)));
  }
  return jobs;
}

}  // namespace kiln::cli
