// ROCr has no copy queues, only copies that each complete a signal. One that waits for a dependency
// stalls the DMA ring that other streams share, so each is submitted when the one before has finished.
// That also means one signal will do, and that it has one waiter: a second would spin.
//
// A kernel goes to a borrowed AQL queue, where a barrier packet holds it until the copy before it has
// finished. So at most one copy and one kernel are running, in that order.
#include "host/kernel.hpp"
#include "hsa/aql.hpp"
#include "hsa/session.hpp"
#include "support/scope_exit.hpp"

#include <cstring>

namespace ferry::hsa {
namespace {

/// After a fault a signal never completes, so a waiter looks for one this often.
constexpr uint64_t fault_checks_per_second = 10;

uint64_t &work_before(driver::Fence fence) noexcept { return *reinterpret_cast<uint64_t *>(fence); }

class Queue final : public driver::Queue {
public:
  explicit Queue(const Session &session) : session_(session), api_(session.api) {
    uint64_t frequency = 0;
    api_.check(api_.system_get_info(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, &frequency), "hsa_system_get_info");
    wait_ticks_ = frequency / fault_checks_per_second;
    api_.check(api_.signal_create(0, 0, nullptr, &signal_), "hsa_signal_create");
  }
  ~Queue() override {
    if (!abandoned_) // The hardware may yet write to it.
      api_.signal_destroy(signal_);
  }

  void copy(const driver::Address &dst, const driver::Address &src, size_t size) override {
    finish();
    session_.health().check();
    const End to = end_of(dst, src, size);
    const End from = end_of(src, dst, size);
    if (to.bytes && from.bytes) {
      submit(to, from, size);
      return;
    }
    // Pageable memory, as when the ring could not be pinned: it is locked for this one copy.
    std::byte *const host = dst.host ? dst.host : src.host;
    void *locked = nullptr;
    api_.check(api_.amd_memory_lock(host, size, nullptr, 0, &locked), "hsa_amd_memory_lock of ", size,
               " bytes");
    const ScopeExit unlock([&] { api_.amd_memory_unlock(host); });
    const Agent &device = Session::of(dst.host ? src : dst).agent;
    const End host_end{device.is_gpu ? static_cast<std::byte *>(locked) : host, &host_end_for(device)};
    submit(dst.host ? host_end : to, dst.host ? from : host_end, size);
    finish();
  }

  void fill(const driver::Address &dst, size_t size, const std::byte *pattern, size_t pattern_size) override {
    finish();
    session_.health().check();
    uint32_t word = 0;
    for (size_t at = 0; at < sizeof word; at += pattern_size)
      std::memcpy(reinterpret_cast<std::byte *>(&word) + at, pattern, pattern_size);
    if (dst.handle || PointerInfo(api_, bytes_of(dst)).is_described())
      fill_words(bytes_of(dst), word, size);
    else
      fill_by_copies(bytes_of(dst), word, size);
  }

  void launch(driver::Function &function, const driver::Grid &grid,
              std::span<const driver::Argument> arguments) override {
    if (kernel_ || !session_.agent.is_gpu)
      finish();
    if (!session_.agent.is_gpu)
      return static_cast<const host::Kernel &>(function).run(session_, grid, arguments);
    AqlQueues::Lease queue = session_.aql_queues->borrow();
    if (copying_)
      advance(false);
    session_.health().check();
    kernel_in_flight_.emplace(session_.agent);
    ScopeExit undo([&] { kernel_in_flight_.reset(); });
    queue->dispatch(static_cast<const Function &>(function), grid, arguments,
                    copying_ ? signal_ : hsa_signal_t{});
    undo.dismiss();
    kernel_ = std::move(queue);
    ++submitted_;
  }

  driver::Fence make_fence() override { return reinterpret_cast<driver::Fence>(new uint64_t(0)); }
  void destroy(driver::Fence fence) noexcept override { delete &work_before(fence); }
  void record(driver::Fence fence) override { work_before(fence) = submitted_; }

  bool reached(driver::Fence fence) override {
    while (finished_ < work_before(fence))
      if (!advance(false))
        return false;
    return true;
  }
  void await(driver::Fence fence) override { wait_until(work_before(fence)); }
  void finish() override { wait_until(submitted_); }

private:
  struct End {
    std::byte *bytes; // Null for pageable memory.
    const Agent *agent;
  };

  /// A copy that ROCr has been given. A fault of either end's agent may be its doing.
  struct Copy {
    Copy(const Agent &to, const Agent &from) noexcept : engine(from.is_gpu ? from : to), dst(to), src(from) {}

    const Agent &engine; // The agent that runs it.
    const Agent::InFlight dst, src;
  };

  static End end_of(const driver::Address &address, const driver::Address &other, size_t size) {
    if (address.host) {
      const Session &device = Session::of(other);
      return {device.address_for(device.agent, address.host, size), &host_end_for(device.agent)};
    }
    const Session &owner = Session::of(address);
    if (!other.host)
      owner.grant(address, size, Session::of(other).agent);
    return {bytes_of(address), &owner.agent};
  }

  // A GPU that is named for both ends copies with a kernel. With the CPU named, as HIP does it, the GPU
  // uses a DMA engine, and the CPU needs no access to its memory.
  static const Agent &host_end_for(const Agent &device) noexcept {
    return device.is_gpu ? *device.host : device;
  }

  void submit(const End &to, const End &from, size_t size) {
    api_.signal_store_screlease(signal_, 1);
    copying_.emplace(*to.agent, *from.agent);
    ScopeExit undo([&] { copying_.reset(); });
    api_.check(api_.amd_memory_async_copy(to.bytes, to.agent->handle, from.bytes, from.agent->handle, size, 0,
                                          nullptr, signal_),
               "hsa_amd_memory_async_copy of ", size, " bytes on ", session_.info().name);
    undo.dismiss();
    ++submitted_;
  }

  void fill_words(std::byte *bytes, uint32_t word, size_t size) const {
    const Agent::InFlight in_flight(session_.agent);
    api_.check(api_.amd_memory_fill(bytes, word, size / sizeof word), "hsa_amd_memory_fill of ", size,
               " bytes on ", session_.info().name);
  }

  /// ROCr's fill refuses virtual memory. This fills a small block, and then doubles what is done.
  void fill_by_copies(std::byte *bytes, uint32_t word, size_t size) {
    const Agent *const agent = &session_.agent;
    const size_t first = std::min<size_t>(size, MiB);
    const Allocation block(api_, session_.agent, first);
    fill_words(block.bytes(), word, first);
    submit({bytes, agent}, {block.bytes(), agent}, first);
    finish();
    for (size_t done = first; done < size; done *= 2) {
      submit({bytes + done, agent}, {bytes, agent}, std::min(done, size - done));
      finish();
    }
  }

  void wait_until(uint64_t count) {
    while (finished_ < count) // A wait may return early.
      advance(true);
  }

  /// Whether the oldest work that was running has finished. Throws if it has failed.
  bool advance(bool wait) {
    const hsa_signal_t signal = copying_ ? signal_ : kernel_->signal();
    const hsa_signal_value_t value = wait ? api_.signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_LT, 1,
                                                                       wait_ticks_, HSA_WAIT_STATE_BLOCKED)
                                          : api_.signal_load_scacquire(signal);
    const bool finished = copying_ ? settle_copy(value) : settle_kernel(value);
    finished_ += finished ? 1 : 0;
    return finished;
  }

  bool settle_copy(hsa_signal_value_t value) {
    if (value > 0 && !copying_->engine.faulted())
      return false;
    abandoned_ = abandoned_ || value > 0;
    if (value != 0)
      give_up(value > 0 ? "a GPU fault stopped a copy" : "an HSA copy failed");
    copying_.reset();
    return true;
  }

  bool settle_kernel(hsa_signal_value_t value) {
    if (const hsa_status_t error = kernel_->error(); error != HSA_STATUS_SUCCESS) {
      std::string cause;
      attempt([&] { cause = concat("a kernel failed with ", api_.describe(error)); });
      give_up(cause.c_str());
    }
    if (value > 0 && !session_.agent.faulted())
      return false;
    if (value != 0)
      give_up(value > 0 ? "a GPU fault stopped a kernel" : "a kernel failed");
    kernel_.reset();
    kernel_in_flight_.reset();
    return true;
  }

  /// A kernel behind a copy that has failed would wait for good, so its AQL queue goes too.
  [[noreturn]] void give_up(const char *cause) {
    if (kernel_)
      session_.aql_queues->discard(std::move(kernel_));
    kernel_in_flight_.reset();
    copying_.reset();
    finished_ = submitted_;
    session_.health().lose(cause).raise();
  }

  const Session &session_;
  const Api &api_;
  uint64_t wait_ticks_ = 0;
  hsa_signal_t signal_{};
  std::optional<Copy> copying_;
  AqlQueues::Lease kernel_; // Where a kernel is running, if one is.
  std::optional<Agent::InFlight> kernel_in_flight_;
  uint64_t submitted_ = 0;
  uint64_t finished_ = 0;
  bool abandoned_ = false;
};

} // namespace

std::unique_ptr<driver::Queue> Session::make_queue() { return std::make_unique<Queue>(*this); }

} // namespace ferry::hsa
