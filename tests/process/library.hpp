// The library by dlopen(), for programs that do not link to it.
#pragma once

#include <gpuferry/ferry.h>

#include <dlfcn.h>

#include <stdexcept>

/// One dlopen(), until it is destroyed.
class Library {
public:
  explicit Library(const char *path) : handle_(dlopen(path, RTLD_NOW)) {
    if (!handle_)
      throw std::runtime_error(dlerror());
  }
  ~Library() { dlclose(handle_); }

  template <class Function>
  Function *find(const char *name) const {
    void *symbol = dlsym(handle_, name);
    if (!symbol)
      throw std::runtime_error(dlerror());
    return reinterpret_cast<Function *>(symbol);
  }

  void check(ferry_status status) const {
    if (status != FERRY_OK)
      throw std::runtime_error(find<decltype(ferry_last_error)>("ferry_last_error")());
  }

private:
  void *handle_;
};

#define CALL(library, function, ...) (library).find<decltype(function)>(#function)(__VA_ARGS__)
#define MUST(library, function, ...) (library).check(CALL(library, function, __VA_ARGS__))
