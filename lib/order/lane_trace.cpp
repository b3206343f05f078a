// What a lane tells the trace about an operation that it is queueing.
#include "order/lane.hpp"

namespace ferry {
namespace {

/// The records are locked, and do not show the operation yet.
const char *reason_for(Mark mark, Uses uses) {
  for (const Use &use : uses) {
    const auto found = [&](bool with_readers) {
      Marks earlier;
      use.allocation->hazards.collect(use.ordered_bytes(), with_readers, earlier);
      return std::find(earlier.begin(), earlier.end(), mark) != earlier.end();
    };
    if (!use.allocation)
      continue;
    const bool whole = use.allocation->whole_object;
    if (const bool after_write = found(false); after_write && reads(use.access))
      return whole ? "read after write (whole buffer)" : "read after write";
    else if (after_write)
      return whole ? "write after write (whole buffer)" : "write after write";
    if (writes(use.access) && found(true))
      return whole ? "write after read (whole buffer)" : "write after read";
  }
  return uses.empty() ? "event" : nullptr; // It is an adopted stream's own work, or has just finished.
}

void describe(const Work &work, trace::Description &description) {
  const bool launch = work.bytes == Work::unknown_length;
  description.name = work.name();
  description.category = launch ? "kernel" : work.name();
  Tally copies;
  work.count(copies);
  for (size_t index = 0; index < route_names.size(); ++index) {
    if (const uint64_t bytes = copies.copied(static_cast<Route>(index))) {
      join(description.route, "+", route_names[index]);
      description.bytes += bytes;
    }
  }
  if (!launch && description.route.empty())
    description.bytes = work.bytes;
}

} // namespace

void Lane::trace_queued(uint64_t number, const Work *work, const Marks &waits, Uses uses,
                        bool held) noexcept {
  attempt([&] {
    trace::Description description{"foreign work", "foreign work", 0, {}, held, {}};
    if (work)
      describe(*work, description);
    for (const Mark mark : waits)
      if (const char *reason = mark.clock == owners_ || has_awaited(mark) ? nullptr : reason_for(mark, uses))
        description.waits.push_back({of(mark).track(), mark.number, reason});
    track()->queued(number, std::move(description));
  });
}

} // namespace ferry
