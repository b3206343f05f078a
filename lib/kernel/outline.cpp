#include "kernel/outline.hpp"

#include "support/text.hpp"

#include <algorithm>
#include <utility>

namespace ferry {
namespace {

bool is_digit(char c) noexcept { return c >= '0' && c <= '9'; }

bool in_word(char c) noexcept {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$' ||
         static_cast<unsigned char>(c) >= 0x80;
}

/// Of a line comment or a literal, which ends before `last` or the end of its line.
size_t length_until(std::string_view text, char last) noexcept {
  size_t at = 1;
  while (at < text.size() && text[at] != last && text[at] != '\n')
    at += text[at] == '\\' && (last != '\n' || text.substr(at).starts_with("\\\n")) ? 2 : 1;
  return std::min(at, text.size());
}

/// Of the space or comment that `text` starts with, if any, but never of the end of a line.
size_t blank_length(std::string_view text) noexcept {
  if (text.starts_with("//"))
    return length_until(text, '\n');
  if (text.starts_with("/*"))
    return std::min(text.find("*/", 2), text.size() - 2) + 2;
  if (text.starts_with("\\\n"))
    return 2;
  return std::string_view(" \t\r\f\v").find(text[0]) != text.npos ? 1 : 0;
}

size_t token_length(std::string_view text) noexcept {
  if (text[0] != '"' && text[0] != '\'')
    return std::max<size_t>(1, std::find_if_not(text.begin(), text.end(), in_word) - text.begin());
  const size_t length = length_until(text, text[0]);
  return length < text.size() && text[length] == text[0] ? length + 1 : length;
}

bool opens(const Token &token) noexcept { return token == "(" || token == "[" || token == "{"; }
bool closes(const Token &token) noexcept { return token == ")" || token == "]" || token == "}"; }

/// From the bracket that `tokens` start with to its partner, or to their end.
Tokens bracketed(Tokens tokens) noexcept {
  size_t depth = 0;
  for (size_t at = 0; at < tokens.size(); ++at) {
    if (tokens[at].directive != tokens[0].directive)
      continue;
    depth += opens(tokens[at]) ? 1 : 0;
    if (closes(tokens[at]) && --depth == 0)
      return tokens.first(at + 1);
  }
  return tokens;
}

/// How many tokens to step over: one, or all that a bracket holds.
size_t stride(Tokens tokens) noexcept { return opens(tokens[0]) ? bracketed(tokens).size() : 1; }

/// The tokens that belong with the first: its directive's, or all.
Tokens scope_of(Tokens tokens) noexcept {
  const auto outside = [&](const Token &token) { return token.directive != tokens[0].directive; };
  return tokens[0].directive == 0
             ? tokens
             : Tokens(tokens.begin(), std::find_if(tokens.begin(), tokens.end(), outside));
}

/// `tokens` start with the marker. The parameters are the last parentheses before the body.
Routine read_routine(Tokens tokens) noexcept {
  Routine routine;
  routine.is_kernel = tokens[0] == "FERRY_KERNEL";
  for (size_t at = 1; at < tokens.size() && tokens[at] != ";"; at += stride(tokens.subspan(at))) {
    if (tokens[at].directive != tokens[0].directive)
      continue;
    if (tokens[at] == "{") {
      routine.body = bracketed(tokens.subspan(at));
      break;
    }
    if (tokens[at] == "(" && tokens[at - 1] != "__attribute__" && at + 1 < tokens.size()) {
      routine.name = &tokens[at - 1];
      routine.list = bracketed(tokens.subspan(at));
    }
  }
  return routine;
}

Declaration read_declaration(Tokens tokens, size_t directive) noexcept {
  const Token *name = nullptr;
  size_t words = 0;
  for (size_t at = 0; at < tokens.size(); ++at) {
    const bool called = at + 2 < tokens.size() && tokens[at + 1] == "(" && tokens[at + 2] != "*";
    if (tokens[at].directive != directive || (called && tokens[at] != "__attribute__"))
      return {tokens};
    if (called) {
      at += stride(tokens.subspan(at + 1));
    } else if (tokens[at] == "[") {
      at += stride(tokens.subspan(at)) - 1;
    } else if (tokens[at].is_identifier()) {
      name = &tokens[at];
      ++words;
    }
  }
  return {tokens, words >= 2 ? name : nullptr};
}

bool uses(Tokens tokens, const Outline::Names &names) {
  return std::any_of(tokens.begin(), tokens.end(),
                     [&](const Token &token) { return names.contains(token.text); });
}

} // namespace

bool Token::is_identifier() const noexcept { return in_word(text[0]) && !is_digit(text[0]); }

std::vector<Token> tokenize(std::string_view source) {
  std::vector<Token> tokens;
  size_t directives = 0;
  bool line_start = true;
  bool in_directive = false;
  while (!source.empty()) {
    size_t length = blank_length(source);
    if (source[0] == '\n') {
      line_start = true;
      in_directive = false;
      length = 1;
    } else if (length == 0) {
      if (std::exchange(line_start, false) && source[0] == '#') {
        in_directive = true;
        ++directives;
      }
      length = token_length(source);
      tokens.push_back({source.substr(0, length), in_directive ? directives : 0});
    }
    source.remove_prefix(length);
  }
  return tokens;
}

bool Declaration::has(std::string_view text) const noexcept {
  return std::find(tokens.begin(), tokens.end(), text) != tokens.end();
}

std::string Declaration::renamed(std::string_view new_name) const {
  std::string text;
  for (size_t at = 0; at < tokens.size(); ++at) {
    const Token &token = tokens[at];
    if (at != 0 && tokens[at - 1].text.end() != token.text.begin())
      text += ' ';
    if (&token != name) {
      text += token.text;
    } else if (at + 1 < tokens.size() && tokens[at + 1] == "[") {
      text += concat("(*", new_name, ")");
      at += stride(tokens.subspan(at + 1));
    } else {
      text += new_name;
    }
  }
  return text;
}

std::vector<Declaration> Routine::parameters() const {
  std::vector<Declaration> all;
  if (list.size() <= 2 || (list.size() == 3 && list[1] == "void"))
    return all;
  const Tokens inside = list.subspan(1, list.size() - 2);
  for (size_t first = 0, at = 0;; at += stride(inside.subspan(at))) {
    if (at != inside.size() && inside[at] != ",")
      continue;
    all.push_back(read_declaration(inside.subspan(first, at - first), list[0].directive));
    if (at == inside.size())
      return all;
    first = at + 1;
  }
}

Outline::Outline(std::string_view source) : tokens_(tokenize(source)) {
  std::string_view keyword; // Of the directive.
  size_t start = 0;
  for (size_t at = 0; at < tokens_.size(); ++at) {
    const Token &token = tokens_[at];
    if (at == 0 || token.directive != tokens_[at - 1].directive)
      start = at;
    keyword = at == start + 1 ? token.text : keyword;
    if (token.directive != 0 && keyword == "define" && at == start + 2)
      macros_.push_back(scope_of(tokens().subspan(at)));
    const bool is_code = token.directive == 0 || (keyword == "define" && at > start + 2);
    if (is_code && (token == "FERRY_KERNEL" || token == "FERRY_FUNCTION"))
      routines_.push_back(read_routine(scope_of(tokens().subspan(at))));
  }
}

const Routine *Outline::kernel(std::string_view name) const noexcept {
  const auto defines = [&](const Routine &routine) {
    return routine.is_kernel && routine.name && *routine.name == name && !routine.body.empty();
  };
  const auto found = std::find_if(routines_.begin(), routines_.end(), defines);
  const bool alone = found != routines_.end() && std::none_of(found + 1, routines_.end(), defines);
  return alone && found->name->directive == 0 ? &*found : nullptr;
}

bool Outline::defines_macro(std::string_view name) const noexcept {
  return std::any_of(macros_.begin(), macros_.end(), [&](Tokens macro) { return macro[0] == name; });
}

Outline::Names Outline::users_of(std::string_view name) const {
  std::vector<std::pair<std::string_view, Tokens>> definitions;
  for (const Routine &routine : routines_)
    if (routine.name && routine.name->is_identifier())
      definitions.emplace_back(routine.name->text, routine.body);
  for (const Tokens macro : macros_)
    definitions.emplace_back(macro[0].text, macro);

  Names names{name};
  for (size_t known = 0; std::exchange(known, names.size()) != names.size();)
    for (const auto &[defined, text] : definitions)
      if (!names.contains(defined) && uses(text, names))
        names.insert(defined);
  return names;
}

bool Outline::used_elsewhere(const Names &names) const {
  return std::any_of(tokens_.begin(), tokens_.end(), [&](const Token &token) {
    const auto holds = [&](const Routine &routine) {
      return &token == routine.name ||
             (!routine.body.empty() && &routine.body.front() <= &token && &token <= &routine.body.back());
    };
    return token.directive == 0 && names.contains(token.text) &&
           std::none_of(routines_.begin(), routines_.end(), holds);
  });
}

} // namespace ferry
