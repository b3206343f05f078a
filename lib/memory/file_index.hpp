// The hazards and poison of each file that has buffers, by device and inode.
#pragma once

#include "file/open_file.hpp"
#include "order/footprint.hpp"

#include <memory>

namespace ferry::file_index {

/// Enters one more buffer of the file, and attaches the descriptor. The result lasts until remove().
Allocation &add(OpenFile &file);
/// That buffer has been released, though work on it may be under way. If it was the file's last, the poison
/// that the caller has been told of expires.
void note_release(const OpenFile &file) noexcept;
/// That work has finished too.
void remove(std::unique_ptr<OpenFile> file) noexcept;

/// As for address_index::acknowledge().
void acknowledge(std::span<const Stretch> told) noexcept;

} // namespace ferry::file_index
