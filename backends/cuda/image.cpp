#include "cuda/image.hpp"

#include "common/elf.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <cstring>
#include <elf.h>

namespace ferry::cuda {
namespace {

/// The words and punctuation of PTX, without its comments.
class Tokens {
public:
  explicit Tokens(std::string_view text) noexcept : rest_(text.substr(0, text.find('\0'))) {}

  /// Empty at the end.
  std::string_view next() noexcept {
    for (;;) {
      take(rest_.find_first_not_of(" \t\r\n"));
      if (rest_.starts_with("//"))
        take_through("\n", 2);
      else if (rest_.starts_with("/*"))
        take_through("*/", 2);
      else if (rest_.starts_with('"'))
        return take_through("\"", 1);
      else
        return take(
            std::max<size_t>(1, rest_.find_first_of(" \t\r\n/\"(){}[],;.", rest_.starts_with('.') ? 1 : 0)));
    }
  }

private:
  std::string_view take(size_t size) noexcept {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::string_view take_through(std::string_view end, size_t from) noexcept {
    const size_t found = rest_.find(end, from);
    return take(found == rest_.npos ? found : found + end.size());
  }

  std::string_view rest_;
};

/// 0 unless it is a decimal number.
uint32_t number(std::string_view token) noexcept {
  uint32_t value = 0;
  const char *end = token.data() + token.size();
  return std::from_chars(token.data(), end, value).ptr == end ? value : 0;
}

// Reads from after the "(" through the ")". A parameter is like `.param .align 8 .b8 name[24]`.
std::vector<driver::Parameter> read_parameters(Tokens &tokens) {
  using Kind = driver::Parameter::Kind;
  std::vector<driver::Parameter> parameters;
  for (std::string_view token = tokens.next(); !token.empty() && token != ")"; token = tokens.next()) {
    if (token == ".param")
      parameters.emplace_back();
    if (parameters.empty())
      continue;
    driver::Parameter &parameter = parameters.back();
    if (token == "[") {
      parameter.size *= number(tokens.next());
      parameter.dtype = 0;
    } else if (token.size() > 2 && token[0] == '.' && std::strchr("bfsu", token[1]) && parameter.size == 0) {
      // PTX's other types are also used for mere bits.
      const ferry_dtype real = token == ".f32"   ? ferry_dtype{FERRY_F32}
                               : token == ".f64" ? ferry_dtype{FERRY_F64}
                                                 : 0;
      parameter = {real != 0 ? Kind::value : Kind::unknown, number(token.substr(2)) / 8, real};
    }
  }
  for (driver::Parameter &parameter : parameters)
    if (parameter.kind == Kind::unknown)
      parameter = parameter_of_size(parameter.size);
  return parameters;
}

/// Null for one that is only declared.
std::optional<Entry> read_entry(Tokens &tokens) {
  Entry entry{tokens.next(), std::vector<driver::Parameter>(), {}};
  for (std::string_view token = tokens.next(); token != "{"; token = tokens.next()) {
    if (token.empty() || token == ";")
      return std::nullopt;
    if (token == "(") {
      entry.signature = read_parameters(tokens);
    } else if (token == ".pragma") {
      while (!token.empty() && token != ";")
        token = tokens.next();
    } else if (token == ".reqntid") {
      std::array<uint32_t, 3> block{number(tokens.next()), 1, 1};
      for (size_t axis = 1; axis < 3 && Tokens(tokens).next() == ","; ++axis) {
        tokens.next();
        block[axis] = number(tokens.next());
      }
      if (std::count(block.begin(), block.end(), 0) == 0)
        entry.required_block = block;
    }
  }
  return entry;
}

bool is_ptx(std::string_view image) noexcept { return Tokens(image).next() == ".version"; }

// NVIDIA publishes no layout. In what its tools write, the file and each of its members start with 16 bytes
// that hold the size of their header and then that of their contents.
bool is_whole_fatbin(std::string_view image) noexcept {
  constexpr size_t least = 16;
  const auto fits = [&](size_t header) {
    return header >= least && header <= image.size() && field_at<uint64_t>(image, 8) <= image.size() - header;
  };
  if (image.size() < least || !fits(field_at<uint16_t>(image, 6)))
    return false;
  image = image.substr(field_at<uint16_t>(image, 6), field_at<uint64_t>(image, 8));
  while (image.size() >= least && fits(field_at<uint32_t>(image, 4)))
    image.remove_prefix(field_at<uint32_t>(image, 4) + field_at<uint64_t>(image, 8));
  return image.empty();
}

} // namespace

const char *flaw_in(std::string_view image) noexcept {
  if (is_elf(image)) {
    if (!is_whole_elf(image))
      return "the cubin is cut short, or its headers point past its end";
    return field_at<Elf64_Ehdr>(image, 0).e_machine == EM_CUDA ? nullptr : "it is an ELF file, but no cubin";
  }
  if (image.starts_with("\x50\xED\x55\xBA"))
    return is_whole_fatbin(image) ? nullptr : "the fatbin is cut short, or its headers point past its end";
  return is_ptx(image) ? nullptr : "it is not PTX, a cubin or a fatbin";
}

std::vector<Entry> entries_in(std::string_view image) {
  std::vector<Entry> entries;
  if (!is_ptx(image))
    return entries;
  Tokens tokens(image);
  for (std::string_view token = tokens.next(); !token.empty(); token = tokens.next())
    if (std::optional<Entry> entry = token == ".entry" ? read_entry(tokens) : std::nullopt)
      entries.push_back(std::move(*entry));
  return entries;
}

const Entry *find_entry(const std::vector<Entry> &entries, std::string_view name) noexcept {
  for (const Entry &entry : entries)
    if (entry.name == name)
      return &entry;
  return nullptr;
}

void fail_no_entry(const std::vector<Entry> &entries, std::string_view name) {
  std::string found;
  for (const Entry &entry : entries)
    join(found, ", ", entry.name);
  driver::fail_no_entry(name, found);
}

} // namespace ferry::cuda
