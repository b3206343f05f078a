// Makes the words of a portable source mean the same in C, CUDA and OpenCL C.
#pragma once

#include "kernel/outline.hpp"

namespace ferry {

inline constexpr std::string_view own_suffix = "_ferry";

/// `long long`, which is 128 bits in OpenCL C, becomes `long`. FERRY_SHARED becomes FERRY_IN_SHARED where
/// it qualifies a pointer.
std::string respelled(std::string_view source);

/// Macros that add own_suffix to the user's routines, which may be named like OpenCL's dot() or clamp(),
/// and to words that only some of the languages reserve.
std::string renaming(const Outline &outline, std::string_view entry);

/// Undoes that in a compiler's message.
std::string in_users_names(std::string message);

} // namespace ferry
