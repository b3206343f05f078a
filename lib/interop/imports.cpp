#include "interop/imports.hpp"

#include "interop/exports.hpp"
#include "objects/contexts.hpp"
#include "objects/wrap.hpp"
#include "support/scope_exit.hpp"

namespace ferry {
namespace {

class Attachment;

struct ImportTable {
  std::mutex mutex;
  std::map<FileOffer::Id, Attachment> attachments;
};
constinit process::Global<ImportTable> import_table;

Ref<Context> context_of_device(const DeviceIdentity &wanted) {
  for (const ferry_device_info &device : driver::require(wanted.driver.data()).devices())
    if (DeviceIdentity::of(device) == wanted)
      return contexts::open(device.name, false);
  fail(FERRY_ERR_NO_DEVICE, "the ticket is for memory of ", wanted.description(), ", which this process ",
       "cannot see; check CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES");
}

void check_same(const Context *given, const Context &holder) {
  if (given && given != &holder)
    fail(FERRY_ERR_CONTEXT_MISMATCH, "expected ", holder.description(), ", in which this process has that ",
         "device memory already, but got ", given->description());
}

/// A block, mapped once however often it is imported. Its buffers are wraps, which are ordered by address.
class Attachment final : private Job {
public:
  /// The caller must leave().
  static Attachment &join(const Ticket &ticket) {
    const std::lock_guard lock(import_table->mutex);
    Attachment &attachment = import_table->attachments.try_emplace(ticket.file.id, ticket).first->second;
    ++attachment.users_;
    return attachment;
  }

  explicit Attachment(const Ticket &ticket) noexcept : id_(ticket.file.id), size_(ticket.block_size) {}

  /// The result leaves for the caller, when it has been released and its work has finished.
  Ref<Buffer> open(Context *given, const Ticket &ticket, uint32_t flags) {
    auto file = std::make_unique<TakenFile>(ticket.file, ticket.on_device ? 0 : ticket.block_size);
    if (ticket.block_size != size_)
      fail(FERRY_ERR_INVALID, "the ticket is damaged: it tells of ", ticket.block_size,
           " bytes, but there are ", size_);
    const ReleaseFunction done{[](void *self) { static_cast<Attachment *>(self)->leave(); }, this};
    const std::lock_guard lock(changing_);
    if (!ticket.on_device) {
      const Ref<Context> context = given ? Ref(*given) : contexts::open("host", false);
      if (!pages_)
        pages_.emplace(file->file(), size_);
      return wrap(*context, {pages_->bytes() + ticket.offset}, ticket.size, flags, done);
    }
    if (!context_) {
      Ref<Context> context = given ? Ref(*given) : context_of_device(ticket.device);
      pointer_ = context->session().attach(ticket.handle, size_);
      context_ = std::move(context);
      file_ = std::move(file);
    }
    check_same(given, *context_);
    context_->health().check();
    const driver::Address start{nullptr, &context_->session(), nullptr,
                                reinterpret_cast<uintptr_t>(pointer_)};
    return wrap(*context_, start + ticket.offset, ticket.size, flags, done);
  }

  void leave() noexcept {
    decltype(ImportTable::attachments)::node_type last;
    const std::lock_guard lock(import_table->mutex);
    if (users_ > 1)
      --users_;
    else if (context_) // Detaching may wait for the device.
      context_->deferred_free().post(*this);
    else
      last = import_table->attachments.extract(id_);
  }

private:
  void run() noexcept override {
    Ref<Context> context;
    if (const std::lock_guard lock(changing_); alone()) {
      context = std::move(context_);
      context->session().detach(pointer_);
      file_.reset();
    }
    leave();
  }

  [[nodiscard]] bool alone() const noexcept {
    const std::lock_guard lock(import_table->mutex);
    return users_ == 1;
  }

  const FileOffer::Id id_;
  const size_t size_;
  size_t users_ = 0; // Under the table's lock.

  std::mutex changing_; // For the rest. Held across the vendor's calls.
  std::optional<SharedPages> pages_;
  Ref<Context> context_; // Set, with the next two, while device memory is attached.
  void *pointer_ = nullptr;
  std::unique_ptr<TakenFile> file_; // Keeps the exporter from freeing it.
};

/// Vendors do not let a process attach its own memory, and a second mapping would not be ordered with it.
Ref<Buffer> import_own(Context *given, Buffer &whole, const Ticket &ticket, uint32_t flags) {
  if (ticket.offset + ticket.size > whole.size())
    fail(FERRY_ERR_INVALID, "the ticket is damaged: it reaches past the buffer's ", whole.size(), " bytes");
  if (!whole.on_host())
    check_same(given, whole.context());
  const Ref<Context> context = given             ? Ref(*given)
                               : whole.on_host() ? contexts::open("host", false)
                                                 : Ref(whole.context());
  context->health().check();
  if (context.get() == &whole.context() && (flags & ~whole.flags() & FERRY_BUFFER_PINNED) == 0)
    return whole.view(ticket.offset, ticket.size, flags);
  const ferry_release_fn release = [](void *held) { static_cast<Buffer *>(held)->release(); };
  Ref<Buffer> buffer =
      wrap(*context, {whole.host_pointer() + ticket.offset}, ticket.size, flags, {release, &whole});
  whole.retain();
  return buffer;
}

} // namespace

Ref<Buffer> import_memory(Context *context, const Ticket &ticket, uint32_t flags) {
  if (ticket.on_device && (flags & FERRY_BUFFER_PINNED) != 0)
    fail(FERRY_ERR_INVALID, "the ticket is for device memory, which cannot be pinned; leave out ",
         "FERRY_BUFFER_PINNED");
  if (ticket.on_device && context && DeviceIdentity::of(context->info()) != ticket.device)
    fail(FERRY_ERR_CONTEXT_MISMATCH, "expected a context of ", ticket.device.description(), ", but got ",
         context->description(), "; import it with no context, and copy from there");
  flags |= ticket.flags;
  if (const Ref<Buffer> own = exports::find(ticket))
    return import_own(context, *own, ticket, flags);

  Attachment &attachment = Attachment::join(ticket);
  ScopeExit undo([&] { attachment.leave(); });
  Ref<Buffer> buffer = attachment.open(context, ticket, flags);
  undo.dismiss();
  return buffer;
}

} // namespace ferry
