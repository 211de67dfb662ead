// The interface of an operator.
#pragma once

#include "kiln/problem.hpp"
#include "runtime/problem/bound_arguments.hpp"
#include "runtime/problem/field.hpp"

namespace kiln {

// Each alternative P of Problem specialises this, with these members:
//
//   kName              The first token of its problem strings.
//   kFields            Its table of fields.
//   apply_defaults     Fills in what was omitted, and checks nothing.
//   canonicalize       After apply_defaults: resolves fp8, checks the problem, and gives equal problems one form.
//   lower_to_gemm      The descriptor of a canonical problem, whose dynamic sizes may have been cleared.
//   get_call_form      The problem of a call with dense tensors. It differs only where a size of 1, or a single scale
//                      group that the call infers, lets the tensors fit two descriptions.
//
// It also declares `BoundCall<P> bind_arguments(const Call&, const P* planned)`. Where tensors can be read in two ways,
// as a 1x1 filter's layout can, `planned` decides, unless it is null.
template <class OperatorProblem>
struct Operator;

// The first field in which a kernel for `planned` does not support `call`, or null. Every launch from a plan calls it,
// so the table is unrolled.
template <class P>
[[gnu::flatten]] const Field<P>* find_unsupported_field(const P& call, const P& planned) {
  const Field<P>* unsupported = nullptr;
  const auto is_supported = [&]<std::size_t index>() {
    constexpr const Field<P>& kField = Operator<P>::kFields[index];
    if (kField.is_dynamic(planned) || kField.is_equal(call, planned)) return true;
    if (kField.kind == FieldKind::alignment && kField.is_less(planned, call)) return true;
    if (kField.kind == FieldKind::offset_width && kField.is_less(call, planned)) return true;
    unsupported = &kField;
    return false;
  };
  [&]<std::size_t... indices>(std::index_sequence<indices...>) {
    static_cast<void>((is_supported.template operator()<indices>() && ...));
  }(std::make_index_sequence<Operator<P>::kFields.size()>());
  return unsupported;
}

}  // namespace kiln
