// An output must not overlap another tensor of its launch.
#pragma once

#include <vector>

#include "runtime/problem/bound_arguments.hpp"

namespace kiln {

// The exception is an in_place_input that is the output itself.
void check_no_aliasing(const BoundArguments& bound);

// The same across the problems of a list, which run in no fixed order.
class ListAliasingCheck {
 public:
  ListAliasingCheck();

  void add_entry(const BoundArguments& bound, std::size_t problem_index);
  void check_no_overlap();

 private:
  struct AddressRange {
    Index begin;
    Index end;
    NamedTensor named;
    std::size_t problem_index;
  };

  // Each thread reuses its storage, so that a repeated launch allocates nothing.
  std::vector<AddressRange>& ranges_;
};

}  // namespace kiln
