#include "interop/exports.hpp"

#include "support/scope_exit.hpp"

namespace ferry::exports {
namespace {

struct ExportTable {
  std::mutex mutex;
  std::map<FileOffer::Id, Buffer *> buffers;
};
constinit process::Global<ExportTable> export_table;

void check_can_share(const Context &context) {
  if (context.caps().share_unit == 0)
    fail(FERRY_ERR_UNSUPPORTED, context.info().name,
         " cannot share device memory between processes; allocate ",
         "host memory with FERRY_BUFFER_SHAREABLE | FERRY_BUFFER_PINNED, and copy through that");
}

/// Shared memory, pinned if that is asked for and can be done.
class HostPages final : public TrackedBlock::Source {
public:
  HostPages(driver::Session &session, const File &file, size_t size, bool pin)
      : session_(session), pages_(file, size) {
    if (pin && session.caps().can_pin) {
      const PreferNode nearby(session.numa_node());
      pinned_ = session.pin(bytes(), size) == driver::Pinning::ours;
    }
  }
  ~HostPages() override {
    if (pinned_)
      session_.unpin(bytes());
  }

  [[nodiscard]] std::byte *bytes() const noexcept { return pages_.bytes(); }
  [[nodiscard]] bool pinned() const noexcept { return pinned_; }

private:
  driver::Session &session_;
  const SharedPages pages_;
  bool pinned_ = false;
};

struct Parts {
  Context &context;
  bool pinned;
  std::unique_ptr<OfferedFile> file{};
  driver::SharedHandle handle{};
  TrackedBlock *block = nullptr;

  [[nodiscard]] bool on_host() const noexcept { return pinned || context.caps().host_memory; }
  /// Memory that could not be pinned is used as a wrap is.
  [[nodiscard]] bool pageable() const noexcept {
    return pinned && !block->pinned() && !context.caps().host_memory;
  }
  [[nodiscard]] Pool &pool() const noexcept { return context.allocator(pinned).pool(); }

  std::unique_ptr<Block> make_block(size_t size) {
    driver::Session &session = context.session();
    auto allocation = make_ref<Allocation>(make_ref<Poison>(Ref(session.health())));
    file.reset();
    file = std::make_unique<OfferedFile>(on_host() ? size : 0);
    if (on_host()) {
      auto pages = std::make_unique<HostPages>(session, file->file(), size, pinned);
      const driver::Memory memory{nullptr, pages->bytes(), size};
      const bool locked = pages->pinned();
      return std::make_unique<TrackedBlock>(session, locked, memory, std::move(allocation), std::move(pages));
    }
    const driver::Memory memory = session.allocate(size);
    ScopeExit undo([&] { session.free_device(memory); });
    handle = session.share(memory);
    auto made = std::make_unique<TrackedBlock>(session, false, memory, std::move(allocation));
    undo.dismiss();
    return made;
  }
};

class Export final : public Buffer, private Job {
public:
  Export(Parts &&parts, size_t size) noexcept
      : Buffer(parts.context, parts.pageable() ? nullptr : parts.block, parts.block->address(), size,
               FERRY_BUFFER_SHAREABLE | (parts.pinned ? FERRY_BUFFER_PINNED : 0), parts.pageable()),
        owner_(parts.context), parts_(std::move(parts)) {}

  [[nodiscard]] const FileOffer &offer() const noexcept { return parts_.file->offer(); }

  [[nodiscard]] Ticket describe(const Buffer &part) const noexcept {
    return {.file = offer(),
            .block_size = parts_.block->memory.size,
            .offset = on_host() ? static_cast<uint64_t>(part.address().host - address().host)
                                : part.address().offset,
            .size = part.size(),
            .flags = part.flags() & (FERRY_BUFFER_PINNED | FERRY_BUFFER_READ_ONLY),
            .on_device = on_host() ? 0U : 1U,
            .device = DeviceIdentity::of(context().info()),
            .handle = parts_.handle};
  }

private:
  void last_release() noexcept override {
    if (!leave_table()) {
      release();
      return;
    }
    revoke();
    if (parts_.block->lent)
      parts_.block->forget_lent(*parts_.block);
    parts_.file->withdraw();
    // Importers' mappings keep host memory by themselves. Freeing device memory under them is undefined.
    if (on_host() || parts_.file->unused(false))
      end();
    else
      Workers::dispatchers().post(*this);
  }

  /// Buffer::release() does not count the last reference down, so find() may have taken another since.
  bool leave_table() noexcept {
    const std::lock_guard lock(export_table->mutex);
    if (references() > 1)
      return false;
    export_table->buffers.erase(offer().id);
    return true;
  }

  // The wait is for other processes' code, which may take for ever.
  void run() noexcept override {
    Workers::call_user([&] { parts_.file->unused(true); }, nullptr);
    if (process::stopped())
      process::abandon(this);
    else
      end();
  }

  void end() noexcept {
    parts_.pool().give(*parts_.block);
    delete this;
  }

  const Ref<Context> owner_;
  const Parts parts_;
};

} // namespace

Ref<Buffer> allocate(Context &context, size_t size, bool pinned, Pool::WaitPolicy policy) {
  Parts parts{context, pinned};
  if (!parts.on_host())
    check_can_share(context);
  ExportTable &known = *export_table;
  const size_t unit = parts.on_host() ? static_cast<size_t>(getpagesize()) : context.caps().share_unit;
  const size_t whole_units = std::max(size, ((std::max<size_t>(size, 1) - 1) | (unit - 1)) + 1);
  parts.block = &static_cast<TrackedBlock &>(
      parts.pool().take_special(whole_units, policy, [&](size_t bytes) { return parts.make_block(bytes); }));

  ScopeExit undo([&] { parts.pool().give(*parts.block); });
  if (parts.pageable())
    parts.block->publish();
  Ref<Export> buffer = make_ref<Export>(std::move(parts), size);
  undo.dismiss();
  const std::lock_guard lock(known.mutex);
  known.buffers.emplace(buffer->offer().id, buffer.get());
  return buffer;
}

Ticket describe(Buffer &buffer) {
  if (const auto *whole = dynamic_cast<Export *>(&buffer.root()))
    return whole->describe(buffer);
  buffer.check_not_file("be exported");
  if (!buffer.on_host())
    check_can_share(buffer.context());
  fail(FERRY_ERR_INVALID,
       "the buffer was not allocated with FERRY_BUFFER_SHAREABLE in this process; copy it ",
       "to one that was or, if it is imported, pass on its ticket");
}

Ref<Buffer> find(const Ticket &ticket) {
  const std::lock_guard lock(export_table->mutex);
  const auto entry = export_table->buffers.find(ticket.file.id);
  return Ref<Buffer>::adopt(
      entry != export_table->buffers.end() && entry->second->try_retain() ? entry->second : nullptr);
}

} // namespace ferry::exports
