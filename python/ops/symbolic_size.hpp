// A Python int or a torch.SymInt, as the `Size` of kiln/output_inference.hpp.
#pragma once

#include <nanobind/nanobind.h>

namespace kiln::python {

// Arithmetic stays symbolic. Only a comparison adds a guard to a compiled graph.
struct SymbolicSize {
  nanobind::object value;

  SymbolicSize(int constant) : value(nanobind::int_(constant)) {}
  SymbolicSize(nanobind::object size) : value(std::move(size)) {}

  SymbolicSize operator+(const SymbolicSize& other) const { return value + other.value; }
  SymbolicSize operator-(const SymbolicSize& other) const { return value - other.value; }
  SymbolicSize operator*(const SymbolicSize& other) const { return value * other.value; }
  SymbolicSize operator/(const SymbolicSize& other) const { return value.floor_div(other.value); }
  bool operator==(const SymbolicSize& other) const { return value.equal(other.value); }
};

}  // namespace kiln::python
