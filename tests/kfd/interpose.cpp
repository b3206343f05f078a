// The C library's functions through which ROCr, and CMake, reach the driver's files.
#include "driver.hpp"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#define NEXT(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

namespace kfd {
namespace {

std::string redirected(std::string_view path) {
  constexpr std::string_view topology = "/sys/devices/virtual/kfd/kfd/topology";
  return path.starts_with(topology) ? topology_folder() + std::string(path.substr(topology.size()))
                                    : std::string(path);
}

int result_of(int error) {
  if (error != 0)
    errno = error;
  return error == 0 ? 0 : -1;
}

} // namespace

const char *topology_folder() {
  const char *folder = std::getenv("FERRY_KFD_TOPOLOGY");
  if (!folder)
    give_up("FERRY_KFD_TOPOLOGY is not set", 0);
  return folder;
}

int open_render_node(int minor) {
  Driver &driver = Driver::instance();
  const std::lock_guard lock(driver.mutex);
  const int descriptor = driver.store.open();
  driver.render_nodes[descriptor] = &driver.gpus.at(minor - first_render_minor);
  return descriptor;
}

} // namespace kfd

int open(const char *path, int flags, ...) {
  constexpr std::string_view render_node = "/dev/dri/renderD";
  const std::string_view name = path;
  if (name == "/dev/kfd")
    return std::getenv("FERRY_KFD_DENY") ? kfd::result_of(EACCES) : kfd::Driver::instance().store.open();
  if (name.starts_with(render_node))
    return kfd::open_render_node(std::atoi(path + render_node.size()));

  va_list rest;
  va_start(rest, flags);
  const bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = creates ? va_arg(rest, mode_t) : 0; // NOLINT(clang-analyzer-valist.Uninitialized)
  va_end(rest);
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
}

int access(const char *path, int mode) noexcept {
  return std::string_view(path) == "/dev/kfd" ? 0 : NEXT(access)(path, mode);
}

FILE *fopen(const char *path, const char *mode) { return NEXT(fopen)(kfd::redirected(path).c_str(), mode); }

DIR *opendir(const char *path) { return NEXT(opendir)(kfd::redirected(path).c_str()); }

int ioctl(int descriptor, unsigned long request, ...) noexcept {
  va_list rest;
  va_start(rest, request);
  void *arguments = va_arg(rest, void *); // NOLINT(clang-analyzer-valist.Uninitialized)
  va_end(rest);
  // The console's requests have the same letter, but give no size.
  if (_IOC_TYPE(request) == AMDKFD_IOCTL_BASE && _IOC_SIZE(request) != 0)
    return kfd::result_of(kfd::serve_ioctl(request, arguments));
  return static_cast<int>(syscall(SYS_ioctl, descriptor, request, arguments));
}
