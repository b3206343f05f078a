// Reads MessagePack, the form of a code object's metadata.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace ferry::hsa {

/// A view of one value. Each call throws FERRY_ERR_COMPILE if it is cut short, or of another type.
class Packed {
public:
  /// The value with which `bytes` starts.
  explicit Packed(std::string_view bytes) noexcept : bytes_(bytes) {}

  /// Not negative. A boolean is 0 or 1.
  [[nodiscard]] uint32_t number() const;
  [[nodiscard]] std::string_view text() const;
  [[nodiscard]] std::vector<Packed> items() const;
  /// In a map whose keys are strings.
  [[nodiscard]] std::optional<Packed> find(std::string_view key) const;
  [[nodiscard]] Packed at(std::string_view key) const;

private:
  std::string_view bytes_;
};

} // namespace ferry::hsa
