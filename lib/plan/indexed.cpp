#include "plan/indexed.hpp"

#include "os/log.hpp"
#include "plan/strided.hpp"
#include "plan/strided_methods.hpp"
#include "plan/touched.hpp"

namespace ferry {
namespace {

/// From the lowest byte of any page to the highest.
Span span_of_all(const Span &page, const PageSpread &spread) noexcept {
  return {page.buffer, page.offset + spread.lowest, page.size + (spread.highest - spread.lowest)};
}

/// `runs` is null for an array that is ordered by its span.
void use_pages(const Span &span, Runs *runs, Access access, Operation &operation) {
  const size_t first = operation.footprint.uses.size();
  operation.use(span.place(), span.size, access, writes(access) ? "dst" : "src");
  if (runs && !runs->solid())
    operation.footprint.narrow(first, *runs);
}

bool spans_overlap(const Span &dst, const Span &src) noexcept {
  return overlap(dst.place().address(), dst.size, src.place().address(), src.size);
}

} // namespace

void copy_indexed(const Span &dst, const Span &src, Part &page, PageList list, Stream &stream) {
  const Span to = span_of_all(dst, list.dst);
  const Span from = span_of_all(src, list.src);
  if (list.size() == 1)
    return copy_strided(to, from, page, stream);
  simplify(page);
  page.dst -= list.dst.lowest;
  page.src -= list.src.lowest;

  Operation operation(&stream);
  const bool near = spans_overlap(to, from);
  const Touched source(page, &Axis::src);
  const bool reads_runs = source.run() >= least_ordered_run;
  Ref<Runs> read;
  if (reads_runs || near)
    read = source.runs(from.bytes().begin, distinct_positions(list, &Page::src), list.src.unit);
  use_pages(from, reads_runs ? read.get() : nullptr, Access::read, operation);

  std::vector<uint64_t> positions = distinct_positions(list, &Page::dst);
  drop_overwritten(list, positions);
  const Touched destination(page, &Axis::dst);
  const bool writes_runs = destination.run() >= least_ordered_run;
  const Ref<Runs> written = destination.runs(to.bytes().begin, std::move(positions), list.dst.unit);
  use_pages(to, writes_runs ? written.get() : nullptr, Access::write, operation);
  if (!writes_runs && !written->solid())
    operation.footprint.mark_sparse();

  if (dst.buffer.in_file() || src.buffer.in_file()) { // Neighbours in a file are moved together.
    const auto in_file = dst.buffer.in_file() ? &Page::dst : &Page::src;
    std::ranges::sort(list.pages, {}, in_file);
  }
  submit_array_copy(to, from, page, std::make_shared<const PageList>(std::move(list)),
                    near && share_bytes(to, written.get(), from, read.get()), operation);
}

bool copy_pages(const Buffer &dst, const Buffer &src, size_t size, PageList list, Stream &stream) {
  const Span to = span_of_all({dst, 0, size}, list.dst);
  const Span from = span_of_all({src, 0, size}, list.src);
  const auto is_shifted_alike = [&](const Page &page) {
    return page.dst - page.src == list.dst.lowest - list.src.lowest;
  };
  if (dst.in_file() || src.in_file() || (suits_cpu(dst.address()) && suits_cpu(src.address())) ||
      (to.size == list.size() * size &&
       std::all_of(list.pages.begin(), list.pages.end(), is_shifted_alike))) // One plain copy.
    return false;
  std::vector<uint64_t> positions = distinct_positions(list, &Page::dst);
  const auto too_close = [&](uint64_t one, uint64_t next) { return (next - one) * list.dst.unit < size; };
  if (positions.size() != list.size() ||
      (list.dst.unit < size &&
       std::adjacent_find(positions.begin(), positions.end(), too_close) != positions.end()))
    return false;

  Part page{{FERRY_U8, FERRY_U8, {}}, -list.dst.lowest, -list.src.lowest};
  page.axes.push_back({size, 1, 1});
  simplify(page);
  const Touched touched(page, &Axis::dst);
  const Ref<Runs> written = touched.runs(to.bytes().begin, std::move(positions), list.dst.unit);
  const Ref<Runs> read =
      touched.runs(from.bytes().begin, distinct_positions(list, &Page::src), list.src.unit);
  if (spans_overlap(to, from) && share_bytes(to, written.get(), from, read.get()))
    return false;

  Operation operation(&stream);
  use_pages(from, read.get(), Access::read, operation);
  use_pages(to, written.get(), Access::write, operation);
  const ArrayEnd dst_end{operation.endpoint(to.place(), from.place(), to.size), to.size};
  const ArrayEnd src_end{operation.endpoint(from.place(), to.place(), from.size, Access::read), from.size};
  if (!StridedMethods(dst_end.endpoint, to.size, src_end.endpoint, from.size, page, operation).by_kernel())
    return false;
  const size_t count = list.size();
  const auto commands = plan_array_copy(dst_end, src_end, page,
                                        std::make_shared<const PageList>(std::move(list)), false, operation);
  if (logging)
    log_debug("batch of ", count, " pieces, ", count * size, " bytes, from ", describe(&src), " to ",
              describe(&dst), ": by ", method_name(commands.back()));
  operation.submit("batch", commands);
  return true;
}

} // namespace ferry
