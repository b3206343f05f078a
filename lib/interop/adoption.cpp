#include "interop/adoption.hpp"

#include "objects/wrap.hpp"
#include "support/scope_exit.hpp"

#include <gpuferry/native.h>

namespace ferry {
namespace {

/// A block that other libraries know: by the range of its addresses, or by its handle as a range of one.
struct Known {
  uint64_t end;
  Context *context;
  TrackedBlock *block;
  Buffer *owner;        ///< The buffer that has a pool's block. Null for another library's object.
  size_t adoptions = 0; ///< Of such an object. The last to end frees the block.
  size_t unreleased = 0;
};

struct AdoptionTable {
  std::mutex mutex;
  std::map<uint64_t, Known> blocks;
};
constinit process::Global<AdoptionTable> adoption_table;

uint64_t number_of(const void *handle) noexcept { return reinterpret_cast<uintptr_t>(handle); }

/// Part of a known block.
class Adoption final : public Buffer, private Continuation {
public:
  /// Needs the table's lock.
  Adoption(Known &known, size_t offset, size_t size, uint32_t flags, ReleaseFunction done) noexcept
      : Buffer(*known.context, known.block, known.block->address() + offset, size, flags, false),
        context_(*known.context), owner_(known.owner ? Ref(*known.owner) : Ref<Buffer>()), known_(known),
        release_(done) {
    ++known.adoptions;
    ++known.unreleased;
  }

private:
  void last_release() noexcept override {
    revoke();
    {
      const std::lock_guard lock(adoption_table->mutex);
      --known_.unreleased;
    }
    run();
  }

  void run() noexcept override {
    if (!collected_ && attempt([&] { collect_uses(); })) {
      Workers::dispatchers().post(*this); // Out of memory: try again.
      return;
    }
    for (; uses_finished_ < uses_.size(); ++uses_finished_)
      if (suspend_until_finished(uses_[uses_finished_], Workers::dispatchers()))
        return;
    leave_table();
    const ReleaseFunction done = release_;
    const Ref<Context> context = context_; // The owner hears of the memory before it hears of the context.
    delete this;
    done.call();
  }

  void collect_uses() {
    Footprint footprint;
    add_use(0, size(), Access::write, footprint);
    footprint.collect(uses_);
    collected_ = true;
  }

  void leave_table() noexcept {
    std::unique_ptr<TrackedBlock> last;
    const std::lock_guard lock(adoption_table->mutex);
    if (--known_.adoptions == 0 && !owner_) {
      last.reset(block());
      adoption_table->blocks.erase(number_of(last->memory.handle));
    }
  }

  const Ref<Context> context_;
  const Ref<Buffer> owner_;
  Known &known_;
  const ReleaseFunction release_;
  Marks uses_;
  bool collected_ = false;
  size_t uses_finished_ = 0;
};

void check_context(const Known &known, const Context &context) {
  if (known.context != &context)
    fail(FERRY_ERR_CONTEXT_MISMATCH, "expected memory of ", context.description(),
         ", but it belongs to a buffer of ", known.context->description());
}

// The owner may have rewritten the object since its last buffer's work ended, before a library thread has
// noticed that end.
void lift_stale_poison(const Known &known) noexcept {
  if (known.owner || known.unreleased != 0)
    return;
  Allocation &record = known.block->allocation();
  if (const std::lock_guard lock(record.lock); record.hazards.any_pending().number == 0)
    record.poison->lift(Range::everything());
}

Ref<Buffer> adopt_object(Context &context, const driver::ForeignMemory &found, size_t size, uint32_t flags,
                         ReleaseFunction release) {
  const auto adopt = [&](Known &known) {
    return make_ref<Adoption>(known, found.address.offset, size, flags, release);
  };
  const uint64_t key = number_of(found.address.handle);
  const std::lock_guard lock(adoption_table->mutex);
  if (const auto entry = adoption_table->blocks.find(key); entry != adoption_table->blocks.end()) {
    check_context(entry->second, context);
    lift_stale_poison(entry->second);
    return adopt(entry->second);
  }

  driver::Session &session = context.session();
  const driver::Memory memory{found.address.handle, nullptr, found.object_size};
  auto record =
      make_ref<Allocation>(context.id(), Ref(session.health()), session.caps().whole_object_hazards);
  session.retain(memory);
  ScopeExit let_go([&] { session.free_device(memory); });
  auto block = std::make_unique<TrackedBlock>(session, false, memory, std::move(record));
  let_go.dismiss();
  Known &known =
      adoption_table->blocks.emplace(key, Known{key + 1, &context, block.get(), nullptr}).first->second;
  ScopeExit undo([&] { adoption_table->blocks.erase(key); });
  Ref<Buffer> buffer = adopt(known);
  undo.dismiss();
  static_cast<void>(block.release()); // NOLINT(bugprone-unused-return-value): the table has it.
  return buffer;
}

Ref<Buffer> adopt_pointer(Context &context, const driver::Address &address, size_t size, uint32_t flags,
                          ReleaseFunction release) {
  const Range range{address.offset, address.offset + size};
  {
    const std::lock_guard lock(adoption_table->mutex);
    const auto entry = first_ending_after(adoption_table->blocks, range.begin);
    if (entry != adoption_table->blocks.end() && entry->first <= range.begin) {
      auto &[start, known] = *entry;
      check_context(known, context);
      if (context.caps().memory_objects)
        fail(FERRY_ERR_INVALID, "native is a memory object, not a pointer; leave out FERRY_BUFFER_USM");
      driver::check_within({start, known.end}, range);
      return make_ref<Adoption>(known, range.begin - start, size, flags, release);
    }
  }
  return wrap_device_memory(context, address, size, flags, release);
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

void note_lent(Buffer &buffer, TrackedBlock &block) {
  Context &context = buffer.context();
  const bool object = context.caps().memory_objects;
  const uint64_t key =
      number_of(object ? block.memory.handle : context.session().native_pointer(block.address()));
  const std::lock_guard lock(adoption_table->mutex);
  // An adopted block is there already, and stays as it is.
  if (adoption_table->blocks
          .try_emplace(key, Known{key + (object ? 1 : block.memory.size), &context, &block, &buffer.root()})
          .second)
    block.lent_as = key;
}

} // namespace

Ref<Buffer> adopt_memory(Context &context, void *native, size_t size, uint32_t flags,
                         ReleaseFunction release) {
  const auto wrap_host = [&](void *host, uint32_t more) {
    return wrap(context, static_cast<std::byte *>(host), size, flags | more, release.function, release.user);
  };
  if (context.caps().host_memory)
    return wrap_host(native, 0);
  if (size == 0)
    return wrap_device_memory(context, {nullptr, &context.session()}, 0, flags, release);
  const driver::ForeignMemory found =
      context.session().find_memory(native, size, (flags & FERRY_BUFFER_USM) != 0);
  if (found.address.host)
    return wrap_host(found.address.host, FERRY_BUFFER_PINNED);
  return found.address.handle ? adopt_object(context, found, size, flags, release)
                              : adopt_pointer(context, found.address, size, flags, release);
}

NativeMemory lend(Buffer &buffer) {
  const driver::Address &address = buffer.address();
  if (buffer.size() == 0 && !buffer.block())
    return {};
  if (buffer.on_host())
    return {lend_host_memory(buffer)};
  if (TrackedBlock *block = buffer.block(); block && block->lent_as == 0)
    note_lent(buffer, *block);
  if (address.handle && buffer.context().caps().memory_objects)
    return {address.handle, address.offset};
  return {buffer.context().session().native_pointer(address)};
}

void forget_lent(TrackedBlock &block) noexcept {
  const std::lock_guard lock(adoption_table->mutex);
  adoption_table->blocks.erase(block.lent_as.exchange(0));
}

} // namespace ferry
