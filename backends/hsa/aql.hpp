// The hardware's queues, through which kernels are dispatched.
#pragma once

#include "hsa/function.hpp"
#include "hsa/host_memory.hpp"

#include <condition_variable>

namespace ferry::hsa {

/// It runs one kernel at a time, so one signal and one argument block will do, and an error is that
/// kernel's alone. Destroying it stops whatever it has been given.
class AqlQueue {
public:
  AqlQueue(const Api &api, HostMemory &memory, const Agent &agent);
  AqlQueue(const AqlQueue &) = delete;
  AqlQueue &operator=(const AqlQueue &) = delete;
  ~AqlQueue();

  /// The kernel starts once `after` is 0, unless that is no signal. The last one must have finished.
  /// If this throws, the hardware has been given nothing.
  void dispatch(const Function &function, const driver::Grid &grid,
                std::span<const driver::Argument> arguments, hsa_signal_t after);

  /// It becomes 0 when the kernel has finished.
  [[nodiscard]] hsa_signal_t signal() const noexcept { return signal_; }
  /// Why ROCr has stopped the queue, if it has. The signal then never completes.
  [[nodiscard]] hsa_status_t error() const noexcept { return error_.load(std::memory_order_acquire); }

private:
  void reserve_arguments(size_t size);
  void push(const void *packet, hsa_packet_type_t type, uint16_t setup) noexcept;

  const Api &api_;
  HostMemory &memory_;
  const Agent &agent_;
  hsa_signal_t signal_{};
  hsa_queue_t *queue_ = nullptr;
  std::atomic<hsa_status_t> error_{HSA_STATUS_SUCCESS};
  std::byte *arguments_ = nullptr;
  size_t capacity_ = 0;
};

/// Those of one GPU, which its contexts share. They are made as launches need them.
class AqlQueues {
  struct GiveBack {
    void operator()(AqlQueue *queue) const noexcept { owner->give_back(queue); }
    AqlQueues *owner;
  };

public:
  /// A GPU runs few queues at once, for all processes together, and slows down when there are more.
  static constexpr size_t limit = 4;
  using Lease = std::unique_ptr<AqlQueue, GiveBack>;

  AqlQueues(const Api &api, HostMemory &memory, const Agent &agent) noexcept
      : api_(api), memory_(memory), agent_(agent) {}

  /// Waits while all are running kernels.
  Lease borrow();
  /// For one whose kernel will never finish.
  void discard(Lease lease) noexcept;

private:
  /// Null frees the place of one that is gone.
  void give_back(AqlQueue *queue) noexcept;

  const Api &api_;
  HostMemory &memory_;
  const Agent &agent_;
  std::mutex mutex_;
  std::condition_variable returned_;
  std::array<std::unique_ptr<AqlQueue>, limit> idle_;
  size_t idle_count_ = 0;
  size_t borrowed_ = 0;
};

} // namespace ferry::hsa
