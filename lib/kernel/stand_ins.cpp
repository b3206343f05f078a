#include "kernel/stand_ins.hpp"

#include "copy/copy.hpp"
#include "core/host_function.hpp"

namespace ferry {
namespace {

/// Overlapping arguments keep their alignment up to this.
constexpr size_t widest_element = 128;

/// The memory of one argument.
struct Piece {
  size_t index;
  const KernelArgument *argument;
  driver::Argument *slot;
  uintptr_t allocation; ///< 0 for host memory.
  Range bytes;
  size_t alignment; ///< That its start must have.

  [[nodiscard]] bool must_move() const noexcept { return allocation == 0 || bytes.begin % alignment != 0; }
  [[nodiscard]] Place place() const noexcept {
    return argument->buffer ? Place(*argument->buffer, argument->offset) : Place(argument->data);
  }
};
/// Pieces that overlap, in the order of their starts.
using Group = std::span<const Piece>;

/// How far into its stand-in the group must start, for all its pieces to be aligned.
std::optional<size_t> lead_for(Group group) noexcept {
  const uint64_t start = group.front().bytes.begin;
  const auto strict = std::find_if(group.begin(), group.end(), [](auto &each) { return each.alignment > 1; });
  if (strict == group.end())
    return group.back().bytes.begin == start ? 0 : start % widest_element;
  const auto fits = [&](const Piece &piece) {
    return (piece.bytes.begin - strict->bytes.begin) % piece.alignment == 0;
  };
  if (!std::all_of(group.begin(), group.end(), fits))
    return std::nullopt;
  return (start - strict->bytes.begin) % strict->alignment;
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
           " they must then start a multiple of ", plan_.context.caps().argument_alignment,
           " bytes apart, unless the kernel is portable and spells out its FERRY_GLOBAL pointers");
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
  const auto at_start = [](const driver::Argument &slot) {
    return !slot.address.host && slot.address.offset == 0;
  };
  if (std::all_of(plan.arguments.begin(), plan.arguments.end(), at_start))
    return {};
  SmallVector<Piece, 8> pieces;
  for (size_t index = 0; index < arguments.size(); ++index) {
    driver::Argument &slot = plan.arguments[first + index];
    if (slot.value || slot.size == 0 || slot.address.is_adopted_pointer())
      continue;
    const driver::Address &at = slot.address;
    const uint64_t begin = at.host ? reinterpret_cast<uintptr_t>(at.host) : at.offset;
    const bool anywhere = kernel.parameters() && (*kernel.parameters())[index].has_offset;
    pieces.push_back({index,
                      &arguments[index],
                      &slot,
                      reinterpret_cast<uintptr_t>(at.handle),
                      {begin, begin + slot.size},
                      anywhere ? 1 : plan.context.caps().argument_alignment});
  }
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
