// Symbol visibility, and a link-time check of the standard library's ABI.
#pragma once

#include <version>

#define KILN_API __attribute__((visibility("default")))

// Kiln's structs hold strings and vectors, whose layouts depend on these settings. The library defines the symbol for
// its own settings, so a program with other ones fails to link.
#if defined(_LIBCPP_VERSION)
#define KILN_ABI_SYMBOL library_must_be_built_with_libcxx
#elif defined(_GLIBCXX_DEBUG) && _GLIBCXX_USE_CXX11_ABI
#define KILN_ABI_SYMBOL library_must_be_built_with_glibcxx_debug
#elif defined(_GLIBCXX_DEBUG)
#define KILN_ABI_SYMBOL library_must_be_built_with_glibcxx_debug_and_use_cxx11_abi_0
#elif _GLIBCXX_USE_CXX11_ABI
#define KILN_ABI_SYMBOL library_must_be_built_with_default_libstdcxx_abi
#else
#define KILN_ABI_SYMBOL library_must_be_built_with_glibcxx_use_cxx11_abi_0
#endif

namespace kiln {

KILN_API extern const char KILN_ABI_SYMBOL;

}  // namespace kiln
