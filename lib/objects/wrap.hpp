// Memory that is not the library's, as a buffer.
#pragma once

#include "memory/pins.hpp"
#include "objects/buffer.hpp"

namespace ferry {

/// Host memory, or device memory that was adopted by its pointer. Both are tracked by their address.
class Wrap : public Buffer, private Retirement {
public:
  Wrap(Context &context, const driver::Address &at, size_t size, uint32_t flags, ReleaseFunction done);

protected:
  /// For part of a block. Unless `origin` is 0, the index has its poison, as for addresses from there on.
  Wrap(Context &context, TrackedBlock &block, size_t offset, size_t size, uint32_t flags,
       ReleaseFunction done, uint64_t origin);

private:
  [[nodiscard]] address_index::Entry index_entry() const noexcept;
  void last_release() noexcept override;
  Mark unfinished_work() override;
  bool retire(bool may_block) noexcept override;

  Ref<Context> owner_;
  const uint64_t context_id_;
  const ReleaseFunction release_;
  const bool indexed_;
  pins::Request pin_;
  LastUses uses_;
};

inline Ref<Buffer> wrap(Context &context, const driver::Address &at, size_t size, uint32_t flags,
                        ReleaseFunction release) {
  return make_ref<Wrap>(context, at, size, flags, release);
}

} // namespace ferry
