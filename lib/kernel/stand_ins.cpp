#include "kernel/stand_ins.hpp"

#include "array/dtype.hpp"
#include "copy/copy.hpp"
#include "core/host_function.hpp"

#include <functional>

namespace ferry {
namespace {

/// Overlapping arguments keep their alignment up to this.
constexpr size_t widest_element = 128;

/// The memory of one argument.
struct Piece {
  size_t index;
  const KernelArgument *argument;
  driver::Argument *slot;
  uintptr_t allocation; ///< As in a Location.
  Range bytes;
  size_t alignment; ///< That its start must have: a power of two.
  bool reachable;   ///< By the kernel, where it is.

  [[nodiscard]] bool aligned() const noexcept { return (bytes.begin & (alignment - 1)) == 0; }
  [[nodiscard]] bool must_move() const noexcept { return !reachable || !aligned(); }
  [[nodiscard]] Place place() const noexcept {
    return argument->buffer ? Place(*argument->buffer, argument->offset) : Place(argument->data);
  }
};
/// Pieces that overlap, in the order of their starts.
using Group = std::span<const Piece>;

/// How far into its stand-in the group must start, for all its pieces to be aligned.
std::optional<size_t> lead_for(Group group) noexcept {
  const uint64_t start = group.front().bytes.begin;
  const auto strict = std::max_element(group.begin(), group.end(),
                                       [](auto &a, auto &b) { return a.alignment < b.alignment; });
  if (strict->alignment <= widest_element &&
      std::all_of(group.begin(), group.end(), std::mem_fn(&Piece::aligned)))
    return group.back().bytes.begin == start ? 0 : start % widest_element;
  const auto fits = [&](const Piece &piece) {
    return (piece.bytes.begin - strict->bytes.begin) % piece.alignment == 0;
  };
  if (!std::all_of(group.begin(), group.end(), fits))
    return std::nullopt;
  return (start - strict->bytes.begin) % strict->alignment;
}

/// What the elements behind a parameter need. A GPU faults on less, and that loses its context.
size_t element_alignment(const Kernel &kernel, size_t index) noexcept {
  const ferry_dtype dtype = kernel.parameters() ? (*kernel.parameters())[index].dtype : 0;
  return dtype == 0 ? 1 : size_of(dtype);
}

class Mover {
public:
  Mover(Stream &stream, LaunchPlan &plan, Footprint &footprint) noexcept
      : stream_(stream), plan_(plan), footprint_(footprint) {}

  void move(Group group, uint64_t end) {
    if (std::none_of(group.begin(), group.end(), [](const Piece &piece) { return piece.must_move(); }))
      return;
    if (const auto lead = lead_for(group))
      return move_as_one(group, end, *lead);
    if (std::any_of(group.begin(), group.end(), [](auto &piece) { return writes(piece.argument->access); }))
      fail(FERRY_ERR_UNSUPPORTED, "args[", group[0].index, "] and args[", group[1].index,
           "] overlap in memory that is written, and on ", plan_.context.info().name,
           " they must then start a multiple of ", std::max(group[0].alignment, group[1].alignment),
           " bytes apart",
           std::max(group[0].alignment, group[1].alignment) == plan_.context.caps().argument_alignment
               ? ", unless the kernel is portable"
               : "");
    for (const Piece &piece : group)
      move({&piece, 1}, piece.bytes.end);
  }

  std::vector<Ref<Buffer>> stand_ins;

private:
  void move_as_one(Group group, uint64_t end, size_t lead) {
    const uint64_t origin = group.front().bytes.begin - lead;
    const Buffer &stand_in = *stand_ins.emplace_back(add_temporary(end - origin, stream_, footprint_));
    for (const Piece &piece : group)
      piece.slot->address = stand_in.address() + (piece.bytes.begin - origin);
    for_each_run(group, reads, [&](const Piece &first, size_t size) {
      plan_.before.push_back(
          plan_copy({stand_in, first.bytes.begin - origin}, first.place(), size, footprint_));
    });
    for_each_run(group, writes, [&](const Piece &first, size_t size) {
      plan_.after.push_back(
          plan_copy(first.place(), {stand_in, first.bytes.begin - origin}, size, footprint_));
    });
  }

  /// Visits each unbroken run of the bytes that have that kind of access.
  static void for_each_run(Group group, bool (*counts)(Access), const auto &visit) {
    const Piece *first = nullptr;
    uint64_t end = 0;
    for (const Piece &piece : group) {
      if (!counts(piece.argument->access))
        continue;
      if (first && piece.bytes.begin >= end)
        visit(*first, end - first->bytes.begin);
      first = !first || piece.bytes.begin >= end ? &piece : first;
      end = std::max(end, piece.bytes.end);
    }
    if (first)
      visit(*first, end - first->bytes.begin);
  }

  Stream &stream_;
  LaunchPlan &plan_;
  Footprint &footprint_;
};

} // namespace

Ref<Buffer> add_temporary(size_t size, Stream &stream, Footprint &footprint) {
  Ref<Buffer> memory = Buffer::allocate(stream.context(), size, false, &stream.lane(), callers_patience());
  memory->add_use(0, size, Access::write, footprint);
  return memory;
}

std::vector<Ref<Buffer>> add_stand_ins(const Kernel &kernel, std::span<const KernelArgument> arguments,
                                       size_t first, Stream &stream, LaunchPlan &plan, Footprint &footprint) {
  const driver::Caps &caps = plan.context.caps();
  SmallVector<Piece, 8> pieces;
  for (size_t index = 0; index < arguments.size(); ++index) {
    driver::Argument &slot = plan.arguments[first + index];
    if (slot.value || slot.size == 0)
      continue;
    const auto [allocation, begin] = location_of(slot.address);
    const bool anywhere = slot.address.is_adopted_pointer() ||
                          (kernel.parameters() && (*kernel.parameters())[index].has_offset);
    pieces.push_back({index,
                      &arguments[index],
                      &slot,
                      allocation,
                      {begin, begin + slot.size},
                      std::max(element_alignment(kernel, index), anywhere ? 1 : caps.argument_alignment),
                      caps.host_kernels || !slot.address.host});
  }
  if (std::none_of(pieces.begin(), pieces.end(), std::mem_fn(&Piece::must_move)))
    return {};
  std::sort(pieces.begin(), pieces.end(), [](const Piece &a, const Piece &b) {
    return std::tie(a.allocation, a.bytes.begin, a.index) < std::tie(b.allocation, b.bytes.begin, b.index);
  });
  Mover mover(stream, plan, footprint);
  for (const Piece *start = pieces.begin(), *next = start; start != pieces.end(); start = next) {
    uint64_t end = start->bytes.end;
    for (; next != pieces.end() && next->allocation == start->allocation && next->bytes.begin < end; ++next)
      end = std::max(end, next->bytes.end);
    mover.move({start, next}, end);
  }
  return std::move(mover.stand_ins);
}

} // namespace ferry
