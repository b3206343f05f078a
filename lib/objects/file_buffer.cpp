#include "objects/file_buffer.hpp"

#include "memory/file_index.hpp"

namespace ferry {
namespace {

/// Its descriptor stays open until the work on it has finished.
class FileBuffer final : public Buffer, private Retirement {
public:
  FileBuffer(Context &context, std::unique_ptr<OpenFile> file, uint64_t offset, size_t size, uint32_t flags)
      : Buffer(context, nullptr, file->address(offset), size, flags, false), owner_(context),
        file_(std::move(file)), allocation_(file_index::add(*file_)) {}

private:
  void add_blockless_use(Range bytes, Access access, Footprint &footprint) const override {
    footprint.add(allocation_, bytes, access, context().id());
  }

  void last_release() noexcept override {
    revoke();
    file_index::note_release(*file_);
    owner_ = {};
    retire_after_work(Workers::dispatchers());
  }

  Mark unfinished_work() override {
    return uses_.next(
        [&](Footprint &footprint) { footprint.add(allocation_, all_bytes(), Access::write, 0); });
  }

  bool retire(bool) noexcept override {
    file_index::remove(std::move(file_));
    delete this;
    return true;
  }

  Ref<Context> owner_;
  std::unique_ptr<OpenFile> file_;
  Allocation &allocation_;
  LastUses uses_;
};

} // namespace

Ref<Buffer> wrap_file(Context &context, int descriptor, uint64_t offset, uint64_t size, bool read_only) {
  auto owned = std::make_unique<OpenFile>(descriptor);
  const OpenFile &file = *owned;
  if (read_only && !file.readable())
    fail(FERRY_ERR_INVALID, file.name(), " is open only for writing, so it cannot be FERRY_BUFFER_READ_ONLY");
  read_only = read_only || !file.writable();
  if (const uint64_t most = read_only ? file.size() : INT64_MAX; offset > most || size > most - offset)
    fail(FERRY_ERR_RANGE, "out of range: ", size, " bytes at offset ", offset, ", but ",
         read_only ? concat(file.name(), " is read-only and holds ") : "no file holds more than ", most);
  Ref<Buffer> buffer = make_ref<FileBuffer>(context, std::move(owned), offset, size,
                                            FERRY_BUFFER_FILE | (read_only ? FERRY_BUFFER_READ_ONLY : 0));
  if (!read_only) {
    file.extend({offset, offset + size});
    process::finish_at_exit(Lane::finish_file_writes);
  }
  return buffer;
}

} // namespace ferry
