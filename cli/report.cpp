#include "cli/report.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <indicators/progress_bar.hpp>
#include <iostream>

namespace kiln::cli {
namespace {

std::string format_value(const Record& value) {
  if (value.is_string()) return value.get<std::string>();
  return value.is_number_float() ? fmt::format("{:.6g}", value.get<double>()) : value.dump();
}

// A spreadsheet evaluates a cell that starts like a formula, so such text is prefixed with an apostrophe.
std::string format_csv_cell(const Record& value) {
  if (!value.is_string()) return value.is_null() ? "" : format_value(value);
  std::string text = value.get<std::string>();
  if (text.find_first_of("=+-@\t\r") == 0) text.insert(0, "'");
  std::ostringstream cell;
  cell << std::quoted(text, '"', '"');
  return cell.str();
}

void print_text(const Record& record) {
  if (record.contains("source")) {  // printed alone, so that it can be piped to a compiler
    fmt::print("{}", format_value(record["source"]));
    return;
  }
  std::string short_fields;
  std::string long_fields;
  for (const auto& [name, value] : record.items()) {
    if (name == "line" || &value == &record.front()) continue;
    const std::string text = format_value(value);
    const bool is_long = text.find_first_of(" /") != std::string::npos;
    (is_long ? long_fields : short_fields) +=
        is_long ? fmt::format("  {}: {}\n", name, text) : fmt::format("  {}={}", name, text);
  }
  fmt::print("{}\n{}{}{}", format_value(record.front()), short_fields, short_fields.empty() ? "" : "\n", long_fields);
}

}  // namespace

Report::Report(Format format) : format_(format) {}
Report::~Report() { clear_progress_bar(); }

void Report::clear_progress_bar() {
  if (progress_bar_) std::cerr << "\r\033[K" << std::flush;
}

void Report::print_csv(const Record& record) {
  if (csv_columns_.empty()) {
    for (const auto& [name, value] : record.items()) csv_columns_.push_back(name);
    fmt::print("{}\n", fmt::join(csv_columns_, ","));
  }
  std::vector<std::string> cells;
  cells.reserve(csv_columns_.size());
  for (const std::string& name : csv_columns_) cells.push_back(format_csv_cell(record.value(name, Record())));
  fmt::print("{}\n", fmt::join(cells, ","));
}

void Report::print_record(const Record& record) {
  clear_progress_bar();
  if (format_ == Format::json) fmt::print("{}\n", record.dump(-1, ' ', false, Record::error_handler_t::replace));
  if (format_ == Format::csv) print_csv(record);
  if (format_ == Format::text) print_text(record);
  std::fflush(stdout);  // main reports a failure
}

void Report::print_note(const std::string& message) {
  clear_progress_bar();
  fmt::print(stderr, "kiln: {}\n", message);
}

void Report::print_error(const std::string& message) {
  has_failed_ = true;
  print_note(message);
}

void Report::show_progress(std::size_t done_count, std::size_t total_count, const std::string& detail) {
  using namespace std::chrono_literals;
  namespace option = indicators::option;
  const bool is_terminal = isatty(STDERR_FILENO) != 0;
  const auto now = std::chrono::steady_clock::now();
  if (now - last_progress_ < (is_terminal ? 100ms : 5000ms)) return;
  last_progress_ = now;
  const std::string text =
      fmt::format("{} of {} done{}{}", done_count, total_count, detail.empty() ? "" : "; ", detail);
  if (!is_terminal) {
    print_note(text);
    return;
  }
  if (!progress_bar_)
    progress_bar_ = std::make_unique<indicators::ProgressBar>(
        option::BarWidth(30), option::MaxProgress(total_count + 1), option::Stream(std::cerr));
  progress_bar_->set_option(option::PostfixText(text));
  progress_bar_->set_progress(done_count);
}

}  // namespace kiln::cli
