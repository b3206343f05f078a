#include "hsa/msgpack.hpp"

#include "support/error.hpp"

namespace ferry::hsa {
namespace {

enum class Type : uint8_t { number, text, list, map, other };

/// A value without the values inside it, which follow.
struct Head {
  Type type;
  uint64_t number = 0; // Or how many items or pairs it has.
  std::string_view text = {};
};

[[noreturn]] void fail_malformed() { fail(FERRY_ERR_COMPILE, "its metadata is malformed"); }

std::string_view take(std::string_view &bytes, uint64_t size) {
  if (size > bytes.size())
    fail_malformed();
  const std::string_view taken = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return taken;
}

uint64_t take_number(std::string_view &bytes, size_t size) {
  uint64_t number = 0;
  for (const char byte : take(bytes, size))
    number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

Head take_head(std::string_view &bytes) {
  const uint64_t tag = take_number(bytes, 1);
  const auto within = [&](uint64_t first, uint64_t last) { return first <= tag && tag <= last; };
  // In each family of tags, the field that follows doubles in size from one to the next.
  const auto field = [&](uint64_t first, size_t size) { return take_number(bytes, size << (tag - first)); };
  if (within(0x00, 0x7f))
    return {Type::number, tag};
  if (within(0x80, 0x8f))
    return {Type::map, tag - 0x80};
  if (within(0x90, 0x9f))
    return {Type::list, tag - 0x90};
  if (within(0xa0, 0xbf))
    return {Type::text, 0, take(bytes, tag - 0xa0)};
  if (within(0xc2, 0xc3))
    return {Type::number, tag - 0xc2};
  if (within(0xc4, 0xc6))
    return {Type::other, 0, take(bytes, field(0xc4, 1))};
  if (within(0xca, 0xcb))
    return {Type::other, field(0xca, 4)};
  if (within(0xcc, 0xcf))
    return {Type::number, field(0xcc, 1)};
  if (within(0xd0, 0xd3))
    return {Type::other, field(0xd0, 1)};
  if (within(0xd9, 0xdb))
    return {Type::text, 0, take(bytes, field(0xd9, 1))};
  if (within(0xdc, 0xdd))
    return {Type::list, field(0xdc, 2)};
  if (within(0xde, 0xdf))
    return {Type::map, field(0xde, 2)};
  if (tag != 0xc0 && tag < 0xe0) // An extension, which LLVM never writes.
    fail_malformed();
  return {Type::other};
}

Head take_head(std::string_view &bytes, Type expected) {
  const Head head = take_head(bytes);
  if (head.type != expected)
    fail_malformed();
  return head;
}

// It counts instead of recursing, so no depth of nesting can overflow the stack.
Packed take_value(std::string_view &bytes) {
  const Packed value(bytes);
  for (uint64_t left = 1; left > 0; --left) {
    const Head head = take_head(bytes);
    left += head.type == Type::list ? head.number : head.type == Type::map ? 2 * head.number : 0;
  }
  return value;
}

} // namespace

uint32_t Packed::number() const {
  std::string_view rest = bytes_;
  const uint64_t value = take_head(rest, Type::number).number;
  if (value > UINT32_MAX)
    fail_malformed();
  return static_cast<uint32_t>(value);
}

std::string_view Packed::text() const {
  std::string_view rest = bytes_;
  return take_head(rest, Type::text).text;
}

std::vector<Packed> Packed::items() const {
  std::string_view rest = bytes_;
  std::vector<Packed> items;
  for (uint64_t left = take_head(rest, Type::list).number; left > 0; --left)
    items.push_back(take_value(rest));
  return items;
}

std::optional<Packed> Packed::find(std::string_view key) const {
  std::string_view rest = bytes_;
  for (uint64_t left = take_head(rest, Type::map).number; left > 0; --left) {
    const bool found = take_value(rest).text() == key;
    const Packed value = take_value(rest);
    if (found)
      return value;
  }
  return std::nullopt;
}

Packed Packed::at(std::string_view key) const {
  const std::optional<Packed> value = find(key);
  if (!value)
    fail(FERRY_ERR_COMPILE, "its metadata has no ", key);
  return *value;
}

} // namespace ferry::hsa
