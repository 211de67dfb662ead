// A shell lexer cannot do this: logs leave the flags -#, -$ and -& unquoted, and prose has unbalanced quotes.
#include "runtime/importers/shell_command.hpp"

#include <array>
#include <utility>

#include "runtime/util/strings.hpp"
#include "runtime/util/throw_error.hpp"

namespace kiln {
namespace {

constexpr std::string_view kTokenSeparators = " \t\n\\\"'`,()[]<>;|&";
// These may enclose a command, or only one of its arguments. What follows them decides which.
constexpr std::string_view kClosingDelimiters = "\t\\\"'`,()[]*.<>";
constexpr std::string_view kShellOperators = ";|&";
constexpr std::string_view kPunctuationFlags = "!@#$%^&~_";

// In the order of CommandProgram.
constexpr auto kProgramNames = std::to_array<std::string_view>({"MIOpenDriver", "hipblaslt-bench", "rocblas-bench"});

struct CommandToken {
  std::string_view separators;  // the separators before the token
  std::string_view text;
};

bool contains_any(std::string_view text, std::string_view characters) {
  return text.find_first_of(characters) != std::string_view::npos;
}

bool is_digit_string(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

bool is_ascii_letter(char c) { return std::isalpha(static_cast<unsigned char>(c)) != 0; }

// The length of a flag such as -&, -\& or -'#' at the start of `text`, or 0.
std::size_t get_punctuation_flag_length(std::string_view text) {
  const auto index = text.starts_with('-') ? text.find_first_not_of("\\'\"", 1) : std::string_view::npos;
  if (index > 2 || !kPunctuationFlags.contains(text[index])) return 0;
  return index + 1 == text.size() || kTokenSeparators.contains(text[index + 1]) ? index + 1 : 0;
}

// Removes the next token from `text`. The token is empty at the end of `text`.
CommandToken pop_token(std::string_view& text) {
  std::size_t begin = 0;
  while (begin < text.size() && (kTokenSeparators.contains(text[begin]) || text[begin] == '*' || text[begin] == '.') &&
         !text.substr(begin).starts_with(".."))
    ++begin;
  const std::string_view separators = text.substr(0, begin);
  text.remove_prefix(begin);
  std::string_view token = text.substr(0, text.find_first_of(kTokenSeparators));
  if (const std::size_t length = get_punctuation_flag_length(text); length != 0) token = text.substr(0, length);
  // Markdown emphasis, or the period of a sentence, belongs to the next token's separators. An ellipsis does not.
  while (token.size() > 1 && !token.ends_with("..") && (token.ends_with('*') || token.ends_with('.')))
    token.remove_suffix(1);
  text.remove_prefix(token.size());
  return {separators, token};
}

CommandToken peek_token(std::string_view text) { return pop_token(text); }

// "-n", "-\&", "--in_h" or "--in_h=8". Typographic substitution turns "--in_h" into "-in_h".
bool is_flag_token(std::string_view token) {
  if (token.size() < 2 || token[0] != '-') return false;
  return get_punctuation_flag_length(token) != 0 || (token.size() == 2 && is_ascii_letter(token[1])) ||
         (token.size() > 2 && token[1] == '-' && is_ascii_letter(token[2])) ||
         (is_ascii_letter(token[1]) && token.contains('_'));
}

std::string_view strip_flag_dashes(std::string_view flag) { return flag.substr(flag.find_first_not_of("-\\'\"")); }

// The token may have a directory or a log's prefix.
std::optional<CommandProgram> find_program(std::string_view token) {
  std::string name = to_lower_case(token);
  if (name.ends_with(".exe")) name.resize(name.size() - 4);
  for (std::size_t index = 0; index < kProgramNames.size(); ++index) {
    if (name.ends_with(to_lower_case(kProgramNames[index]))) return static_cast<CommandProgram>(index);
  }
  return std::nullopt;
}

bool is_conv_base_argument(std::string_view token) {
  const std::string name = to_lower_case(token);
  return name == "conv" || (name.starts_with("conv") && (name.ends_with("16") || name.ends_with('8')));
}

bool is_prose_token(CommandToken token) {
  return token.text.size() > 1 && std::ranges::all_of(token.text, is_ascii_letter);
}

// Scripts keep the program in a variable, and lists of problems omit it, so it is optional before a conv argument.
bool is_miopen_command_start(std::string_view previous, CommandToken token, CommandToken next) {
  if (find_program(previous) != CommandProgram::miopen_driver || contains_any(token.separators, ";|&`"))
    return is_conv_base_argument(token.text) && is_flag_token(next.text) && !is_flag_token(previous);
  if (is_flag_token(token.text) || is_flag_token(next.text)) return true;
  return is_conv_base_argument(token.text) && !next.separators.contains('`') && !is_prose_token(next);
}

// The program of the command that starts at `token`, if one does.
std::optional<CommandProgram> find_command_start(std::string_view previous, CommandToken token, CommandToken next) {
  if (is_miopen_command_start(previous, token, next)) return CommandProgram::miopen_driver;
  if (contains_any(next.separators, kShellOperators) || !(is_flag_token(next.text) || next.text.starts_with('$')))
    return std::nullopt;
  const auto program = find_program(token.text);
  return program == CommandProgram::miopen_driver ? std::nullopt : program;
}

std::string_view pop_value(std::string_view& text, std::string_view flag, FlagValue kind) {
  const std::string_view original = text;
  const CommandToken token = pop_token(text);
  if (contains_any(token.separators, kShellOperators) || token.text.empty()) throw_error("{} has no value", flag);
  // A quoted file name may contain separators, or be empty. The quote that closes a quoted flag directly follows it.
  if (const auto open = token.separators.find_first_of("\"'", token.separators.find_first_of(" ,"));
      open != std::string_view::npos) {
    if (const auto close = original.find(original[open], open + 1); close != std::string_view::npos) {
      text = original.substr(close);
      const std::string_view value = original.substr(open + 1, close - open - 1);
      return value.substr(0, value.size() - value.ends_with('\\'));
    }
  }
  if (is_flag_token(token.text)) throw_error("{} has no value", flag);
  // The period of ".1" is not a separator.
  if (token.separators.ends_with('.')) return {token.text.data() - 1, token.text.size() + 1};
  // "1,024" and a real "0,5" are kept whole, so that they are rejected and not read as 1 and 0.
  if (text.starts_with(',') && is_digit_string(token.text)) {
    const CommandToken next = peek_token(text);
    if (next.separators == "," && (next.text.size() == 3 || kind == FlagValue::real) && is_digit_string(next.text)) {
      text.remove_prefix(next.text.size() + 1);
      return {token.text.data(), token.text.size() + next.text.size() + 1};
    }
  }
  return token.text;
}

// The command's next token, after comments and redirections. It is empty at the command's end.
CommandToken pop_argument_token(std::string_view& text) {
  while (true) {
    const CommandToken token = pop_token(text);
    const bool is_redirection =
        token.separators.contains('>') && !contains_any(token.separators, ";|") && !token.separators.contains("&&");
    if (token.text.empty() || (!is_redirection && contains_any(token.separators, kShellOperators))) return {};
    if (token.text.starts_with('#') || token.text.starts_with("//")) {
      text.remove_prefix(std::min(text.find('\n'), text.size()));
    } else if (is_flag_token(token.text) ||
               !(is_redirection || (is_digit_string(token.text) && text.starts_with('>')))) {
      return token;
    }
  }
}

bool has_next_value(std::string_view text, FlagValue kind) {
  if (kind != FlagValue::optional) return kind != FlagValue::none;
  const CommandToken next = pop_argument_token(text);
  return !next.text.empty() && !is_flag_token(next.text) && !(next.separators.contains('`') && is_prose_token(next));
}

// Text after a closing delimiter is prose or another column, unless it has a flag or expands to arguments.
void check_command_end(CommandProgram program, CommandToken token, std::string_view remaining) {
  if (token.text.starts_with('$'))
    throw_error("{:?} is a shell variable, which is not expanded; replace it with its value", token.text);
  if (!contains_any(token.separators, kClosingDelimiters) && !find_program(token.text))
    throw_error("{:?} is not a flag of {}; expected -LETTER VALUE or --NAME VALUE", token.text,
                get_program_name(program));
  for (CommandToken later_token = token; !later_token.text.empty(); later_token = pop_argument_token(remaining)) {
    if (is_flag_token(later_token.text))
      throw_error("{:?} separates the flag {} from the command; remove one of them", token.text, later_token.text);
  }
}

}  // namespace

std::string_view get_program_name(CommandProgram program) { return kProgramNames[std::to_underlying(program)]; }

std::vector<CommandText> find_commands(std::string_view text) {
  std::vector<CommandText> commands;
  if (!text.contains('-') && !to_lower_case(text).contains("miopendriver")) return commands;
  std::string_view remaining = text;
  std::string_view previous;
  for (CommandToken token = pop_token(remaining); !token.text.empty(); token = pop_token(remaining)) {
    // Before a command, "#" is as likely to be a root prompt as a comment.
    if (token.text.starts_with('#') && !commands.empty()) {
      remaining.remove_prefix(std::min(remaining.find('\n'), remaining.size()));
    } else if (const auto program = find_command_start(previous, token, peek_token(remaining))) {
      const std::string_view command = text.substr(token.text.data() - text.data());
      if (!commands.empty()) commands.back().text.remove_suffix(command.size());
      commands.push_back({*program, command});
    }
    previous = token.text;
  }
  return commands;
}

bool starts_with_flag(std::string_view line) { return is_flag_token(peek_token(line).text); }

bool is_wrapped_command(std::string_view text, std::string_view next_line, FlagValueLookup get_flag_value) {
  const std::string lowered = to_lower_case(next_line);
  if (std::ranges::any_of(kProgramNames, [&](std::string_view name) { return lowered.contains(to_lower_case(name)); }))
    return false;
  const std::string_view first_token = pop_token(next_line).text;
  const std::string_view second_token = pop_token(next_line).text;
  if (is_flag_token(first_token)) return true;
  if (is_digit_string(first_token) && (second_token.empty() || is_flag_token(second_token))) return true;
  std::string_view last_token;
  for (CommandToken token = pop_argument_token(text); !token.text.empty(); token = pop_argument_token(text))
    last_token = token.text;
  if (!text.empty() || !is_flag_token(last_token) || last_token.contains('=')) return false;
  const FlagValue kind = get_flag_value(strip_flag_dashes(last_token));
  return kind == FlagValue::optional ? is_flag_token(second_token) : kind != FlagValue::none;
}

Command split_command(const CommandText& source, FlagValueLookup get_flag_value) {
  std::string_view text = source.text;
  Command command = {pop_token(text).text, {}};
  for (CommandToken token = pop_argument_token(text); !token.text.empty(); token = pop_argument_token(text)) {
    if (!is_flag_token(token.text)) {
      check_command_end(source.program, token, text);
      break;
    }
    const std::string_view spelling = token.text.substr(0, token.text.find('='));
    CommandArgument argument = {.flag = strip_flag_dashes(spelling), .value = "", .spelling = spelling};
    if (spelling != token.text) {
      argument.value = token.text.substr(spelling.size() + 1);
    } else if (const FlagValue kind = get_flag_value(argument.flag); has_next_value(text, kind)) {
      argument.value = pop_value(text, spelling, kind);
    }
    command.arguments.push_back(argument);
  }
  return command;
}

std::int64_t parse_integer_argument(const CommandArgument& argument) {
  const auto value = parse_number<std::int64_t>(argument.value);
  if (!value) {
    throw_error("{} is {:?}; expected an integer{}", argument.spelling, argument.value,
                argument.value.starts_with('$') ? ", as shell variables are not expanded" : "");
  }
  return *value;
}

}  // namespace kiln
