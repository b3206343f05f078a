// Asks a device's compiler about its own macros, for a portable source that tests one in a condition.
#pragma once

#include "dialect/token.hpp"
#include "driver/driver.hpp"

namespace ferry {

class CompilerMacros {
public:
  /// `options` must outlive it. Answers are cached like kernels, if `cacheable`.
  CompilerMacros(const driver::Session &session, driver::Toolchain &toolchain,
                 const std::vector<std::string> &options, bool cacheable) noexcept
      : session_(session), toolchain_(toolchain), options_(options), cacheable_(cacheable) {}

  /// The macro's text, or nothing if the compiler does not define it.
  std::optional<std::string> operator()(const dialect::Token &name);

private:
  [[nodiscard]] bool may_define(std::string_view name) const;
  [[nodiscard]] std::vector<bool> evaluate(std::string_view name,
                                           const std::vector<std::string> &conditions) const;

  const driver::Session &session_;
  driver::Toolchain &toolchain_;
  const std::vector<std::string> &options_;
  bool cacheable_;
  unsigned asked_ = 0;
};

} // namespace ferry
