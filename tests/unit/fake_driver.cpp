#include "unit/fake_driver.hpp"

#include "objects/contexts.hpp"

#include <cstring>

namespace ferry::fake {
namespace {

/// A fence holds the number of commands that came before it.
size_t &position_of(driver::Fence fence) { return *reinterpret_cast<size_t *>(fence); }

std::byte *bytes_at(const driver::Address &address) {
  return address.host ? address.host : static_cast<std::byte *>(address.handle) + address.offset;
}

class Session final : public driver::Session, private driver::Toolchain {
public:
  Session(const ferry_device_info &info, Device &device)
      : driver::Session(info, device.traits.caps, no_numa_node), device_(device) {}
  ~Session() override { device_.closed = true; }

  driver::Memory allocate(size_t size) override { return {new std::byte[size], nullptr, size}; }
  void free_device(const driver::Memory &memory) noexcept override {
    delete[] static_cast<std::byte *>(memory.handle);
  }
  driver::Memory allocate_pinned(size_t size) override { return {nullptr, new std::byte[size], size}; }
  void free_pinned(const driver::Memory &memory) noexcept override { delete[] memory.host; }
  std::unique_ptr<driver::Queue> make_queue() override { return std::make_unique<Queue>(); }
  [[nodiscard]] driver::NativeContext native() const noexcept override { return {&device_}; }
  bool connect(driver::Session &) override { return device_.traits.connects; }
  driver::Toolchain &toolchain() override {
    if (!device_.traits.has_kernels)
      fail(FERRY_ERR_UNSUPPORTED, "no kernels");
    return *this;
  }

private:
  [[nodiscard]] driver::Language language() const noexcept override { return driver::Language::cuda; }
  [[nodiscard]] std::string_view prelude() const noexcept override { return {}; }
  std::string identity() override { fail(FERRY_ERR_UNSUPPORTED, "no compiler"); }
  driver::Binary compile(const driver::Source &) override { fail(FERRY_ERR_UNSUPPORTED, "no compiler"); }
  [[nodiscard]] std::optional<driver::Binary> built_in(std::string_view) const override {
    return driver::Binary();
  }
  std::unique_ptr<driver::Function> load(const driver::Binary &) override {
    auto function = std::make_unique<driver::Function>();
    function->limits.block = function->limits.threads[0] = 1024;
    return function;
  }

  Device &device_;
};

/// A Device serves as its own native context, which the library adopts.
struct Driver final : driver::Driver {
  static size_t ordinal_of(const Traits &traits) {
    return (traits.is_gpu ? 1 : 0) + (traits.other_vendor ? 2 : 0);
  }

  Driver() {
    devices.resize(4);
    for (const bool is_gpu : {false, true}) {
      for (const bool other_vendor : {false, true}) {
        ferry_device_info &info = devices[ordinal_of({.is_gpu = is_gpu, .other_vendor = other_vendor})];
        std::snprintf(info.driver, sizeof info.driver, "%s", other_vendor ? "other" : "fake");
        std::snprintf(info.name, sizeof info.name, "%s", other_vendor ? "other:0" : "fake:0");
        info.is_gpu = is_gpu ? 1 : 0;
        info.memory_bytes = info.max_alloc_bytes = GiB;
      }
    }
  }
  std::unique_ptr<driver::Session> open(const ferry_device_info &, bool) override {
    fail(FERRY_ERR_UNSUPPORTED, "a fake device can only be adopted");
  }
  std::unique_ptr<driver::Session> adopt(const ferry_device_info &info,
                                         driver::NativeContext native) override {
    return std::make_unique<Session>(info, *static_cast<Device *>(native.context));
  }
};

const driver::Loaded &loaded_driver() {
  static const driver::Backend backend{"fake", nullptr, nullptr};
  static const auto *const loaded =
      new driver::Loaded{&backend, std::make_unique<Driver>(), "", false, process::epoch()};
  return *loaded;
}

} // namespace

bool eventually(const std::function<bool()> &condition) {
  return poll_until(condition, after(std::chrono::minutes(1)));
}

// It can be destroyed on a library thread, where Catch2's macros may not be used.
Queue::~Queue() {
  if (live_fences_ != 0) {
    std::fputs("A queue was destroyed before its fences.\n", stderr);
    std::abort();
  }
}

void Queue::hold() {
  held_ = true;
  complete(0);
}

void Queue::complete(size_t count) {
  const std::lock_guard lock(mutex_);
  completed_ = count;
  completed_more_.notify_all();
}

void Queue::break_call(const std::string &name) {
  const std::lock_guard lock(mutex_);
  broken_.push_back(name);
}

std::string Queue::log() const {
  const std::lock_guard lock(mutex_);
  return log_.empty() ? "" : log_.substr(1);
}

size_t Queue::calls(const std::string &name) const {
  const std::lock_guard lock(mutex_);
  return calls_.contains(name) ? calls_.at(name) : 0;
}

std::unique_lock<std::mutex> Queue::enter(const std::string &name) {
  std::unique_lock lock(mutex_);
  ++calls_[name];
  if (std::find(broken_.begin(), broken_.end(), name) != broken_.end())
    fail(FERRY_ERR_DRIVER, name, " is broken");
  return lock;
}

void Queue::add_command(const char *name) {
  const auto lock = enter(name);
  log_ += concat(" ", name);
  ++commands_;
}

void Queue::copy(const driver::Address &dst, const driver::Address &src, size_t size) {
  add_command("copy");
  if (!held_)
    std::memcpy(bytes_at(dst), bytes_at(src), size);
}

driver::Fence Queue::make_fence() {
  const auto lock = enter("make_fence");
  ++live_fences_;
  return reinterpret_cast<driver::Fence>(new size_t(0));
}

void Queue::destroy(driver::Fence fence) noexcept {
  const std::lock_guard lock(mutex_);
  --live_fences_;
  delete &position_of(fence);
}

void Queue::record(driver::Fence fence) {
  const auto lock = enter("record");
  log_ += " record";
  position_of(fence) = commands_;
}

bool Queue::reached(driver::Fence fence) {
  const auto lock = enter("reached");
  return completed_ >= position_of(fence);
}

void Queue::await(driver::Fence fence) {
  auto lock = enter("await");
  completed_more_.wait(lock, [&] { return completed_ >= position_of(fence); });
}

void Queue::finish() {
  auto lock = enter("finish");
  completed_more_.wait(lock, [&] { return completed_ >= commands_; });
}

void Queue::follow(driver::Fence fence) {
  const auto lock = enter("follow");
  log_ += concat(" follow(", position_of(fence), ")");
}

Device::Device(const Traits &given)
    : traits(given), context_(contexts::adopt(loaded_driver(), {Driver::ordinal_of(given), {this}})) {}

Device::~Device() {
  attempt([&] { context_->sync(); });
  context_ = {};
  CHECK(eventually([&] { return closed.load(); }));
}

Ref<Buffer> Device::allocate(size_t size, bool pinned) const {
  return Buffer::allocate(*context_, size, pinned, nullptr, {});
}

Stream::Stream(const Device &device)
    : handle(ferry::Stream::make(device.context())), lane(handle->lane()),
      queue(static_cast<Queue &>(const_cast<driver::Queue &>(*lane.queue()))) {
  queue.hold();
}

Mark Stream::submit_copy(const Footprint &footprint, size_t bytes) const {
  const CommandOf<Copy> command{&handle->context(), Route::device, bytes, {}};
  if (!lane.submit_at_once("copy", footprint.uses, command))
    lane.submit({"copy", std::array<Command, 1>{command}, footprint.uses});
  return lane.tail();
}

Mark Stream::copy(const Buffer &buffer, Access access, size_t bytes) const {
  Footprint footprint;
  buffer.add_use(0, buffer.size(), access, footprint);
  return submit_copy(footprint, bytes);
}

Mark Stream::copy(size_t bytes) const { return submit_copy(Footprint(), bytes); }

Mark Stream::launch() const {
  static driver::Function function;
  const Command command{&handle->context(), Route::device, unknown_length, Launch{&function, {}, {}}, false};
  return lane.submit({"launch", {&command, 1}, {}});
}

} // namespace ferry::fake
