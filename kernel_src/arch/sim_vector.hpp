// A growable array of trivially copyable elements, since kernels include no standard header.
#pragma once

#include "common/math.hpp"

// Inlining at every call site would only lengthen the compile.
#define KILN_SIM_NOINLINE __attribute__((noinline))

namespace kiln::sim {

KILN_SIM_NOINLINE inline void* reallocate(void* memory, Index bytes) {
  void* const result = __builtin_realloc(memory, bytes);
  if (result == nullptr) __builtin_abort();
  return result;
}

template <class T>
class Vector {
 public:
  Vector() = default;
  Vector(const Vector&) = delete;
  Vector& operator=(const Vector&) = delete;
  ~Vector() { __builtin_free(static_cast<void*>(elements_)); }

  T* begin() const { return elements_; }
  T* end() const { return elements_ + size_; }
  bool empty() const { return size_ == 0; }

  // New elements are uninitialised.
  void resize(int size) {
    if (size > capacity_) {
      capacity_ = max(size, 2 * capacity_);
      elements_ = static_cast<T*>(reallocate(static_cast<void*>(elements_), capacity_ * sizeof(T)));
    }
    size_ = size;
  }

  T& emplace_back() {
    resize(size_ + 1);
    return elements_[size_ - 1];
  }

  // Calls `predicate` once for each element, in order. Returns the number erased.
  template <class Predicate>
  int erase_if(const Predicate& predicate) {
    const int old_size = size_;
    size_ = 0;
    for (int i = 0; i < old_size; ++i) {
      if (!predicate(elements_[i]) && size_++ != i) elements_[size_ - 1] = elements_[i];
    }
    return old_size - size_;
  }

 private:
  T* elements_ = nullptr;
  int size_ = 0;
  int capacity_ = 0;
};

}  // namespace kiln::sim
