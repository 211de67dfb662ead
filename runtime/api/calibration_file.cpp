#include "runtime/api/calibration_file.hpp"

#include <cmath>

#include "cache/files.hpp"
#include "cache/store.hpp"
#include "kiln/calibration.hpp"
#include "runtime/api/data_files.hpp"
#include "runtime/problem/enum_names.hpp"
#include "runtime/util/log.hpp"
#include "runtime/util/strings.hpp"
#include "runtime/util/text_file.hpp"

namespace kiln {
namespace {

constexpr std::string_view kCalibrationFormat = "kiln-calibration";

std::string get_calibration_file_name(const Target& target) { return fmt::format("calibration-{}.txt", target.name()); }

void set_coefficient(CostModel& model, std::string_view name, std::optional<double> value) {
  const auto parts = split(name, ".");
  if (parts.size() != 2) throw_error("{:?} is not of the form FAMILY.COEFFICIENT", name);
  CoefficientSet& set = model.get_coefficients(parse_enumerator<Loop>(parts[0]));
  const auto found = std::ranges::find(set.get_names(), parts[1]);
  if (found == set.get_names().end()) throw_error("{} has no coefficient {:?}", parts[0], parts[1]);
  if (!value || !(*value >= 1e-12 && *value <= 1e12)) throw_error("{} must be a number from 1e-12 to 1e12", name);
  set.set_value(found - set.get_names().begin(), *value);
}

CostModel parse_calibration(std::string_view text, CostModel model) {
  bool has_header = false;
  for (const std::string_view line : split_lines(text)) {
    const auto tokens = split_tokens(line.substr(0, line.find('#')));
    if (tokens.empty()) continue;
    if (tokens.size() != 2) throw_error("{:?} is not of the form NAME VALUE", line.substr(0, 80));
    if (tokens[0] == kCalibrationFormat) {
      if (tokens[1] != "1") throw_error("it has version {}; this Kiln reads version 1", tokens[1]);
      has_header = true;
    } else {
      set_coefficient(model, tokens[0], parse_number<double>(tokens[1]));
    }
  }
  if (!has_header) throw_error("it lacks the line \"{} 1\"", kCalibrationFormat);
  return model;
}

}  // namespace

std::filesystem::path load_calibration(const Options& options, CostModel& model) {
  for (const std::filesystem::path& file : list_data_files(options, get_calibration_file_name(model.target))) {
    try {
      model = parse_calibration(to_lower_case(read_text_file(file)), model);
      return file;
    } catch (const ArgumentError& error) {
      log_warning(options, fmt::format("the calibration {} is skipped: {}", file.string(), error.what()));
    }
  }
  return {};
}

std::filesystem::path store_calibration(const Target& target, std::span<const Coefficient> coefficients,
                                        const Options& options) try {
  std::string text = fmt::format("{} 1\n", kCalibrationFormat);
  CostModel model(target);
  for (const Coefficient& coefficient : coefficients) {
    set_coefficient(model, coefficient.name, coefficient.value);  // checks both
    text +=
        fmt::format("{} {:.4g}  # built in: {:.4g}\n", coefficient.name, coefficient.value, coefficient.default_value);
  }
  const std::filesystem::path directory = cache::make_private_directory(apply_environment(options).cache_dir);
  if (directory.empty())
    throw_error<Error>("there is no directory for the calibration: set KILN_CACHE_DIR to a writable path");
  std::filesystem::path file = directory / get_calibration_file_name(target);
  if (const auto previous = cache::read_file(file))
    cache::write_file_atomically(file.string() + ".previous", *previous);
  cache::write_file_atomically(file, text);
  make_data_file_readable(file);
  return file;
} catch (const std::system_error& error) {
  throw_error<Error>("cannot write the calibration: {}", error.what());
}

}  // namespace kiln
