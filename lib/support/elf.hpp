// A first look at an ELF image, for loaders that take a pointer and no size.
#pragma once

#include <string_view>

namespace ferry {

inline bool is_elf(std::string_view image) noexcept { return image.starts_with("\177ELF"); }

/// Whether it is a 64-bit image whose headers, sections and segments all lie within it.
bool is_whole_elf(std::string_view image) noexcept;

} // namespace ferry
