#pragma once

#include <fmt/format.h>

#include "kiln/error.hpp"

namespace kiln {

template <class ErrorType = ArgumentError, class... Values>
[[noreturn]] void throw_error(fmt::format_string<Values...> message, Values&&... values) {
  throw ErrorType(fmt::format(message, std::forward<Values>(values)...));
}

}  // namespace kiln
