// comgr's entry points, and its errors.
//
// It lives in a link namespace of its own. Debian's has clang inside it but shares libLLVM, and LLVM aborts
// the process when a second clang, such as PoCL's, registers its options there.
#pragma once

#include "hsa/installation.hpp"
#include "support/error.hpp"

#include <amd_comgr.h>
#include <dlfcn.h>
#include <unistd.h>

#include <clocale>
#include <mutex>

namespace ferry::hsa::comgr {

class Api {
  // The one beside ROCr knows the same GPUs. PyTorch's has no version in its name.
  static void *open() {
    std::vector<std::string> paths;
    for (const std::string &folder : library_folders())
      for (const char *version : {".3", ".2", ""})
        if (std::string path = concat(folder, "/libamd_comgr.so", version); access(path.c_str(), F_OK) == 0)
          paths.push_back(std::move(path));
    paths.insert(paths.end(), {"libamd_comgr.so.3", "libamd_comgr.so.2"});

    std::string reasons;
    for (const std::string &path : paths) {
      if (void *library = dlmopen(LM_ID_NEWLM, path.c_str(), RTLD_NOW))
        return library;
      join(reasons, "; ", dlerror());
    }
    fail(FERRY_ERR_UNSUPPORTED, reasons, "; install version 2 or 3 of comgr (Debian: libamd-comgr2), beside ",
         "ROCr or in $ROCM_PATH/lib, to compile kernels for AMD GPUs");
  }

  static void *require(const char *symbol) {
    static void *const library = open(); // Once, whatever is missing from it: there are few namespaces.
    void *address = dlsym(library, symbol);
    if (!address)
      fail(FERRY_ERR_UNSUPPORTED, "comgr has no ", symbol, ": it is too old; update comgr");
    return address;
  }

public:
#define FERRY_SYMBOL(name)                                                                                   \
  const decltype(&::amd_comgr_##name) name =                                                                 \
      reinterpret_cast<decltype(&::amd_comgr_##name)>(require("amd_comgr_" #name))
  FERRY_SYMBOL(get_version);
  FERRY_SYMBOL(create_data);
  FERRY_SYMBOL(release_data);
  FERRY_SYMBOL(set_data);
  FERRY_SYMBOL(set_data_name);
  FERRY_SYMBOL(get_data);
  FERRY_SYMBOL(create_data_set);
  FERRY_SYMBOL(destroy_data_set);
  FERRY_SYMBOL(data_set_add);
  FERRY_SYMBOL(action_data_get_data);
  FERRY_SYMBOL(create_action_info);
  FERRY_SYMBOL(destroy_action_info);
  FERRY_SYMBOL(action_info_set_isa_name);
  FERRY_SYMBOL(action_info_set_language);
  FERRY_SYMBOL(action_info_set_option_list);
  FERRY_SYMBOL(action_info_set_logging);
  FERRY_SYMBOL(do_action);
#undef FERRY_SYMBOL

  /// Lets this thread call it, and no other meanwhile: each action resets LLVM's global options.
  [[nodiscard]] std::unique_lock<std::mutex> enter() {
    std::unique_lock lock(mutex_);
    // The namespace has a C library of its own, which hears nothing of new threads or of setenv().
    use_locale_(LC_GLOBAL_LOCALE); // NOLINT(performance-no-int-to-ptr)
    *environment_ = environ;
    return lock;
  }

  static void check(amd_comgr_status_t code, const char *call) {
    if (code == AMD_COMGR_STATUS_ERROR_OUT_OF_RESOURCES)
      fail(FERRY_ERR_OUT_OF_MEMORY, call, ": out of resources");
    if (code != AMD_COMGR_STATUS_SUCCESS)
      fail(FERRY_ERR_DRIVER, call, ": error ", static_cast<int>(code));
  }

private:
  const decltype(&::uselocale) use_locale_ = reinterpret_cast<decltype(&::uselocale)>(require("uselocale"));
  char ***const environment_ = static_cast<char ***>(require("environ"));
  std::mutex mutex_;
};

} // namespace ferry::hsa::comgr
