// How the owner of something wrapped or adopted is told that the library is done with it.
#pragma once

#include "os/workers.hpp"

#include <gpuferry/handles.h>

namespace ferry {

struct ReleaseFunction {
  ferry_release_fn function = nullptr;
  void *user = nullptr;

  void call() const noexcept {
    if (function)
      Workers::call_user(function, user);
  }
};

} // namespace ferry
