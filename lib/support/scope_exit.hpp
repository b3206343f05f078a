// Runs a function when a scope is left, however that happens.
#pragma once

#include "support/immovable.hpp"

#include <utility>

namespace ferry {

template <class Function>
class ScopeExit : Immovable {
public:
  explicit ScopeExit(Function function) noexcept : function_(std::move(function)) {}
  ~ScopeExit() {
    if (armed_)
      function_();
  }
  void dismiss() noexcept { armed_ = false; }

private:
  Function function_;
  bool armed_ = true;
};

} // namespace ferry
