#include "runtime/importers/pasted_text.hpp"

#include <array>

#include "runtime/util/strings.hpp"

namespace kiln {
namespace {

struct Substitution {
  std::string_view from;
  std::string_view to;
};

// Double quotation marks become apostrophes, because they do not quote a CSV cell.
constexpr auto kSubstitutions = std::to_array<Substitution>({
    {"\u00a0", " "},  // no-break space
    {"\u2009", " "},  // thin space
    {"\u202f", " "},  // narrow no-break space
    {"\u3000", " "},  // ideographic space
    {"\u200b", ""},   // zero-width space
    {"\ufeff", ""},   // the byte order mark of a concatenated file
    {"\u2010", "-"},  // hyphen
    {"\u2011", "-"},  // no-break hyphen
    {"\u2013", "-"},  // en dash
    {"\u2014", "-"},  // em dash
    {"\u2212", "-"},  // minus sign
    {"\u2022", "*"},  // bullet
    {"\u2018", "'"},
    {"\u2019", "'"},
    {"\u201c", "'"},
    {"\u201d", "'"},
});

}  // namespace

std::string normalize_pasted_text(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto is_prefix = [&](const Substitution& substitution) { return text.starts_with(substitution.from); };
    const bool is_ascii = static_cast<unsigned char>(text.front()) < 0x80;
    const auto* substitution = is_ascii ? kSubstitutions.end() : std::ranges::find_if(kSubstitutions, is_prefix);
    if (substitution != kSubstitutions.end()) {
      result += substitution->to;
      text.remove_prefix(substitution->from.size());
    } else if (text.starts_with("\x1b[")) {
      text.remove_prefix(std::min(text.find_first_not_of("0123456789;?", 2), text.size() - 1) + 1);
    } else {
      result += text.front();
      text.remove_prefix(1);
    }
  }
  return result;
}

bool is_markup_line(std::string_view line) {
  if (line.starts_with("```") || line.starts_with("~~~")) return split_tokens(line, "`~ \t").size() <= 1;
  return line.find_first_not_of(",;|\t \"-=:+>") == std::string_view::npos;
}

std::string_view strip_line_markers(std::string_view line) {
  while (true) {
    line = trim_whitespace(line);
    const std::string_view token = line.substr(0, line.find_first_of(kWhitespace));
    const bool is_list_number = token.size() > 1 && token.find_first_not_of("0123456789") == token.size() - 1 &&
                                (token.ends_with('.') || token.ends_with(')'));
    if (line.starts_with('>')) {
      line.remove_prefix(1);
    } else if (token == "-" || token == "*" || token == "+" || token == "$" || is_list_number) {
      line.remove_prefix(token.size());
    } else {
      return line;
    }
  }
}

}  // namespace kiln
