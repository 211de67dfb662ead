// The command line's output: records on standard output, and messages and progress on standard error.
#pragma once

#include <chrono>
#include <memory>
#include <nlohmann/json.hpp>
#include <string>

namespace indicators {
class ProgressBar;
}

namespace kiln::cli {

using Record = nlohmann::ordered_json;

enum class Format { text, json, csv };

class Report {
 public:
  explicit Report(Format format);
  ~Report();

  void print_record(const Record& record);
  void print_note(const std::string& message);
  void print_error(const std::string& message);
  [[nodiscard]] bool has_failed() const { return has_failed_; }

  // Shows a progress bar on a terminal, and otherwise prints a line every 5 seconds.
  void show_progress(std::size_t done_count, std::size_t total_count, const std::string& detail = {});

 private:
  void clear_progress_bar();
  void print_csv(const Record& record);

  Format format_;
  bool has_failed_ = false;
  std::vector<std::string> csv_columns_;
  std::unique_ptr<indicators::ProgressBar> progress_bar_;
  std::chrono::steady_clock::time_point last_progress_ = std::chrono::steady_clock::now();
};

}  // namespace kiln::cli
