// A checked call, as the kernels' descriptor and parameters.
#pragma once

#include <boost/container/static_vector.hpp>
#include <span>
#include "common/kernel_params.hpp"
#include "kiln/calls.hpp"

namespace kiln {

// `in_place_input` may be the same tensor as the output.
enum class TensorUse { input, optional_input, in_place_input, output, optional_output };

// A row of the table of a call's tensors.
template <class Call>
struct TensorParameter {
  std::string_view name;
  Tensor Call::* member;
  TensorUse use;
  std::optional<Packing> packing = {};  // the preshuffled layout that it may have
};

inline constexpr auto kGemmTensors = std::to_array<TensorParameter<GemmCall>>({
    {"a", &GemmCall::a, TensorUse::input},
    {"b", &GemmCall::b, TensorUse::input, Packing::weights},
    {"out", &GemmCall::out, TensorUse::output},
    {"a_scale", &GemmCall::a_scale, TensorUse::optional_input, Packing::a_scale},
    {"b_scale", &GemmCall::b_scale, TensorUse::optional_input, Packing::b_scale},
    {"zero_points", &GemmCall::zero_points, TensorUse::optional_input},
    {"bias", &GemmCall::bias, TensorUse::optional_input},
    {"residual", &GemmCall::residual, TensorUse::in_place_input},
    {"counts", &GemmCall::counts, TensorUse::optional_input},
});

struct NamedTensor {
  std::string_view name;
  const Tensor* tensor;
  TensorUse use;

  [[nodiscard]] bool is_output() const { return use == TensorUse::output || use == TensorUse::optional_output; }
};

struct BoundArguments {
  GemmDesc gemm;
  KernelParams params = {};
  boost::container::static_vector<NamedTensor, kGemmTensors.size()> tensors;  // those that are not empty
  bool zeroes_unused_rows = false;

  // A list has no tensors of its own. Its entries are bound at launch, so that nothing is allocated for them.
  std::span<const GemmCall> list;
  BoundArguments (*bind_list_entry)(const BoundArguments& list, std::size_t index) = nullptr;
};

template <class OperatorProblem>
struct BoundCall : BoundArguments {
  OperatorProblem problem;
};

// Calls visit(named_tensor) for each tensor of the call, or of each call of a list.
template <class Visit>
void for_each_tensor(const BoundArguments& bound, const Visit& visit) {
  for (const NamedTensor& named : bound.tensors) visit(named);
  for (const GemmCall& call : bound.list) {
    for (const auto& parameter : kGemmTensors) {
      const Tensor& tensor = call.*parameter.member;
      if (tensor && tensor.storage_bytes() > 0) visit(NamedTensor{parameter.name, &tensor, parameter.use});
    }
  }
}

}  // namespace kiln
