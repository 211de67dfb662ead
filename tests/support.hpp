// Helpers for the C++ tests.
#pragma once

#include <fmt/ranges.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_exception.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <filesystem>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "kiln/kiln.hpp"

namespace kiln::test {

using Catch::Matchers::ContainsSubstring;

// The runtime for the device that KILN_DEVICE selects.
const Runtime& runtime();

// Skips the test unless the device is a GPU with at least 16 compute units.
void require_gpu();

void require_hiprtc();

// Skips the test if KILN_PORTABLE disables the specialised family.
void require_hopper_features();

class TemporaryDirectory {
 public:
  TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  // Writes a file, and returns its path. A script is made executable.
  std::filesystem::path write(const std::string& name, const std::string& content) const;

 private:
  std::filesystem::path path_;
};

// Seeded random values. KILN_TEST_SEED changes the seed, and KILN_TEST_SCALE multiplies each sweep's case count.
class RandomGenerator {
 public:
  explicit RandomGenerator(std::uint64_t salt);

  static int scale_case_count(int default_count);

  int generate_integer(int min_value, int max_value) {
    return min_value + static_cast<int>(engine_() % (max_value - min_value + 1));
  }
  bool is_one_in(int count) { return engine_() % count == 0; }
  std::string select(std::initializer_list<const char*> values) { return std::data(values)[engine_() % values.size()]; }
  int select(std::initializer_list<int> values) { return std::data(values)[engine_() % values.size()]; }

  // Selects a random candidate config for the problem. Each mainloop is equally likely.
  Solution select_config(const Runtime& test_runtime, const std::string& problem_string);

 private:
  std::mt19937_64 engine_;
};

Solution find_solution(const Runtime& test_runtime, const std::string& problem_string);

// Verifies the output on random data, and on small integers with NaN padding, where it must be exact.
void verify_all(const Runtime& test_runtime, const std::vector<Solution>& solutions);
void verify_all(const std::vector<std::string>& problems);

// Copies `values` to a new device buffer.
template <class T>
Buffer upload(const Runtime& test_runtime, const std::vector<T>& values) {
  Buffer buffer = test_runtime.allocate(values.size() * sizeof(T));
  buffer.write(std::as_bytes(std::span(values)));
  return buffer;
}

template <class T>
std::vector<T> download(const Buffer& buffer) {
  std::vector<T> values(buffer.size() / sizeof(T));
  buffer.read(std::as_writable_bytes(std::span(values)));
  return values;
}

}  // namespace kiln::test
