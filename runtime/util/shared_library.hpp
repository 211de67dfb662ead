#pragma once

#include <dlfcn.h>

#include <string>

#include "runtime/util/throw_error.hpp"

namespace kiln {

inline void* open_shared_library(const char* file) { return dlopen(file, RTLD_NOW | RTLD_LOCAL); }

// A library that stays loaded until the process exits. Failures throw an ErrorType that names `description`.
template <class ErrorType>
class SharedLibrary {
 public:
  SharedLibrary(const std::string& file, std::string description)
      : handle_(open_shared_library(file.c_str())), description_(std::move(description)) {
    if (handle_ == nullptr) throw_error<ErrorType>("cannot load {}: {}", description_, dlerror());
  }

  // Returns null if the library lacks the function.
  template <class Signature>
  Signature* find_function(const char* name) const {
    return reinterpret_cast<Signature*>(dlsym(handle_, name));
  }

  template <class Signature>
  Signature* get_function(const char* name) const {
    Signature* function = find_function<Signature>(name);
    if (function == nullptr) throw_error<ErrorType>("{} is too old: {}", description_, dlerror());
    return function;
  }

 private:
  void* handle_;
  std::string description_;
};

}  // namespace kiln
