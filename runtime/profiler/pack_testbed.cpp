// The testbed of pack.
#include <algorithm>
#include <cmath>

#include "runtime/profiler/elementwise_testbed.hpp"

namespace kiln {
namespace {

class PackTestbed final : public ElementwiseTestbed<PackProblem> {
 public:
  PackTestbed(const Runtime& runtime, const PackProblem& problem, const ProfilerOptions& options)
      : ElementwiseTestbed(runtime, problem, options) {
    ExpectedBytes out(packed_like(get_weights(), get_packing()));
    out.layout.type = problem_.out;
    // The padding is zero.
    const Index rows = round_up(problem_.m, problem_.preshuffle.a_scale ? 64 : 16);
    const Index padded_k = problem_.preshuffle.b ? out.layout.strides[1] : problem_.k;
    for (const Index index : sample_row_groups(rows, 1)) {
      const Index batch = index / rows;
      const Index row = index % rows;
      for (Index k = 0; k < padded_k; ++k) {
        out.add_element(
            problem_.preshuffle.b ? get_preshuffled_offset(out.layout, batch, row, k)
                                  : get_scale_offset(out.layout, get_scaled_operand(), batch, row, k),
            row < problem_.m && k < problem_.k
                ? encode_value(problem_.out, get_input(batch, row, k) / (problem_.out == problem_.x.type ? 1.0 : 2.0))
                : 0);
      }
    }
    out_ = add_byte_output(std::move(out));
  }

  void launch(const Plan& plan, Stream stream, void* workspace, void* weights) const override {
    plan.launch(PackCall{get_input_tensor(weights), out_, get_packing()}, stream, workspace);
  }

 private:
  Tensor out_;
};

}  // namespace

std::unique_ptr<Testbed> make_testbed(const Runtime& runtime, const PackProblem& problem,
                                      const ProfilerOptions& options) {
  return std::make_unique<PackTestbed>(runtime, problem, options);
}

}  // namespace kiln
