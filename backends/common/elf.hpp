// A first look at an ELF image, for loaders that take a pointer and no size.
#pragma once

#include <cstring>
#include <string_view>

namespace ferry {

/// A header or a field, at any alignment. It must lie within the image.
template <class Field>
Field field_at(std::string_view image, size_t offset) noexcept {
  Field field;
  std::memcpy(&field, image.data() + offset, sizeof field);
  return field;
}

inline bool is_elf(std::string_view image) noexcept { return image.starts_with("\177ELF"); }

/// Whether it is a 64-bit image whose headers, sections and segments all lie within it.
bool is_whole_elf(std::string_view image) noexcept;

} // namespace ferry
