#include "kernel/spelling.hpp"

#include "driver/kernel.hpp"
#include "kernel/edits.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <cctype>

namespace ferry {
namespace {

bool listed(std::string_view words, std::string_view word) {
  return words.find(concat(" ", word, " ")) != words.npos;
}

bool reserved_somewhere(std::string_view word) {
  constexpr std::string_view keywords =
      " half local global constant private generic kernel read_only write_only read_write uniform pipe uchar "
      "ushort uint ulong dim3 new delete class this template typename namespace using operator public "
      "protected virtual friend explicit export mutable try catch throw ";
  constexpr std::string_view scalars = " char uchar short ushort int uint long ulong half float double ";
  const size_t lanes = std::min(word.find_first_of("12348"), word.size());
  return listed(keywords, word) ||
         (listed(" 1 2 3 4 8 16 ", word.substr(lanes)) && listed(scalars, word.substr(0, lanes)));
}

/// For the FERRY_SHARED at `at`. A parameter is a pointer even if it is written as an array.
bool qualifies_pointer(Tokens tokens, size_t at) {
  const size_t start = at != 0 && (tokens[at - 1] == "const" || tokens[at - 1] == "volatile") ? at - 1 : at;
  const auto next = std::find_if(tokens.begin() + static_cast<ptrdiff_t>(at), tokens.end(),
                                 [](const Token &token) { return !token.is_identifier(); });
  return (next != tokens.end() && *next == "*") ||
         (start != 0 && (tokens[start - 1] == "(" || tokens[start - 1] == ","));
}

} // namespace

std::string respelled(std::string_view source) {
  const std::vector<Token> tokens = tokenize(source);
  Edits edits;
  for (size_t at = 1; at < tokens.size(); ++at) {
    const Token &token = tokens[at];
    const bool pasted = tokens[at - 1] == "#" && listed(" ll ull llu ", folded(token.text));
    if (token == "long" && tokens[at - 1] == "long") {
      edits.replace(token, "");
    } else if (token == "FERRY_SHARED" && qualifies_pointer(tokens, at)) {
      edits.replace(token, "FERRY_IN_SHARED");
    } else if (pasted || std::isdigit(static_cast<unsigned char>(token.text[0])) != 0) {
      if (const size_t suffix = folded(token.text).find("ll"); suffix != token.text.npos)
        edits.replace(token, std::string(token.text).erase(suffix, 1));
    }
  }
  return edits.applied_to(source);
}

std::string renaming(const Outline &outline, std::string_view entry) {
  const std::vector<Token> words = tokenize(entry);
  if (words.size() != 1 || words[0] != entry || !words[0].is_identifier() || outline.defines_macro(entry))
    driver::fail_no_entry(entry);
  Outline::Names names{entry};
  for (const Routine &routine : outline.routines())
    if (routine.name && routine.name->is_identifier() && routine.name->directive == 0)
      names.insert(routine.name->text);
  for (const Token &token : outline.tokens())
    if (token.is_identifier() && reserved_somewhere(token.text))
      names.insert(token.text);
  std::string lines;
  for (const std::string_view name : names)
    if (!outline.defines_macro(name))
      lines += concat("#undef ", name, "\n#define ", name, " ", name, own_suffix, "\n");
  return lines;
}

std::string in_users_names(std::string message) {
  const auto in_word = [&](size_t at) {
    return std::isalnum(static_cast<unsigned char>(message[at])) != 0 || message[at] == '_';
  };
  for (size_t at = 1; (at = message.find(own_suffix, at)) != message.npos;) {
    if (in_word(at - 1) && !in_word(at + own_suffix.size()))
      message.erase(at, own_suffix.size());
    else
      ++at;
  }
  return message;
}

} // namespace ferry
