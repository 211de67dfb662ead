#include "runtime/importers/problem_file.hpp"

#include <array>

#include "runtime/importers/aiter_table.hpp"
#include "runtime/importers/blas_bench_line.hpp"
#include "runtime/importers/csv.hpp"
#include "runtime/importers/foreign_table.hpp"
#include "runtime/importers/miopen_line.hpp"
#include "runtime/importers/pasted_text.hpp"
#include "runtime/importers/shell_command.hpp"
#include "runtime/importers/tunableop_row.hpp"
#include "runtime/ops/operators.hpp"
#include "runtime/util/strings.hpp"

namespace kiln {
namespace {

using RowCallback = std::function<void(const Row&)>;

constexpr std::string_view kRowFormats =
    "problem line (gemm m=... or conv n=...), MIOpenDriver, hipblaslt-bench or rocblas-bench command, TunableOp row, "
    "or row under an M,N,K header";

// A spreadsheet's error value in a row's first cell also starts with "#".
bool is_comment_line(std::string_view line) {
  constexpr std::array kErrors = {"#N/A", "#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!"};
  return line.starts_with('#') &&
         std::ranges::none_of(kErrors, [&](const char* error) { return line.starts_with(error); });
}

// Removes each line's comment, Markdown markers and quotes, and joins the lines.
std::string extract_problem_string(std::string_view text) {
  std::string problem;
  for (const std::string_view line : split_lines(text))
    problem += fmt::format("{} ", strip_line_markers(line.substr(0, line.find('#'))));
  std::erase_if(problem, [](char c) { return c == '`' || c == '"' || c == '\''; });
  return std::string(trim_whitespace(problem));
}

// Logs mention operations too, so the line must also start as a problem string does, or give k.
bool is_problem_string(std::string_view text) {
  if (!text.contains('=')) return false;
  const std::string lowered = to_lower_case(text);
  const auto tokens = split_tokens(lowered);
  const auto is_operation = [](std::string_view token) { return find_operator(token).has_value(); };
  const bool is_version = tokens[0].starts_with('v') && parse_number<int>(tokens[0].substr(1));
  const bool has_first_token = is_operation(tokens[0]) || is_version || tokens[0].contains('=');
  return std::ranges::any_of(tokens, is_operation) && (has_first_token || lowered.contains(" k="));
}

// Removes the character that continues a command in a POSIX shell, PowerShell or cmd, if there is one.
bool strip_continuation(std::string& text) {
  const std::string_view content = std::string_view(text).substr(0, text.find_last_not_of(kWhitespace) + 1);
  if (!content.ends_with('\\') && !content.ends_with(" `") && !content.ends_with(" ^")) return false;
  text.resize(content.size() - 1);
  return true;
}

struct CommandReader {
  FlagValueLookup get_flag_value;
  Row (*parse_command)(const CommandText&);
};

CommandReader select_command_reader(const CommandText& command) {
  if (command.program == CommandProgram::miopen_driver) return {get_miopen_flag_value, parse_miopen_command};
  return {get_blas_bench_flag_value, parse_blas_bench_command};
}

class RowReader {
 public:
  explicit RowReader(std::string_view text) : remaining_(text) {
    int line_number = 0;
    for (const std::string_view raw_line : split_lines(text)) {
      ++line_number;
      if (raw_line.empty() || raw_line.size() > kMaxLineBytes) continue;
      const std::string line = normalize_pasted_text(raw_line);
      if (is_comment_line(trim_whitespace(line))) continue;
      if (first_header_line_ == 0 && find_gemm_header_separator(line)) first_header_line_ = line_number;
      is_log_ = is_log_ || !find_commands(line).empty() || is_tunableop_row(line);
      if (is_log_ && first_header_line_ != 0) break;
    }
  }

  void read_all(const RowCallback& on_row) {
    while (!remaining_.empty()) {
      const int first_line = ++line_number_;
      const std::string_view line = pop_line(remaining_);
      if (line.empty()) continue;
      try {
        read_line(line);
      } catch (const ArgumentError& error) {
        rows_.push_back({.error = error.what()});
      }
      // Outside the try block, because the callback's exceptions are the caller's.
      for (Row& row : rows_) {
        row.line = first_line;
        has_started_ = has_started_ || !row.problem.empty();
        on_row(row);
      }
      rows_.clear();
    }
    if (skipped_line_count_ != 0) {
      on_row({.line = first_skipped_line_,
              .note = fmt::format("skipped {} line(s) with no command or problem, starting with this one",
                                  skipped_line_count_)});
    }
  }

 private:
  struct Lookahead {
    std::string line;
    std::string_view remaining;
    int line_number = 0;
  };

  // The next line that is not blank. Its text is empty at the end of the file, or if it is too long.
  [[nodiscard]] Lookahead peek_line() const {
    Lookahead next = {"", remaining_, line_number_};
    std::string_view line;
    for (; trim_whitespace(line).empty() && !next.remaining.empty(); ++next.line_number)
      line = pop_line(next.remaining);
    if (line.size() <= kMaxLineBytes) next.line = normalize_pasted_text(trim_whitespace(line));
    return next;
  }

  // Appends the lines that continue a command or a problem string.
  void join_continuation_lines(std::string& text) {
    while (true) {
      const bool is_continued = strip_continuation(text);
      const auto commands = find_commands(text);
      if (!is_continued && commands.empty()) return;
      const Lookahead next = peek_line();
      const std::string_view content = std::string_view(next.line).substr(
          std::min(next.line.find_first_not_of("> "), next.line.size()));  // a block quote, or the shell's prompt
      const bool is_wrapped =
          !commands.empty() &&
          is_wrapped_command(commands.back().text, content, select_command_reader(commands.back()).get_flag_value);
      const bool is_new_row = !find_commands(content).empty() || is_markup_line(content) || is_tunableop_row(content) ||
                              is_problem_string(extract_problem_string(content));
      if (next.line.empty() || !(is_wrapped || (is_continued && !is_new_row))) return;
      text += fmt::format("\n{}", content);
      remaining_ = next.remaining;
      line_number_ = next.line_number;
      if (text.size() > kMaxLineBytes) throw_error("the continued line exceeds the limit of {} bytes", kMaxLineBytes);
    }
  }

  void join_quoted_lines(std::string& record) {
    std::string_view remaining = remaining_;
    int line_number = line_number_;
    for (; has_open_csv_quote(record, table_separator_); ++line_number) {
      const auto closing_quote = remaining.substr(0, kMaxLineBytes - std::min(record.size(), kMaxLineBytes)).find('"');
      if (closing_quote == std::string_view::npos) throw_error("a quoted cell has no closing quote");
      record += fmt::format("\n{}", pop_line(remaining));
    }
    remaining_ = remaining;
    line_number_ = line_number;
  }

  void read_line(std::string_view raw_line) {
    if (raw_line.size() > kMaxLineBytes)
      throw_error("the line has {} bytes; the limit is {}", raw_line.size(), kMaxLineBytes);
    std::string line = normalize_pasted_text(raw_line);
    if (is_markup_line(trim_whitespace(line)) || is_comment_line(trim_whitespace(line))) return;
    if (read_tunableop_line(line)) return;
    if (const auto separator = find_gemm_header_separator(line)) {
      start_table(*separator);
      table_.emplace(line, *separator);
      return;
    }
    const bool is_table_record = table_separator_ != '\0' && line.contains(table_separator_) &&
                                 !is_problem_string(extract_problem_string(line)) && find_commands(line).empty();
    if (!is_table_record) {
      join_continuation_lines(line);
      if (trim_whitespace(line).empty() || read_problem_or_commands(line)) return;
      check_not_blas_log(line);
    }
    if (table_separator_ != '\0' || !is_log_) check_not_foreign_header(line);
    if (table_ && (is_table_record || !is_log_)) {
      join_quoted_lines(line);
      rows_.push_back(table_->parse_row(line));
    } else if (!is_table_record) {
      read_other_line(trim_whitespace(line));
    }
  }

  bool read_tunableop_line(std::string_view line) {
    if (!is_tunableop_row(line)) return is_tunableop_validator(line);
    if (!find_commands(line).empty() || is_problem_string(extract_problem_string(line))) return false;
    rows_.push_back(parse_tunableop_row(line));
    return true;
  }

  bool read_problem_or_commands(std::string_view text) {
    if (std::string problem = extract_problem_string(text);
        is_problem_string(problem) && find_commands(problem).empty()) {
      rows_.push_back({.problem = std::move(problem)});
      return true;
    }
    for (const CommandText& command : find_commands(text)) {
      try {
        rows_.push_back(select_command_reader(command).parse_command(command));
      } catch (const ArgumentError& error) {
        rows_.push_back({.error = error.what()});
      }
    }
    return !rows_.empty();
  }

  // Until table_ is set, the table is rejected: its header has the error, and its rows are skipped.
  void start_table(char separator) {
    table_.reset();
    table_separator_ = separator;
  }

  void check_not_foreign_header(std::string_view line) {
    if (line.find_first_of(kCsvSeparators) == std::string_view::npos) return;
    const auto header = find_foreign_header(line, peek_line().line);
    if (!header) return;
    // A row of units or of invalid cells has the same column count as its table.
    if (header->description.empty() && table_ && header->column_count == table_->get_column_count()) return;
    start_table(header->separator);
    throw_error("{}; expected a GEMM table with the columns M, N and K",
                header->description.empty() ? "the header lacks one of M, N and K"
                                            : fmt::format("this is the header of {}", header->description));
  }

  void read_other_line(std::string_view line) {
    // Such a line is a problem with a misspelled operation, and must not be skipped.
    const bool has_dimensions = line.contains(" n=") && line.contains(" k=");
    if (starts_with_flag(line))
      throw_error(
          "the line starts with a flag, but does not follow a MIOpenDriver, hipblaslt-bench or rocblas-bench command");
    check_no_bench_sizes(line);
    if (is_log_ && !has_dimensions) {  // the rest of a log, a script or an issue
      if (skipped_line_count_++ == 0) first_skipped_line_ = line_number_;
    } else if (!has_started_ && !has_dimensions && is_title(line)) {
      rows_.push_back({.note = fmt::format("{:?} is taken as a title", line)});
    } else {
      rows_.push_back({.error = fmt::format("this is not a {}", kRowFormats)});
    }
  }

  [[nodiscard]] bool is_title(std::string_view line) const {
    if (line_number_ < first_header_line_)
      return line.find_first_not_of("0123456789,;|\t \"") != std::string_view::npos;
    return !line.contains('=') && !line.contains(" -") && (line.front() < '0' || line.front() > '9');
  }

  std::string_view remaining_;
  int line_number_ = 0;
  int first_header_line_ = 0;
  bool is_log_ = false;  // has commands or TunableOp rows, which may be among other text
  bool has_started_ = false;
  char table_separator_ = '\0';
  std::optional<AiterTable> table_;
  int first_skipped_line_ = 0;
  int skipped_line_count_ = 0;
  std::vector<Row> rows_;  // of the current line
};

}  // namespace

std::vector<Row> parse_rows(std::string_view text) {
  std::vector<Row> rows;
  RowReader(text).read_all([&](const Row& row) { rows.push_back(row); });
  return rows;
}

void for_each_row(const std::filesystem::path& file, const RowCallback& on_row) {
  const std::string text = read_text_file(file);
  bool has_content = false;
  RowReader(text).read_all([&](const Row& row) {
    has_content = has_content || !row.problem.empty() || !row.error.empty();
    on_row(row);
  });
  if (!has_content) throw_error("{} contains no {}", file.string(), kRowFormats);
}

std::vector<Row> read_rows(const std::filesystem::path& file) {
  std::vector<Row> rows;
  for_each_row(file, [&](const Row& row) { rows.push_back(row); });
  return rows;
}

}  // namespace kiln
