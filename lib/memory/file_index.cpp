#include "memory/file_index.hpp"

#include "order/caller.hpp"

namespace ferry::file_index {
namespace {

struct TrackedFile {
  const Ref<Allocation> allocation = make_ref<Allocation>(make_ref<Poison>(Poison::OfFile()));
  Inode inode;
  size_t live_buffers = 0;
  size_t descriptors = 0; ///< Those of released buffers that are still in use, too.
  /// While only poison keeps the entry, this keeps another file from getting the inode's number.
  std::unique_ptr<OpenFile> placeholder;

  /// Returns whether the entry is still needed.
  bool expire() noexcept {
    Poison &poison = *allocation->poison;
    if (live_buffers == 0 && poison.any())
      poison.expire(Range::everything(), true, call_epoch++);
    return descriptors != 0 || poison.any();
  }
};

using Entries = std::map<OpenFile::Id, TrackedFile>;

struct Files {
  std::mutex mutex;
  Entries entries;
};
constinit process::Global<Files> files;

} // namespace

Allocation &add(OpenFile &file) {
  const std::lock_guard lock(files->mutex);
  TrackedFile &tracked = files->entries[file.id()];
  ++tracked.live_buffers;
  ++tracked.descriptors;
  tracked.placeholder.reset();
  file.attach(tracked.inode);
  return *tracked.allocation;
}

void note_release(const OpenFile &file) noexcept {
  const std::lock_guard lock(files->mutex);
  TrackedFile &tracked = files->entries.find(file.id())->second;
  --tracked.live_buffers;
  tracked.expire();
}

// Descriptors are closed outside the lock: the last close of a deleted file frees all its blocks.
void remove(std::unique_ptr<OpenFile> file) noexcept {
  const std::lock_guard lock(files->mutex);
  const auto entry = files->entries.find(file->id());
  TrackedFile &tracked = entry->second;
  if (--tracked.descriptors == 0 && tracked.expire())
    tracked.placeholder = std::move(file);
  else if (tracked.descriptors == 0)
    files->entries.erase(entry);
}

void acknowledge(std::span<const Stretch> told) noexcept {
  if (!Poison::any_in_files() || !files.peek())
    return;
  Entries ended;
  const std::lock_guard lock(files->mutex);
  for (auto next = files->entries.begin(); next != files->entries.end();) {
    const auto entry = next++;
    if (Poison &poison = *entry->second.allocation->poison; poison.any()) {
      poison.acknowledge(told);
      if (!entry->second.expire())
        ended.insert(files->entries.extract(entry));
    }
  }
}

} // namespace ferry::file_index
