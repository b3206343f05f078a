// A vendor's library, opened at run time and never closed.
#pragma once

#include "support/error.hpp"
#include "support/process.hpp"

#include <dlfcn.h>

namespace ferry::driver {

class SharedLibrary {
public:
  /// `advice` says how to get the library.
  SharedLibrary(const char *name, const char *advice) : name_(name) {
    const process::ForkDelay delay;
    handle_ = dlopen(name, RTLD_NOW);
    if (!handle_)
      fail(FERRY_ERR_NO_DEVICE, dlerror(), "; ", advice);
  }

  template <class Function>
  Function require(const char *symbol) const {
    void *address = dlsym(handle_, symbol);
    if (!address)
      fail(FERRY_ERR_NO_DEVICE, name_, " has no ", symbol, ": it is too old; update the driver");
    return reinterpret_cast<Function>(address);
  }

  /// Null if the library lacks it.
  template <class Function>
  Function find(const char *symbol) const noexcept {
    return reinterpret_cast<Function>(dlsym(handle_, symbol));
  }

private:
  const char *name_;
  void *handle_ = nullptr;
};

} // namespace ferry::driver
