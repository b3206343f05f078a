#include "plan/array_copy.hpp"

#include "array/cutter.hpp"
#include "os/log.hpp"
#include "plan/in_place.hpp"
#include "plan/strided_methods.hpp"
#include "plan/table.hpp"

namespace ferry {
namespace {

/// A table and a kernel are two calls of the vendor's, and somewhat slower than as many copies.
constexpr uint64_t most_cheap_pieces = 3;
/// Within a device that has no kernel, shorter runs are left to the staged method's 2D copies.
constexpr uint64_t least_device_piece = 256;

using SharedPages = std::shared_ptr<const PageList>;

class ArrayCopyPlanner {
public:
  ArrayCopyPlanner(const ArrayEnd &dst, const ArrayEnd &src, const Part &part, SharedPages pages,
                   Operation &operation, std::vector<Command> &commands)
      : dst_(dst.endpoint), src_(src.endpoint), pages_(std::move(pages)), operation_(operation),
        commands_(commands), methods_(dst_, dst.span, src_, src.span, part, operation, page_count()),
        route_(methods_.command.route) {}

  void plan() {
    if (route_ == Route::file) {
      methods_.staged();
      return add();
    }
    if (methods_.by_cpu() || (!pages_ && methods_.by_boxes()))
      return add();
    if ((pages_ && by_pieces(UINT64_MAX, most_cheap_pieces)) ||
        (pages_ && takes_batches() && by_pieces(least_batched_piece, 0)))
      return;
    if (methods_.by_kernel() && (!pages_ || add_table()))
      return add();
    if (route_ == Route::device ? pages_ && by_pieces(least_device_piece, 0)
                                : by_pieces(least_plain_piece, 0))
      return;
    methods_.staged();
    add();
  }

private:
  [[nodiscard]] size_t page_count() const noexcept { return pages_ ? pages_->size() : 1; }
  [[nodiscard]] bool takes_batches() const noexcept { return ferry::takes_batches(route_, dst_, src_); }

  void add() {
    const CommandOf<Strided> &command = methods_.command;
    if (pages_)
      commands_.push_back(
          {command.engine, command.route, command.bytes, Indexed{command.payload, pages_, table_}});
    else
      commands_.push_back(command);
  }

  bool add_table() {
    const auto table =
        Table::make(*methods_.command.engine, std::as_bytes(std::span(pages_->pages)), operation_);
    if (table) {
      commands_.push_back(table->upload(0, pages_->size() * sizeof(Page)));
      table_ = table->on_device;
    }
    return table.has_value();
  }

  /// The vendor copies each run, if they are that long or that few.
  bool by_pieces(uint64_t least_run, uint64_t most_pieces) {
    const Strided &copy = methods_.command.payload;
    if (copy.part.converts() || route_ == Route::staged || route_ == Route::mapped ||
        copy.dst.is_temporary() || copy.src.is_temporary())
      return false;
    const Part runs = as_runs(copy.part);
    const uint64_t run = runs.axes.back().count;
    const uint64_t count = runs.elements() / run * page_count();
    if ((run < least_run && count > most_pieces) ||
        (route_ == Route::peer && !peer_copy_works(*dst_.owner, *src_.owner)))
      return false;
    auto pieces = std::make_shared<Pieces>();
    pieces->reserve(count);
    const Page whole{0, 0};
    for (Cutter cutter(runs, UINT64_MAX, 1); !cutter.done();) {
      const Part box = cutter.next();
      for (const Page &page :
           pages_ ? std::span<const Page>(pages_->pages) : std::span<const Page>(&whole, 1))
        pieces->push_back({dst_.address + (box.dst + page.dst), src_.address + (box.src + page.src), run});
    }
    commands_.push_back({engine_for(route_, dst_, src_, operation_.context()), route_, count * run,
                         Batch{{}, {}, std::move(pieces), count > 1 && takes_batches()}});
    return true;
  }

  const Endpoint &dst_;
  const Endpoint &src_;
  const SharedPages pages_;
  Operation &operation_;
  std::vector<Command> &commands_;
  StridedMethods methods_;
  const Route route_;
  driver::Address table_;
};

SharedPages packed(const SharedPages &pages, int64_t Page::*side, size_t bytes) {
  if (!pages)
    return nullptr;
  auto list = std::make_shared<PageList>(*pages);
  list->pack(side, bytes);
  return list;
}

} // namespace

// Two buffers may measure the same bytes differently, so the runs are compared by their addresses.
[[gnu::noinline]] bool share_bytes(const Span &dst, const Runs *written, const Span &src,
                                   const Runs *read) noexcept {
  const auto origin = [](const Span &span) {
    return span.bytes().begin - location_of(span.place().address()).position;
  };
  const uint64_t shift = origin(dst) - origin(src);
  uint64_t steps = 0;
  if (written && read)
    return written->overlaps(*read, static_cast<int64_t>(shift), steps);
  if (written)
    return written->overlaps({src.bytes().begin + shift, src.bytes().end + shift});
  return !read || read->overlaps({dst.bytes().begin - shift, dst.bytes().end - shift});
}

std::vector<Command> plan_array_copy(const ArrayEnd &dst, const ArrayEnd &src, const Part &part,
                                     const SharedPages &pages, bool overlapping, Operation &operation) {
  std::vector<Command> commands;
  if (!overlapping) {
    ArrayCopyPlanner(dst, src, part, pages, operation, commands).plan();
    return commands;
  }
  const Part first = packing(part, true);
  const size_t page_bytes = first.elements() * size_of(first.dst_type);
  const size_t count = pages ? pages->size() : 1;
  ArrayEnd between{{{}, nullptr, true}, count * page_bytes};
  if (!suits_cpu(dst.endpoint.address) && strided_kernels(*dst.endpoint.owner, first))
    if (const auto memory = operation.scratch(*dst.endpoint.owner, between.span))
      between.endpoint = dst.endpoint.at(*memory);
  ArrayCopyPlanner(between, src, first, packed(pages, &Page::dst, page_bytes), operation, commands).plan();
  commands.back().counted = false;
  ArrayCopyPlanner(dst, between, unpacking(part, true), packed(pages, &Page::src, page_bytes), operation,
                   commands)
      .plan();
  if (commands.back().route != Route::staged && commands.back().route != Route::file)
    commands.back().bytes = count * StridedMethods::wider_bytes(part);
  return commands;
}

[[gnu::noinline]] void submit_array_copy(const Span &dst, const Span &src, const Part &part,
                                         const SharedPages &pages, bool overlapping, Operation &operation) {
  const ArrayEnd to{operation.endpoint(dst.place(), src.place(), dst.size), dst.size};
  const ArrayEnd from{operation.endpoint(src.place(), dst.place(), src.size, Access::read), src.size};
  const std::vector<Command> commands = plan_array_copy(to, from, part, pages, overlapping, operation);
  const char *const name = pages ? "indexed copy" : "strided copy";
  if (logging)
    log_debug(name, " of ", part.elements() * (pages ? pages->size() : 1), " elements from ",
              describe(&src.buffer), " to ", describe(&dst.buffer), ": by ", method_name(commands.back()),
              overlapping ? ", through a temporary array" : "");
  operation.submit(name, commands);
}

} // namespace ferry
