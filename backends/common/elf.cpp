#include "common/elf.hpp"

#include <elf.h>

namespace ferry {
namespace {

bool within(std::string_view image, uint64_t offset, uint64_t size) noexcept {
  return offset <= image.size() && size <= image.size() - offset;
}

template <class Header>
bool all_headers(std::string_view image, uint64_t offset, size_t count, size_t size, auto fits) noexcept {
  if (count != 0 && (size != sizeof(Header) || !within(image, offset, count * size)))
    return false;
  for (size_t index = 0; index < count; ++index)
    if (!fits(field_at<Header>(image, offset + index * size)))
      return false;
  return true;
}

} // namespace

bool is_whole_elf(std::string_view image) noexcept {
  if (!is_elf(image) || image.size() < sizeof(Elf64_Ehdr))
    return false;
  const auto file = field_at<Elf64_Ehdr>(image, 0);
  const auto section_fits = [&](const Elf64_Shdr &section) {
    return section.sh_type == SHT_NOBITS || section.sh_type >= SHT_LOPROC || // Those may have no bytes.
           within(image, section.sh_offset, section.sh_size);
  };
  const auto segment_fits = [&](const Elf64_Phdr &segment) {
    return within(image, segment.p_offset, segment.p_filesz);
  };
  return file.e_ident[EI_CLASS] == ELFCLASS64 && file.e_shstrndx < file.e_shnum &&
         all_headers<Elf64_Shdr>(image, file.e_shoff, file.e_shnum, file.e_shentsize, section_fits) &&
         all_headers<Elf64_Phdr>(image, file.e_phoff, file.e_phnum, file.e_phentsize, segment_fits);
}

} // namespace ferry
