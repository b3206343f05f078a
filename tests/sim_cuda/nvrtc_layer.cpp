#include "nvrtc_layer.h"

#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <iterator>

namespace {

std::atomic<uint64_t> compilations;
std::atomic<int64_t> programs;
std::atomic<int> next_failure;

void *look_up(const char *name) {
  static void *const library = dlopen(REAL_NVRTC, RTLD_NOW);
  void *address = library ? dlsym(library, name) : nullptr;
  if (!address) {
    std::fprintf(stderr, "NVRTC layer: there is no %s in %s\n", name, REAL_NVRTC);
    std::abort();
  }
  return address;
}

} // namespace

#define REAL(name) reinterpret_cast<decltype(&(name))>(look_up(#name))

uint64_t ferry_nvrtc_compilations() { return compilations; }
int64_t ferry_nvrtc_programs() { return programs; }
void ferry_nvrtc_fail_next(int code) { next_failure = code; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *text, const char *name, int count,
                               const char *const *headers, const char *const *names) {
  const nvrtcResult result = REAL(nvrtcCreateProgram)(program, text, name, count, headers, names);
  programs += result == NVRTC_SUCCESS ? 1 : 0;
  return result;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) {
  --programs;
  return REAL(nvrtcDestroyProgram)(program);
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char *const *options) {
  ++compilations;
  if (const int failure = next_failure.exchange(0))
    return static_cast<nvrtcResult>(failure);
  const char *all[256] = {"-lineinfo"};
  if (count >= static_cast<int>(std::size(all)))
    return NVRTC_ERROR_INVALID_INPUT;
  std::copy_n(options, count, all + 1);
  return REAL(nvrtcCompileProgram)(program, count + 1, all);
}

nvrtcResult nvrtcVersion(int *major, int *minor) { return REAL(nvrtcVersion)(major, minor); }
const char *nvrtcGetErrorString(nvrtcResult result) { return REAL(nvrtcGetErrorString)(result); }
nvrtcResult nvrtcGetNumSupportedArchs(int *count) { return REAL(nvrtcGetNumSupportedArchs)(count); }
nvrtcResult nvrtcGetSupportedArchs(int *list) { return REAL(nvrtcGetSupportedArchs)(list); }
nvrtcResult nvrtcAddNameExpression(nvrtcProgram program, const char *name) {
  return REAL(nvrtcAddNameExpression)(program, name);
}
nvrtcResult nvrtcGetLoweredName(nvrtcProgram program, const char *name, const char **lowered) {
  return REAL(nvrtcGetLoweredName)(program, name, lowered);
}

#define FORWARD_OUTPUT(name)                                                                                 \
  nvrtcResult name##Size(nvrtcProgram program, size_t *size) { return REAL(name##Size)(program, size); }     \
  nvrtcResult name(nvrtcProgram program, char *bytes) { return REAL(name)(program, bytes); }
FORWARD_OUTPUT(nvrtcGetProgramLog)
FORWARD_OUTPUT(nvrtcGetPTX)
FORWARD_OUTPUT(nvrtcGetCUBIN)
