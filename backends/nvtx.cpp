// NVTX ranges. NVTX is all in its header, which opens the profiler's library if there is one.
#include "driver/profiler.hpp"
#include "os/process.hpp"

#ifdef FERRY_HAVE_NVTX
#include <nvtx3/nvToolsExt.h>
#endif

namespace ferry::driver::profiler {

constinit std::atomic<bool> detail::attached{false};

#ifdef FERRY_HAVE_NVTX

namespace {
constinit std::atomic<bool> looked{false};
constinit nvtxDomainHandle_t domain = nullptr;
} // namespace

void attach() noexcept {
  if (looked.exchange(true))
    return;
  domain = nvtxDomainCreateA("gpuferry"); // Null without a profiler.
  detail::attached.store(domain != nullptr, std::memory_order_release);
}

void detail::push(const char *name) noexcept {
  nvtxEventAttributes_t event{};
  event.version = NVTX_VERSION;
  event.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  event.messageType = NVTX_MESSAGE_TYPE_ASCII;
  event.message.ascii = name;
  if (!process::stopped())
    nvtxDomainRangePushEx(domain, &event);
}

void detail::pop() noexcept {
  if (!process::stopped())
    nvtxDomainRangePop(domain);
}

#else

void attach() noexcept {}
void detail::push(const char *) noexcept {}
void detail::pop() noexcept {}

#endif

} // namespace ferry::driver::profiler
