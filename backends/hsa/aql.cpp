#include "hsa/aql.hpp"

#include "os/process.hpp"
#include "support/scope_exit.hpp"

#include <cstring>

namespace ferry::hsa {
namespace {

constexpr size_t packet_bytes = 64;
constexpr uint32_t min_packets = 64;
constexpr size_t min_argument_bytes = 4096;

} // namespace

AqlQueue::AqlQueue(const Api &api, HostMemory &memory, const Agent &agent)
    : api_(api), memory_(memory), agent_(agent) {
  const uint32_t packets = std::max(min_packets, agent.attribute<uint32_t>(HSA_AGENT_INFO_QUEUE_MIN_SIZE));
  api.check(api.signal_create(0, 0, nullptr, &signal_), "hsa_signal_create");
  ScopeExit undo([&] { api.signal_destroy(signal_); });
  // Without a callback ROCr aborts on an error.
  const auto on_error = [](hsa_status_t code, hsa_queue_t *, void *self) {
    static_cast<AqlQueue *>(self)->error_.store(code, std::memory_order_release);
  };
  api.check(api.queue_create(agent.handle, packets, HSA_QUEUE_TYPE_SINGLE, on_error, this, UINT32_MAX,
                             UINT32_MAX, &queue_),
            "hsa_queue_create");
  undo.dismiss();
}

AqlQueue::~AqlQueue() {
  api_.queue_destroy(queue_); // First: until then the hardware may use the rest.
  api_.signal_destroy(signal_);
  if (arguments_)
    memory_.free(arguments_);
}

void AqlQueue::reserve_arguments(size_t size) {
  if (arguments_ && size <= capacity_)
    return;
  if (agent_.host->kernarg_pool.handle == 0)
    fail(FERRY_ERR_UNSUPPORTED, "ROCr has no memory pool for kernel arguments");
  size = std::max(size, min_argument_bytes);
  std::byte *const old = std::exchange(arguments_, memory_.allocate(agent_.host->kernarg_pool, size));
  capacity_ = size;
  if (old)
    memory_.free(old);
}

void AqlQueue::dispatch(const Function &function, const driver::Grid &grid,
                        std::span<const driver::Argument> arguments, hsa_signal_t after) {
  reserve_arguments(function.argument_bytes());
  function.write_arguments(arguments_, grid, arguments, queue_);
  api_.signal_store_screlease(signal_, 1);
  if (after.handle != 0) {
    hsa_barrier_and_packet_t barrier{};
    barrier.dep_signal[0] = after;
    push(&barrier, HSA_PACKET_TYPE_BARRIER_AND, 0);
  }
  hsa_kernel_dispatch_packet_t packet = function.packet(grid);
  packet.kernarg_address = arguments_;
  packet.completion_signal = signal_;
  push(&packet, HSA_PACKET_TYPE_KERNEL_DISPATCH, packet.setup);
}

void AqlQueue::push(const void *packet, hsa_packet_type_t type, uint16_t setup) noexcept {
  const uint64_t index = api_.queue_add_write_index_relaxed(queue_, 1);
  // The slot's last packet finished long ago, but only the read index says that it may be written.
  for (const Backoff backoff; index - api_.queue_load_read_index_scacquire(queue_) >= queue_->size;
       backoff.pause())
    if (error() != HSA_STATUS_SUCCESS || agent_.faulted())
      return; // Whoever waits for the kernel finds that too.
  // Copy engines and the host are outside the GPU's caches, so both fences are of system scope.
  const uint32_t header = type << HSA_PACKET_HEADER_TYPE | 1U << HSA_PACKET_HEADER_BARRIER |
                          HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
                          HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
  // The hardware may read the packet as soon as it has a type, doorbell or not, so the header goes last.
  auto *slot = static_cast<uint32_t *>(queue_->base_address) + index % queue_->size * (packet_bytes / 4);
  std::memcpy(slot + 1, static_cast<const std::byte *>(packet) + sizeof header, packet_bytes - sizeof header);
  __atomic_store_n(slot, header | uint32_t{setup} << 16, __ATOMIC_RELEASE);
  api_.signal_store_screlease(queue_->doorbell_signal, static_cast<hsa_signal_value_t>(index));
}

AqlQueues::Lease AqlQueues::borrow() {
  std::unique_lock lock(mutex_);
  process::wait(returned_, lock, [&] { return borrowed_ < limit; });
  ++borrowed_;
  std::unique_ptr<AqlQueue> queue = idle_count_ > 0 ? std::move(idle_[--idle_count_]) : nullptr;
  lock.unlock();
  ScopeExit undo([&] { give_back(nullptr); });
  if (queue && queue->error() != HSA_STATUS_SUCCESS)
    queue.reset();
  if (!queue)
    queue = std::make_unique<AqlQueue>(api_, memory_, agent_);
  undo.dismiss();
  return {queue.release(), GiveBack{this}};
}

void AqlQueues::discard(Lease lease) noexcept {
  delete lease.release();
  give_back(nullptr);
}

void AqlQueues::give_back(AqlQueue *queue) noexcept {
  const std::lock_guard lock(mutex_);
  if (queue)
    idle_[idle_count_++].reset(queue);
  --borrowed_;
  returned_.notify_one();
}

} // namespace ferry::hsa
