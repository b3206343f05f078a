// Builds and takes apart short strings, without streams or locales.
#pragma once

#include <charconv>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

namespace ferry {

/// Text or an integer. Messages are built from lists of these, so that the code for it is compiled once.
class TextPart {
public:
  TextPart(std::string_view text) noexcept : text_(text) {}
  TextPart(std::unsigned_integral auto number) noexcept : magnitude_(number), is_number_(true) {}
  TextPart(std::signed_integral auto number) noexcept
      : text_(number < 0 ? "-" : ""), magnitude_(static_cast<uint64_t>(number)), is_number_(true) {
    if (number < 0)
      magnitude_ = 0 - magnitude_;
  }

  static std::string joined(std::initializer_list<TextPart> parts);

private:
  std::string_view text_;
  uint64_t magnitude_ = 0;
  bool is_number_ = false;
};

std::string concat(const auto &...parts) { return TextPart::joined({TextPart(parts)...}); }

/// "0x1008".
inline std::string hexadecimal(uint64_t number) {
  char digits[16];
  return concat("0x", std::string_view(digits, std::to_chars(digits, std::end(digits), number, 16).ptr));
}

/// Adds `item` to a list that has `separator` between its items.
inline void join(std::string &list, std::string_view separator, std::string_view item) {
  list += list.empty() ? "" : separator;
  list += item;
}

inline std::string_view trimmed(std::string_view text) {
  constexpr std::string_view space = " \t\r\n";
  const size_t first = text.find_first_not_of(space);
  return first == text.npos ? "" : text.substr(first, text.find_last_not_of(space) + 1 - first);
}

/// What a person typed, in lower case and without the space around it.
inline std::string folded(std::string_view typed) {
  std::string text(trimmed(typed));
  for (char &c : text)
    c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return text;
}

/// Copies as much of `text` as fits, and ends it with a NUL.
template <size_t Size>
void copy_text(char (&field)[Size], std::string_view text) noexcept {
  field[text.copy(field, Size - 1)] = '\0';
}

} // namespace ferry
