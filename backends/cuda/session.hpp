// A CUDA context and its memory.
#pragma once

#include "cuda/api.hpp"
#include "driver/driver.hpp"

namespace ferry::cuda {

inline CUdeviceptr pointer_of(const driver::Address &address) noexcept {
  return reinterpret_cast<CUdeviceptr>(address.handle) + address.offset;
}

class Session final : public driver::Session {
public:
  /// The device's primary context, unless `exclusive`.
  Session(const Api &cuda, CUdevice device, const ferry_device_info &info, bool exclusive);
  ~Session() override;

  driver::Memory allocate(size_t size) override;
  void free_device(const driver::Memory &memory) noexcept override;
  driver::Memory allocate_pinned(size_t size) override;
  void free_pinned(const driver::Memory &memory) noexcept override;
  /// Everything is pinned as PORTABLE, which holds for all contexts.
  [[nodiscard]] const void *pin_domain() const noexcept override { return &cu; }
  driver::Pinning pin(std::byte *host, size_t size) override;
  void unpin(std::byte *host) noexcept override;
  std::unique_ptr<driver::Queue> make_queue() override;
  driver::Toolchain &toolchain() override { return *toolchain_; }
  bool connect(driver::Session &other) override;

  [[nodiscard]] CUcontext context() const noexcept { return context_; }
  [[nodiscard]] int attribute(CUdevice_attribute which) const;

  void check(CUresult code, const auto &...call) const {
    if (code != CUDA_SUCCESS) [[unlikely]]
      cu.raise(code, concat(call..., " on ", info().name), &health());
  }

  /// Makes the context current for its own lifetime.
  class Current {
  public:
    explicit Current(const Session &session) : cu_(session.cu) {
      CUcontext before = nullptr;
      pushed_ = cu_.CtxGetCurrent(&before) != CUDA_SUCCESS || before != session.context_;
      if (pushed_)
        session.check(cu_.CtxPushCurrent(session.context_), "cuCtxPushCurrent");
    }
    Current(const Current &) = delete;
    Current &operator=(const Current &) = delete;
    ~Current() {
      if (CUcontext popped = nullptr; pushed_)
        cu_.CtxPopCurrent(&popped);
    }

  private:
    const Api &cu_;
    bool pushed_;
  };

  /// Makes a call that frees something. There is no one to tell if it fails.
  void dispose(const auto &call) const noexcept {
    attempt([&] {
      const Current current(*this);
      call();
    });
  }

  const Api &cu;

private:
  [[nodiscard]] std::unique_ptr<driver::Toolchain> make_toolchain() const;
  bool pinned_as_one(std::byte *host, size_t size) const noexcept;
  bool open_to(const Session &other);

  const CUdevice device_;
  const bool exclusive_;
  const std::unique_ptr<driver::Toolchain> toolchain_ = make_toolchain();
  CUcontext context_ = nullptr;
};

} // namespace ferry::cuda
