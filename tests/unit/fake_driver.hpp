// A driver whose queues record their calls, and whose work ends when the test says so.
#pragma once

#include "objects/buffer.hpp"
#include "support/catch.hpp"

#include <condition_variable>

namespace ferry::fake {

/// Polls until `condition` holds, which takes a library thread. False if it still does not after a minute.
bool eventually(const std::function<bool()> &condition);

/// Until hold() is called, it copies at once. From then on it moves no bytes, and its commands (copies, fills
/// and launches) end only through complete().
class Queue final : public driver::Queue {
public:
  ~Queue() override;

  void hold();
  /// Ends the first `count` commands of the queue's life, even those that are yet to come.
  void complete(size_t count = SIZE_MAX);
  /// From now on, every call of that name throws FERRY_ERR_DRIVER.
  void break_call(const std::string &name);

  /// The commands, records and follows so far, such as "copy record launch". "follow(2)" waits for a fence
  /// that was recorded after two commands.
  [[nodiscard]] std::string log() const;
  /// How often that function has been called.
  [[nodiscard]] size_t calls(const std::string &name) const;

  void copy(const driver::Address &dst, const driver::Address &src, size_t size) override;
  void fill(const driver::Address &, size_t, const std::byte *, size_t) override { add_command("fill"); }
  void launch(driver::Function &, const driver::Grid &, std::span<const driver::Argument>) override {
    add_command("launch");
  }
  driver::Fence make_fence() override;
  void destroy(driver::Fence fence) noexcept override;
  void record(driver::Fence fence) override;
  bool reached(driver::Fence fence) override;
  void await(driver::Fence fence) override;
  void finish() override;
  void follow(driver::Fence fence) override;

private:
  std::unique_lock<std::mutex> enter(const std::string &name);
  void add_command(const char *name);

  mutable std::mutex mutex_;
  std::condition_variable completed_more_;
  std::map<std::string, size_t> calls_;
  std::vector<std::string> broken_;
  std::string log_;
  size_t commands_ = 0;
  size_t completed_ = SIZE_MAX;
  size_t live_fences_ = 0;
  std::atomic<bool> held_ = false;
};

/// What a Device can do.
struct Traits {
  driver::Caps caps{.queued = true};
  bool is_gpu = true;
  bool has_kernels = false; ///< The library's built-in ones. They do nothing.
  bool connects = false;    ///< To other devices, for peer copies.
  bool other_vendor = false;
};

/// A context on a device of its own. Declare it before its streams and buffers.
class Device {
public:
  explicit Device(const Traits &given = {});
  Device(const Device &) = delete;
  Device &operator=(const Device &) = delete;
  ~Device();

  [[nodiscard]] Context &context() const noexcept { return *context_; }
  [[nodiscard]] Ref<Buffer> allocate(size_t size, bool pinned = false) const;

  const Traits traits;
  std::atomic<bool> closed = false;

private:
  Ref<Context> context_;
};

/// A stream whose queue is held.
class Stream {
public:
  explicit Stream(const Device &device);
  Stream(const Stream &) = delete;
  Stream &operator=(const Stream &) = delete;
  ~Stream() { queue.complete(); }

  /// Submits a copy of that length, which is ordered as that access to all of `buffer`.
  Mark copy(const Buffer &buffer, Access access, size_t bytes = 64) const;
  /// The same, with no memory to order it by.
  Mark copy(size_t bytes = 64) const;
  Mark launch() const;
  /// Whether the work is known to have finished, once the queue has been asked.
  [[nodiscard]] bool finished(Mark mark) const { return lane.poll(mark.number); }

  const Ref<ferry::Stream> handle;
  Lane &lane;
  Queue &queue;

private:
  Mark submit_copy(const Footprint &footprint, size_t bytes) const;
};

} // namespace ferry::fake
