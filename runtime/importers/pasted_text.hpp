// Removes the markup that terminals, web pages and Markdown add to copied text.
#pragma once

#include <string>
#include <string_view>

namespace kiln {

// Removes ANSI escape sequences and zero-width characters, and maps typographic spaces, dashes and quotes to ASCII.
std::string normalize_pasted_text(std::string_view text);

// True for a code fence, a horizontal rule, the rule of a Markdown table, or a row of empty cells.
bool is_markup_line(std::string_view line);

// Removes leading block quote markers, list markers and a "$" prompt.
std::string_view strip_line_markers(std::string_view line);

}  // namespace kiln
