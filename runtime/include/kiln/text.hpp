// Problem strings, config strings, and files of them. [The command line](cli.md) gives their syntax.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/problem.hpp"
#include "kiln/target.hpp"

namespace kiln {

// All that a command line or an instance string can state.
struct Request {
  Problem problem = {};
  Config config = {};
  std::optional<Target> target = {};  // of an instance string
  Index max_m = -1;                   // of "m=FIRST..LAST"; the problem has FIRST
};

// A problem string with any config options, or an instance string. Every parser throws ArgumentError, which names the
// token and what is accepted.
KILN_API Request parse_request(std::string_view text);

// A problem string with no config option and no range.
KILN_API Problem parse_problem(std::string_view text);

// A name such as "bf16".
KILN_API Type parse_type(std::string_view name);

// "none", "tensor", "row" or ROWSxK, with an optional type as in "1x32:e8m0".
KILN_API Scale parse_scale(std::string_view text);

// A name such as "gelu".
KILN_API Activation parse_activation(std::string_view name);

// A token may also be a CK instance string, an aiter kernel name or a row of aiter's tuned tables.
KILN_API Config parse_config(std::string_view text);

// The inverses of the parsers. Options that have their default value are omitted.
KILN_API std::string to_string(const Problem& problem);
KILN_API std::string to_string(const Config& config);
KILN_API std::string_view to_string(Type type);

// A problem of a file, or an error or a note about one of its lines.
struct Row {
  int line = 0;              // where the row starts; one line may hold several commands
  std::string problem = {};  // the problem string
  std::string note = {};     // what was ignored
  std::string error = {};    // why there is no problem string
  std::string config = {};   // the kernel of a row of aiter's tuned tables as a config string, if its name has a tile
};

// Reads problem lines, aiter's CSVs, TunableOp files, and commands of MIOpenDriver, hipblaslt-bench and rocblas-bench.
// An invalid row has an error; an invalid file throws.
KILN_API std::vector<Row> read_rows(const std::filesystem::path& file);

// The same, without holding all rows in memory.
KILN_API void for_each_row(const std::filesystem::path& file, const std::function<void(const Row&)>& on_row);

}  // namespace kiln
