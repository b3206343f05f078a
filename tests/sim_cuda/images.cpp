#include "images.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>

namespace sim {
namespace {

template <class Field>
Field read(const char *at) {
  Field field;
  std::memcpy(&field, at, sizeof field);
  return field;
}

ptx::Program parse(std::string_view text, CUresult if_invalid) {
  try {
    return ptx::parse(text);
  } catch (const ptx::Invalid &invalid) {
    throw BadImage{if_invalid, "ptxas application ptx input, " + invalid.what};
  }
}

int newest_ptx(int driver_version) {
  const int major = driver_version / 1000, minor = driver_version % 1000 / 10;
  return (major - 4) * 10 + minor;
}

ptx::Program read_ptx(const char *text, int architecture, int driver_version) {
  ptx::Program program = parse(text, CUDA_ERROR_INVALID_PTX);
  if (program.version > newest_ptx(driver_version))
    throw BadImage{CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "Unsupported .version"};
  if (program.target > architecture)
    throw BadImage{CUDA_ERROR_INVALID_PTX, "SM version specified by .target is higher than the device's"};
  return program;
}

ptx::Program read_cubin(const char *image, int architecture) {
  const auto file = read<Elf64_Ehdr>(image);
  const auto section = [&](size_t index) {
    return read<Elf64_Shdr>(image + file.e_shoff + index * sizeof(Elf64_Shdr));
  };
  if (file.e_machine != EM_CUDA)
    throw BadImage{CUDA_ERROR_INVALID_IMAGE, ""};
  const Elf64_Shdr table = section(file.e_shstrndx);
  const std::string_view names(image + table.sh_offset, table.sh_size);
  for (size_t index = 0; index < file.e_shnum; ++index) {
    const Elf64_Shdr each = section(index);
    if (each.sh_name >= names.size())
      throw BadImage{CUDA_ERROR_INVALID_IMAGE, ""};
    if (!names.substr(each.sh_name).starts_with(".nv_debug_ptx_txt"))
      continue;
    std::string text(image + each.sh_offset, each.sh_size);
    std::replace(text.begin(), text.end(), '\0', '\n');
    ptx::Program program = parse(text, CUDA_ERROR_INVALID_IMAGE);
    if (program.target / 10 != architecture / 10 || program.target > architecture)
      throw BadImage{CUDA_ERROR_NO_BINARY_FOR_GPU, ""};
    return program;
  }
  if (names.find(".text.") == names.npos)
    return {};
  throw ptx::Unsupported{"a cubin that was made without -lineinfo"};
}

ptx::Program read_fatbin(const char *image, int architecture, int driver_version) {
  const char *member = image + read<uint16_t>(image + 6);
  for (const char *end = member + read<uint64_t>(image + 8); member < end;) {
    const char *contents = member + read<uint32_t>(member + 4);
    member = contents + read<uint64_t>(member + 8);
    if (std::strncmp(contents, ELFMAG, SELFMAG) != 0 && !std::strstr(contents, ".address_size 64\n"))
      throw ptx::Unsupported{"a compressed fatbin"};
    try {
      return read_image(contents, architecture, driver_version);
    } catch (const BadImage &) {
      continue; // Another member may fit.
    }
  }
  throw BadImage{CUDA_ERROR_NO_BINARY_FOR_GPU, ""};
}

} // namespace

ptx::Program read_image(const char *image, int architecture, int driver_version) {
  if (std::strncmp(image, ELFMAG, SELFMAG) == 0)
    return read_cubin(image, architecture);
  if (std::strncmp(image, "\x50\xED\x55\xBA", 4) == 0)
    return read_fatbin(image, architecture, driver_version);
  return read_ptx(image, architecture, driver_version);
}

} // namespace sim
