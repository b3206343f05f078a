#include "interop/adoption.hpp"

#include "objects/wrap.hpp"
#include "support/scope_exit.hpp"

#include <gpuferry/native.h>

namespace ferry {

/// A block that other libraries know: by the range of its addresses, or by its handle as a range of one.
struct KnownBlock {
  Range name;
  Context *context;
  TrackedBlock *block;
  Buffer *owner;        ///< The buffer that has a pool's block. Null for another library's object.
  uint64_t origin = 0;  ///< The made-up address at which its poison is kept, as it has no real one.
  size_t adoptions = 0; ///< The last to end frees the object's block.

  [[nodiscard]] address_index::Entry index_entry() noexcept { return {.range = name, .known = this}; }
};

namespace {

struct Adoptions {
  std::mutex mutex; // For every KnownBlock.
  uint64_t next_origin = 0;
  /// The addresses of objects that are no longer adopted, by handle, for as long as their poison lasts.
  std::map<uint64_t, Range> poisoned;
};
constinit process::Global<Adoptions> adoptions;

uint64_t number_of(const void *handle) noexcept { return reinterpret_cast<uintptr_t>(handle); }

/// Part of a known block.
class Adoption final : public Wrap {
public:
  /// Needs the lock.
  Adoption(KnownBlock &known, size_t offset, size_t size, uint32_t flags, ReleaseFunction done)
      : Wrap(*known.context, *known.block, offset, size, flags, done, known.origin),
        lender_(known.owner ? Ref(*known.owner) : Ref<Buffer>()), known_(known) {
    ++known.adoptions;
  }

  ~Adoption() override {
    std::unique_ptr<TrackedBlock> last;
    const std::lock_guard lock(adoptions->mutex);
    if (--known_.adoptions != 0 || lender_)
      return;
    const std::unique_ptr<KnownBlock> known(&known_);
    last.reset(known->block);
    address_index::remove(known->index_entry());
    const Range bytes{known->origin, known->origin + last->memory.size};
    if (address_index::poison().find(bytes, true, {call_epoch}))
      attempt([&] { adoptions->poisoned[known->name.begin] = bytes; });
  }

private:
  const Ref<Buffer> lender_;
  KnownBlock &known_;
};

void check_context(const KnownBlock &known, const Context &context) {
  if (known.context != &context)
    fail(FERRY_ERR_CONTEXT_MISMATCH, "expected memory of ", context.description(),
         ", but it belongs to a buffer of ", known.context->description());
}

/// In a quarter of the address space that no pointer is in. Needs the lock.
uint64_t origin_for(uint64_t handle, size_t size) {
  if (!address_index::poison().any())
    adoptions->poisoned.clear();
  if (const auto earlier = adoptions->poisoned.extract(handle);
      earlier && earlier.mapped().end - earlier.mapped().begin == size)
    return earlier.mapped().begin;
  constexpr uint64_t quarter = uint64_t{1} << 62;
  return 2 * quarter + std::exchange(adoptions->next_origin, (adoptions->next_origin + size) % quarter);
}

Ref<Buffer> adopt_object(Context &context, const driver::ForeignMemory &found, size_t size, uint32_t flags,
                         ReleaseFunction release) {
  const uint64_t handle = number_of(found.address.handle);
  const std::lock_guard lock(adoptions->mutex);
  if (KnownBlock *known = address_index::known_at(handle)) {
    check_context(*known, context);
    return make_ref<Adoption>(*known, found.address.offset, size, flags, release);
  }

  driver::Session &session = context.session();
  const driver::Memory memory{found.address.handle, nullptr, found.object_size};
  auto allocation = make_ref<Allocation>(Ref(address_index::poison()), session.caps().whole_object_hazards);
  session.retain(memory);
  ScopeExit let_go([&] { session.free_device(memory); });
  auto block = std::make_unique<TrackedBlock>(session, false, memory, std::move(allocation));
  let_go.dismiss();
  auto known = std::make_unique<KnownBlock>(
      KnownBlock{{handle, handle + 1}, &context, block.get(), nullptr, origin_for(handle, memory.size)});
  address_index::add(known->index_entry());
  ScopeExit undo([&] { address_index::remove(known->index_entry()); });
  Ref<Buffer> buffer = make_ref<Adoption>(*known, found.address.offset, size, flags, release);
  undo.dismiss();
  std::ignore = std::pair(block.release(), known.release()); // The last adoption frees them.
  return buffer;
}

Ref<Buffer> adopt_pointer(Context &context, const driver::Address &address, size_t size, uint32_t flags,
                          ReleaseFunction release) {
  const std::lock_guard lock(adoptions->mutex);
  KnownBlock *const known = address_index::known_at(address.offset);
  if (!known)
    return wrap(context, address, size, flags, release);
  check_context(*known, context);
  if (context.caps().memory_objects)
    fail(FERRY_ERR_INVALID, "native is a memory object, not a pointer; leave out FERRY_BUFFER_USM");
  driver::check_within(known->name, {address.offset, address.offset + size});
  return make_ref<Adoption>(*known, address.offset - known->name.begin, size, flags, release);
}

void *lend_host_memory(Buffer &buffer) {
  Context &context = buffer.context();
  const bool pinned = (buffer.flags() & FERRY_BUFFER_PINNED) != 0 && context.caps().can_pin;
  void *pointer = pinned || context.caps().host_memory
                      ? context.session().native_pointer({buffer.host_pointer()})
                      : nullptr;
  if (!pointer)
    fail(FERRY_ERR_UNSUPPORTED, "the buffer is host memory that the calls of ", context.info().name,
         " cannot name; use ferry_buffer_host_pointer, or copy it to device memory");
  return pointer;
}

void forget_lent(TrackedBlock &block) noexcept {
  const std::lock_guard lock(adoptions->mutex);
  const std::unique_ptr<KnownBlock> known(block.lent.exchange(nullptr));
  address_index::remove(known->index_entry());
}

void note_lent(Buffer &buffer, TrackedBlock &block) {
  Context &context = buffer.context();
  const bool object = context.caps().memory_objects;
  const uint64_t name =
      number_of(object ? block.memory.handle : context.session().native_pointer(block.address()));
  const std::lock_guard lock(adoptions->mutex);
  if (address_index::known_at(name)) // It has been lent already, or was adopted.
    return;
  auto known = std::make_unique<KnownBlock>(
      KnownBlock{{name, name + (object ? 1 : block.memory.size)}, &context, &block, &buffer.root()});
  address_index::add(known->index_entry());
  block.forget_lent = forget_lent;
  block.lent = known.release();
}

} // namespace

Ref<Buffer> adopt_memory(Context &context, void *native, size_t size, uint32_t flags,
                         ReleaseFunction release) {
  const auto wrap_host = [&](void *host, uint32_t more) {
    return wrap(context, {static_cast<std::byte *>(host)}, size, flags | more, release);
  };
  if (context.caps().host_memory)
    return wrap_host(native, 0);
  if (size == 0)
    return wrap(context, {nullptr, &context.session()}, 0, flags, release);
  const driver::ForeignMemory found =
      context.session().find_memory(native, size, (flags & FERRY_BUFFER_USM) != 0);
  if (found.address.host)
    return wrap_host(found.address.host, FERRY_BUFFER_PINNED);
  return found.address.handle ? adopt_object(context, found, size, flags, release)
                              : adopt_pointer(context, found.address, size, flags, release);
} // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): the caller gets the reference.

NativeMemory lend(Buffer &buffer) {
  buffer.check_not_file("be named by a vendor's calls");
  const driver::Address &address = buffer.address();
  if (buffer.size() == 0 && !buffer.block())
    return {};
  if (buffer.on_host())
    return {lend_host_memory(buffer)};
  if (TrackedBlock *block = buffer.block(); block && !block->lent)
    note_lent(buffer, *block);
  if (address.handle && buffer.context().caps().memory_objects)
    return {address.handle, address.offset};
  return {buffer.context().session().native_pointer(address)};
}

} // namespace ferry
