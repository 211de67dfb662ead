#include "kiln/profiler.hpp"

#include <xxhash.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "runtime/device/device.hpp"
#include "runtime/kernels/workload.hpp"
#include "runtime/ops/operators.hpp"
#include "runtime/profiler/reference_formats.hpp"
#include "runtime/profiler/testbed.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln {
namespace {

constexpr Index kRotationBytes = Index{256} << 20;
constexpr Index kMaxCopyCount = 512;
constexpr double kTargetReplayUs = 2000;
constexpr Index kChunkBytes = Index{16} << 20;

// An exact result must round to exactly one value. Otherwise, rounding adds half an ulp of the output type.
bool is_within_tolerance(const ExpectedValue& expected, Type type, double result) {
  if (expected.tolerance == 0) return result == decode_value(type, encode_value(type, expected.value));
  return std::abs(result - expected.value) <=
         expected.tolerance + get_ulp(type, std::abs(expected.value) + expected.tolerance) / 2;
}

template <class Encoding>
Index count_written_elements(std::span<const std::byte> bytes) {
  Index count = 0;
  for (std::size_t offset = 0; offset < bytes.size(); offset += sizeof(Encoding)) {
    Encoding encoding = 0;
    std::memcpy(&encoding, &bytes[offset], sizeof(encoding));
    count += encoding != static_cast<Encoding>(-1) ? 1 : 0;
  }
  return count;
}

std::string verify_output(const TestOutput& output, const std::vector<ExpectedValue>& expected,
                          std::uint64_t& checksum) {
  const Type type = output.tensor.type;
  const Index element_bytes = sizeof_bits(type) / 8;
  std::vector<std::byte> buffer(std::min(output.memory.size(), kChunkBytes));
  std::string failure_message;
  Index written_count = 0;
  auto next_expected = expected.begin();
  for (Index chunk_offset = 0; chunk_offset < output.memory.size(); chunk_offset += kChunkBytes) {
    const auto chunk = std::span(buffer).first(std::min(kChunkBytes, output.memory.size() - chunk_offset));
    output.memory.read(chunk, chunk_offset);
    checksum = XXH3_64bits_withSeed(chunk.data(), chunk.size(), checksum);
    if (element_bytes > 1)
      written_count += element_bytes == 2 ? count_written_elements<std::uint16_t>(chunk)
                                          : count_written_elements<std::uint32_t>(chunk);
    for (; next_expected != expected.end() && next_expected->offset * element_bytes < chunk_offset + std::ssize(chunk);
         ++next_expected) {
      std::uint32_t encoding = 0;
      std::memcpy(&encoding, &chunk[next_expected->offset * element_bytes - chunk_offset], element_bytes);
      if (!failure_message.empty() || is_within_tolerance(*next_expected, type, decode_value(type, encoding))) continue;
      failure_message =
          fmt::format("the result at offset {} is {}; expected {} with tolerance {:.3g}", next_expected->offset,
                      decode_value(type, encoding), next_expected->value, next_expected->tolerance);
    }
  }
  if (failure_message.empty() && output.result_count != TestOutput::kUnknownCount &&
      written_count != output.result_count)
    failure_message = fmt::format("{} output elements were written; expected {}", written_count, output.result_count);
  if (failure_message.empty() && !output.memory.are_guards_intact())
    failure_message = "the guard region around the output was written";
  return failure_message;
}

}  // namespace

class Profiler::Impl {
 public:
  Impl(Runtime user_runtime, const Problem& user_problem, const ProfilerOptions& options)
      : runtime(std::move(user_runtime)),
        problem(canonicalize_problem(user_problem, runtime.target().arch)),
        testbed(std::visit([&](const auto& own) { return make_testbed(runtime, own, options); }, problem)) {
    for (const TestOutput& output : testbed->get_outputs())
      std::ranges::sort(sorted_expected.emplace_back(output.expected), {}, &ExpectedValue::offset);
  }

  // Enough copies of the weights that each is evicted from the GPU's caches before it is reused.
  const std::vector<void*>& get_weight_copies() {
    if (!weight_copies_.empty()) return weight_copies_;
    const Tensor& weights = testbed->get_weights();
    const Index bytes = weights ? weights.storage_bytes() : 0;
    const Index count =
        bytes == 0 || runtime.target().simulated ? 1 : std::min(ceil_div(kRotationBytes, bytes), kMaxCopyCount);
    const Index pitch = round_up(bytes + 16, 256);
    copy_memory_ = runtime.allocate((count - 1) * pitch);
    weight_copies_.push_back(nullptr);
    for (Index i = 0; i + 1 < count; ++i) {
      weight_copies_.push_back(copy_memory_.data() + i * pitch + std::bit_cast<Index>(weights.data) % 16);
      runtime.device()->copy(weight_copies_.back(), weights.data, bytes);
    }
    return weight_copies_;
  }

  Runtime runtime;
  Problem problem;
  std::unique_ptr<Testbed> testbed;
  std::vector<std::vector<ExpectedValue>> sorted_expected;

 private:
  Buffer copy_memory_;
  std::vector<void*> weight_copies_;
};

Profiler::Profiler(const Runtime& runtime, const Problem& problem, ProfilerOptions options)
    : impl_(std::make_shared<Impl>(runtime, problem, options)) {}

double Profiler::get_flop_count() const { return impl_->testbed->get_flop_count(); }
double Profiler::get_byte_count() const { return get_operand_bytes(lower_problem(impl_->problem)); }

VerificationResult Profiler::verify(const Plan& plan) const {
  const std::vector<TestOutput>& outputs = impl_->testbed->get_outputs();
  const GuardedBuffer workspace(impl_->runtime, static_cast<Index>(plan.workspace_bytes()));
  workspace.poison();
  for (const TestOutput& output : outputs) output.memory.poison();
  if (!outputs.empty()) impl_->testbed->launch(plan, nullptr, workspace.data(), nullptr);
  impl_->runtime.synchronize();
  VerificationResult verification;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::string failure_message = verify_output(outputs[i], impl_->sorted_expected[i], verification.checksum);
    if (verification.failure_message.empty()) verification.failure_message = failure_message;
  }
  if (verification.failure_message.empty() && !workspace.are_guards_intact())
    verification.failure_message = "the guard region around the workspace was written";
  verification.passed = verification.failure_message.empty();
  return verification;
}

double Profiler::measure_time_us(const Plan& plan, int replay_count) const {
  if (replay_count < 1) throw_error("invalid replay_count={}: expected an integer >= 1", replay_count);
  if (impl_->testbed->get_outputs().empty()) return 0;
  const bool is_simulated = impl_->runtime.target().simulated;
  const std::vector<void*>& weight_copies = impl_->get_weight_copies();
  const Buffer workspace = impl_->runtime.allocate(plan.workspace_bytes());
  // Long calls move enough data to evict the caches, so fewer of them suffice.
  const auto target_call_count =
      std::clamp<Index>(std::lround(kTargetReplayUs / plan.solution().predicted_us), 2, kMaxCopyCount);
  const Index call_count = is_simulated ? 1
                           : target_call_count < std::ssize(weight_copies)
                               ? target_call_count
                               : target_call_count / std::ssize(weight_copies) * std::ssize(weight_copies);
  const auto enqueue = [&](Stream stream) {
    for (Index i = 0; i < call_count; ++i)
      impl_->testbed->launch(plan, stream, workspace.data(), weight_copies[i % weight_copies.size()]);
  };
  std::vector<double> times_us = impl_->runtime.device()->measure_times_us(enqueue, is_simulated ? 1 : replay_count);
  std::ranges::sort(times_us);
  return times_us[times_us.size() / 2] / static_cast<double>(call_count);
}

}  // namespace kiln
