// How the owner of something wrapped or adopted is told that the library is done with it.
#pragma once

#include "os/workers.hpp"

#include <gpuferry/handles.h>

namespace ferry {

struct ReleaseFunction {
  ferry_release_fn function = nullptr;
  void *user = nullptr;

  /// `mask` is that of the thread that released the handle, unless that is this one.
  void call(std::optional<SignalMask> mask) const noexcept {
    if (!function)
      return;
    if (!mask && Workers::current())
      mask = Workers::callers_mask();
    Workers::call_user([&] { function(user); }, mask ? &*mask : nullptr);
  }
};

} // namespace ferry
