// The message behind ferry_last_error().
#pragma once

namespace ferry {

const char *last_error() noexcept;
/// `message` may be part of the last one.
void set_last_error(const char *message) noexcept;
void set_last_error(const char *call, const char *message) noexcept;

} // namespace ferry
