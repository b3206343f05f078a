// What can be told of PTX, a cubin or a fatbin without the driver.
#pragma once

#include "driver/kernel.hpp"

namespace ferry::cuda {

/// Without the byte order mark that an editor may have put before PTX.
inline std::string_view without_bom(std::string_view image) noexcept {
  return image.substr(image.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

/// Why the driver must not be shown the image, or null. It takes no size, and believes the image's own.
const char *flaw_in(std::string_view image) noexcept;

/// CUDA does not tell a pointer from a value of its size.
inline driver::Parameter parameter_of_size(uint32_t size) noexcept {
  using Kind = driver::Parameter::Kind;
  return {size == 0 || size == sizeof(void *) ? Kind::unknown : Kind::value, size};
}

struct Entry {
  std::string_view name;
  driver::Signature signature;
  std::optional<std::array<uint32_t, 3>> required_block;
};

/// The kernels that PTX defines. None for other images.
std::vector<Entry> entries_in(std::string_view image);

/// Null if there is none of that name.
const Entry *find_entry(const std::vector<Entry> &entries, std::string_view name) noexcept;

[[noreturn]] void fail_no_entry(const std::vector<Entry> &entries, std::string_view name);

} // namespace ferry::cuda
