#include "cuda/mangling.hpp"

#include "common/type_names.hpp"
#include "support/text.hpp"

#include <cstdlib>
#include <cxxabi.h>

namespace ferry::cuda {
namespace {

constexpr size_t longest_symbol = 1024;

/// The types within the last parentheses of "void k<float>(float*, int)".
std::vector<std::string_view> parameter_types(std::string_view text) {
  std::vector<std::string_view> types;
  int depth = 0;
  for (size_t at = text.size(), end = at - 1; text.ends_with(')') && at-- != 0;) {
    depth += text[at] == ')' || text[at] == '>' ? 1 : text[at] == '(' || text[at] == '<' ? -1 : 0;
    if (depth == 0 || (depth == 1 && text[at] == ',')) {
      types.insert(types.begin(), trimmed(text.substr(at + 1, end - at - 1)));
      end = at;
    }
    if (depth == 0)
      return types;
  }
  return {};
}

/// With the size of its values.
std::pair<ferry_dtype, uint32_t> number_named(std::string_view name) noexcept {
  static constexpr std::tuple<std::string_view, ferry_dtype, uint32_t> numbers[] = {
      {"bool", FERRY_BOOL, 1},         {"char", FERRY_I8, 1},           {"signed char", FERRY_I8, 1},
      {"unsigned char", FERRY_U8, 1},  {"short", FERRY_I16, 2},         {"unsigned short", FERRY_U16, 2},
      {"int", FERRY_I32, 4},           {"unsigned int", FERRY_U32, 4},  {"long", FERRY_I64, 8},
      {"long long", FERRY_I64, 8},     {"unsigned long", FERRY_U64, 8}, {"unsigned long long", FERRY_U64, 8},
      {"float", FERRY_F32, 4},         {"double", FERRY_F64, 8},        {"__half", FERRY_F16, 2},
      {"__nv_bfloat16", FERRY_BF16, 2}};
  for (const auto &[spelling, dtype, size] : numbers)
    if (name == spelling)
      return {dtype, size};
  return {};
}

void describe_as(std::string_view type, driver::Parameter &parameter) {
  using Kind = driver::Parameter::Kind;
  const auto remove = [&](std::string_view suffix) {
    const bool found = type.ends_with(suffix);
    type.remove_suffix(found ? suffix.size() : 0);
    return found;
  };
  remove(" restrict");
  const bool is_pointer = remove("*");
  remove(" volatile");
  const bool is_const = remove(" const");
  remove(" volatile");
  const auto [dtype, size] = number_named(type);
  // A template's "Traits<T>::type" may stand for anything, and a reference is passed as a pointer.
  if (is_pointer ? parameter.size != sizeof(void *)
                 : type.find_first_of(":(&") != type.npos || (dtype != 0 && size != parameter.size))
    return;
  parameter.takes_either = parameter.kind == Kind::unknown;
  parameter.kind = is_pointer ? Kind::memory : Kind::value;
  parameter.dtype = dtype;
  parameter.is_const = is_pointer && is_const;
  parameter.lane = is_pointer ? driver::opencl_type(type).lane : 0;
}

} // namespace

void describe_from_symbol(const std::string &symbol, std::vector<driver::Parameter> &parameters) {
  if (!symbol.starts_with("_Z") || symbol.size() > longest_symbol)
    return;
  int status = 0;
  const std::unique_ptr<char, void (*)(void *)> text(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, &status), std::free);
  if (status == -1)
    throw std::bad_alloc();
  const std::vector<std::string_view> types = parameter_types(text ? text.get() : "");
  for (size_t index = 0; types.size() == parameters.size() && index < types.size(); ++index)
    describe_as(types[index], parameters[index]);
}

} // namespace ferry::cuda
