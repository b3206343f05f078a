#include "dialect/pragmas.hpp"

#include "dialect/condition.hpp"

#include <algorithm>

namespace ferry::dialect {
namespace {

// These run or place code, or change what a text means, so leaving one out would not do what it asks.
constexpr std::string_view refused_pragmas =
    " init fini init_seg code_seg section comment weak redefine_extname push_macro pop_macro "
    "scalar_storage_order ms_struct ";
constexpr std::string_view refused_gnu_pragmas = " section attribute error ";

} // namespace

void Pragmas::add(const Tokens &words, const Token &at, size_t position, Macros &macros) {
  const auto word = [&](size_t index) { return index < words.size() ? words[index].text : ""; };
  const auto expanded_from = [&](size_t index) {
    return Expansion(macros, std::span(words).subspan(index), at).rest();
  };
  const bool is_gnu = word(0) == "GCC" || word(0) == "clang";
  if (word(0) == "pack") {
    pack(expanded_from(1), at, position);
  } else if (word(0) == "nounroll") {
    loop_hints_[position] = "\n#pragma unroll 1\n";
  } else if (const size_t start = is_gnu ? 1 : 0; word(start) == "unroll") {
    const Tokens count = expanded_from(start + 1);
    const bool is_known =
        !count.empty() && std::none_of(count.begin(), count.end(), std::mem_fn(&Token::is_word));
    const uint64_t times = is_known ? evaluate_condition(count, at).bits : 0;
    loop_hints_[position] =
        concat("\n#pragma unroll ", times == 0 || times > INT32_MAX ? "" : concat(times), "\n");
  } else if (word(0) == "OPENCL" && word(1) == "EXTENSION") {
    if (word(2).starts_with("cl_") && word(4) == "enable")
      extensions_ += concat("#pragma OPENCL EXTENSION ", word(2), " : enable\n");
  } else if (is_among(is_gnu ? refused_gnu_pragmas : refused_pragmas, word(is_gnu ? 1 : 0))) {
    refuse(at, "'#pragma ", spelled(words),
           "' is not in the portable dialect, which has once, pack and unroll; ",
           "remove it, or use FERRY_SOURCE_NATIVE");
  }
}

void Pragmas::pack(const Tokens &words, const Token &at, size_t position) {
  std::string text;
  for (const Token &token : words)
    text += token.text;
  uint64_t limit = packings_.rbegin()->second;
  if (text.starts_with("(push"))
    pushed_.push_back(limit);
  if (text == "(pop)" && !pushed_.empty()) {
    limit = pushed_.back();
    pushed_.pop_back();
  } else if (text == "()") {
    limit = 0;
  } else if (is_among(" (1) (2) (4) (8) (16) (push,1) (push,2) (push,4) (push,8) (push,16) ", text)) {
    limit = value_of_literal(words[words.size() - 2]).bits;
  } else if (text != "(push)") {
    refuse(at, "#pragma pack takes (), (N), (push, N), or (pop) after a push; N is 1, 2, 4, 8 or 16");
  }
  packings_[position] = limit;
}

std::string Pragmas::loop_hint(size_t position) const {
  const auto found = loop_hints_.find(position);
  return found == loop_hints_.end() ? "" : found->second;
}

uint64_t Pragmas::packing(size_t position) const {
  return std::prev(packings_.upper_bound(position))->second;
}

} // namespace ferry::dialect
