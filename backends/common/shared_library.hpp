// A vendor's library, opened at run time and never closed.
#pragma once

#include "os/process.hpp"
#include "support/error.hpp"

#include <dlfcn.h>

namespace ferry::driver {

/// Null if it cannot be opened, and dlerror() then says why.
inline void *open_library(const char *name, int flags = 0) noexcept {
  const process::ForkDelay delay;
  return dlopen(name, RTLD_NOW | flags);
}

/// Null if the library lacks it.
template <class Function>
Function find_symbol(void *library, const char *symbol) noexcept {
  return reinterpret_cast<Function>(dlsym(library, symbol));
}

class SharedLibrary {
public:
  /// `advice` says how to get the library.
  SharedLibrary(const char *name, const char *advice) : name_(name), handle_(open_library(name)) {
    if (!handle_)
      fail(FERRY_ERR_NO_DEVICE, dlerror(), "; ", advice);
  }
  /// For one that is open already.
  SharedLibrary(void *handle, const char *name) noexcept : name_(name), handle_(handle) {}

  template <class Function>
  Function require(const char *symbol) const {
    const auto function = find<Function>(symbol);
    if (!function)
      fail(FERRY_ERR_NO_DEVICE, name_, " has no ", symbol, ": it is too old; update the driver");
    return function;
  }

  /// Null if the library lacks it.
  template <class Function>
  Function find(const char *symbol) const noexcept {
    return find_symbol<Function>(handle_, symbol);
  }

private:
  const char *name_;
  void *handle_;
};

} // namespace ferry::driver
