// Test data, and the comparison that every self-test and benchmark ends with.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace cli {

/// Fills `bytes` with noise that differs from call to call, so that neither bytes from a wrong offset nor
/// those that an earlier test left in recycled memory can pass for it.
void fill_with_noise(std::span<uint8_t> bytes);

/// Throws, naming `what` and the first wrong byte, unless `got` starts with `expected`.
void require_same_bytes(std::span<const uint8_t> got, std::span<const uint8_t> expected,
                        const std::string &what);

} // namespace cli
