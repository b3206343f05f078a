#include "plan/batch.hpp"

#include "exec/host_view.hpp"
#include "os/log.hpp"
#include "plan/batch_work.hpp"
#include "plan/copy.hpp"
#include "plan/scratch.hpp"

#include <cstring>

namespace ferry {
namespace {

using BatchMethod = BatchStep::Method;

/// The vendor's own copies are as fast for fewer pieces than this, or for pieces of these sizes.
constexpr size_t least_pieces = 4;
constexpr size_t large_on_device = 4 * MiB;
constexpr size_t large_over_a_link = 256 * KiB;
/// Mapping an allocation takes about as long as queueing this many copies.
constexpr size_t pieces_per_mapping = 8;
constexpr size_t most_mappings = 16;

const char *method_name(BatchMethod method) noexcept {
  static constexpr const char *names[] = {"each", "cpu", "kernel", "staged"};
  return names[static_cast<size_t>(method)];
}

bool alike(const Endpoint &one, const Endpoint &other) noexcept {
  return one.on_host == other.on_host &&
         one.address.is_adopted_pointer() == other.address.is_adopted_pointer();
}

/// Whether the CPU should copy that side, which may mean mapping it.
bool cpu_takes(const BatchStep &step, const Endpoint &model, driver::Address Piece::*side) {
  if (!suits_cpu(model))
    return false;
  const size_t most = std::min(most_mappings, step.pieces.size() / pieces_per_mapping);
  HostView view;
  return std::all_of(step.pieces.begin(), step.pieces.end(), [&](const Piece &piece) {
    view.add(model.at(piece.*side), piece.size, Access::read);
    return view.mappings() <= most;
  });
}

/// Everything that the batch's work will need is found here, in the call.
class BatchPlanner {
public:
  BatchPlanner(const Stream &stream, Footprint &footprint) noexcept
      : stream_(stream), footprint_(footprint) {}

  BatchPlan plan(const std::vector<Wave> &waves) {
    for (const Wave &wave : waves)
      add_steps(wave);
    for (BatchStep &step : plan_.steps)
      step.method = choose(step);
    if (!entries_.empty())
      place_table();
    return std::move(plan_);
  }

private:
  /// One context's buffers may be device, pinned or wrapped memory, so a wave can take several routes.
  void add_steps(const Wave &wave) {
    const size_t first = plan_.steps.size();
    const Entry *last = nullptr;
    BatchStep *step = nullptr;
    for (const Entry &entry : wave) {
      if (!last || entry.dst != last->dst || entry.src != last->src)
        step = &step_for(*entry.dst, *entry.src, first);
      if (!std::exchange(last, &entry))
        step->pieces.reserve(wave.size());
      step->pieces.push_back(
          {entry.dst->address() + entry.dst_offset, entry.src->address() + entry.src_offset, entry.size});
      step->bytes += entry.size;
    }
  }

  BatchStep &step_for(const Buffer &dst, const Buffer &src, size_t first) {
    const Endpoint to = endpoint({dst, 0}, {src, 0}, dst.size(), footprint_);
    const Endpoint from = endpoint({src, 0}, {dst, 0}, src.size(), footprint_);
    const Route route = choose_route(to, from);
    for (BatchStep &step : std::span(plan_.steps).subspan(first))
      if (step.model.route == route && alike(step.model.dst, to) && alike(step.model.src, from))
        return step;
    return plan_.steps.emplace_back(BatchStep{{route, to, from, 0}});
  }

  BatchMethod choose(BatchStep &step) {
    CopyPlan &model = step.model;
    const Piece &first = step.pieces.front();
    if (step.pieces.size() == 1) {
      if (model.route == Route::device &&
          overlap(model.dst.at(first.dst), first.size, model.src.at(first.src), first.size))
        model.pass_through(scratch_.shared(*model.dst.context, std::min(first.size, most_scratch_bytes)));
      return BatchMethod::each;
    }
    step.dst.device = cpu_takes(step, model.dst, &Piece::dst) ? nullptr : model.dst.context;
    step.src.device = cpu_takes(step, model.src, &Piece::src) ? nullptr : model.src.context;
    if (!step.dst.device && !step.src.device)
      return model.route == Route::staged && settings().force_staging ? BatchMethod::staged
                                                                      : BatchMethod::cpu;

    const size_t large = model.route == Route::device ? large_on_device : large_over_a_link;
    const bool many_small = step.pieces.size() >= least_pieces && step.bytes / step.pieces.size() < large;
    if (model.route == Route::device)
      return many_small && add_entries(step) ? BatchMethod::kernel : BatchMethod::each;
    const bool dst_packs = many_small && equip(step.dst, step, &Piece::dst);
    const bool src_packs = many_small && equip(step.src, step, &Piece::src);
    const bool one_vendor_copy = model.route != Route::staged && model.route != Route::mapped;
    return one_vendor_copy && !(dst_packs && src_packs) ? BatchMethod::each : BatchMethod::staged;
  }

  /// Returns whether that end of a staged step gets by without a vendor's call for each piece.
  bool equip(BatchEnd &end, const BatchStep &step, driver::Address Piece::*side) {
    const auto apart = [&](const Piece &piece, const Piece &next) {
      return !follows(next.*side, piece.*side, piece.size);
    };
    if (!end.device || std::adjacent_find(step.pieces.begin(), step.pieces.end(), apart) == step.pieces.end())
      return true;
    driver::Function *const gather = gather_for(*end.device, step, side);
    if (const Buffer *memory = gather ? scratch_.shared(*end.device, batch_chunk_bytes(step.bytes)) : nullptr)
      end = {end.device, gather, memory->address()};
    return end.gather != nullptr;
  }

  /// A processor that could be mapped, and was not, has too few pieces to compile a kernel for.
  static driver::Function *gather_for(Context &device, const BatchStep &step, driver::Address Piece::*side) {
    const bool worth_it =
        !suits_cpu({&device, step.pieces.front().*side, false}) && one_pointer_reaches(step.pieces, side);
    return worth_it ? built_in(device, "gather") : nullptr;
  }

  bool add_entries(BatchStep &step) {
    if (!one_pointer_reaches(step.pieces, &Piece::src) ||
        !(step.dst.gather = gather_for(*step.model.dst.context, step, &Piece::dst)))
      return false;
    step.entries = {entries_.size(), 0, GatherEntries::team_bits_for(step.bytes / step.pieces.size())};
    const size_t longest = GatherEntries::longest(step.entries.team_bits);
    const Piece &first = step.pieces.front();
    for (const Piece &piece : step.pieces)
      for (size_t done = 0; done < piece.size; done += longest)
        entries_.push_back({distance(first.dst, piece.dst + done), distance(first.src, piece.src + done),
                            std::min(longest, piece.size - done)});
    step.entries.count = entries_.size() - step.entries.first;
    return true;
  }

  /// With no memory for the table, each piece is copied by itself.
  void place_table() {
    Context &device = stream_.context();
    const size_t size = entries_.size() * sizeof entries_[0];
    const Buffer *const written = scratch_.pinned(device, size);
    if (const Buffer *read = written ? scratch_.exclusive(device, size) : nullptr) {
      std::memcpy(written->address().host, entries_.data(), size);
      plan_.table = {read->address(), written->address(), size};
      return;
    }
    for (BatchStep &step : plan_.steps)
      if (step.method == BatchMethod::kernel)
        step.method = BatchMethod::each;
  }

  const Stream &stream_;
  Footprint &footprint_;
  BatchPlan plan_;
  std::vector<device::GatherEntry> entries_;
  Scratch scratch_{&stream_, footprint_};
};

} // namespace

void copy_batch(const std::vector<Entry> &entries, Stream &stream) {
  if (entries.empty())
    return;
  Footprint footprint(&stream.lane().failures().raw_poison());
  BatchPlanner planner(stream, footprint);
  BatchPlan plan = planner.plan(make_waves(entries, footprint));
  if (settings().debug)
    for (const BatchStep &step : plan.steps)
      log_debug("batch of ", step.pieces.size(), " pieces, ", step.bytes, " bytes, from ",
                describe(step.model.src), " to ", describe(step.model.dst), ": by ",
                method_name(step.method));
  BatchWork work(std::move(plan), stream.context());
  stream.lane().enqueue(work, footprint);
}

} // namespace ferry
