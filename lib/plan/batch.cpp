#include "plan/batch.hpp"

#include "os/log.hpp"
#include "plan/built_in_kernels.hpp"
#include "plan/copy.hpp"

#include <cstring>

namespace ferry {
namespace {

/// The vendor's own copies are as fast for fewer pieces than this, or for pieces of these sizes.
constexpr size_t least_pieces = 4;
constexpr size_t large_on_device = 4 * MiB;
constexpr size_t large_over_a_link = 256 * KiB;
/// Mapping an allocation takes about as long as queueing this many copies.
constexpr size_t pieces_per_mapping = 8;
constexpr size_t most_mappings = 16;

using Side = driver::Address Piece::*;

/// Independent pieces that would each take the same route.
struct Step {
  const Entry *example;
  Route route;
  Endpoint dst; ///< Like that of every piece, apart from its address.
  Endpoint src;
  Pieces pieces{};
  size_t bytes = 0;
};

bool alike(const Endpoint &one, const Endpoint &other) noexcept {
  return one.on_host() == other.on_host() &&
         one.address.is_adopted_pointer() == other.address.is_adopted_pointer();
}

/// Whether the CPU should copy that side, which may mean mapping it.
bool cpu_takes(const Pieces &pieces, Side side) {
  if (!suits_cpu(pieces.front().*side))
    return false;
  const size_t most = std::min(most_mappings, pieces.size() / pieces_per_mapping);
  HostView view;
  return std::all_of(pieces.begin(), pieces.end(), [&](const Piece &piece) {
    view.add(piece.*side, piece.size, driver::MapFor::reading);
    return view.mappings() <= most;
  });
}

/// A processor that could be mapped, and was not, has too few pieces to compile a kernel for.
driver::Function *gather_for(Engine &device, const Pieces &pieces, Side side) {
  const bool worth_it = !suits_cpu(pieces.front().*side) && one_pointer_reaches(pieces, side);
  return worth_it ? built_in(device, BuiltIn::gather) : nullptr;
}

class BatchPlanner {
public:
  explicit BatchPlanner(Operation &operation) noexcept : operation_(operation) {}

  std::vector<Command> plan(const std::vector<Wave> &waves) {
    for (const Wave &wave : waves) {
      for (Step &step : steps_of(wave)) {
        const size_t count = step.pieces.size();
        const char *const method = add(step);
        if (logging)
          log_debug("batch of ", count, " pieces, ", step.bytes, " bytes, from ", describe(step.example->src),
                    " to ", describe(step.example->dst), ": by ", method);
      }
    }
    if (!table_.empty())
      place_table();
    return std::move(commands_);
  }

private:
  /// One context's buffers may be device, pinned or wrapped memory, so a wave can take several routes.
  std::vector<Step> steps_of(const Wave &wave) {
    std::vector<Step> steps;
    const Entry *last = nullptr;
    Step *step = nullptr;
    for (const Entry &entry : wave) {
      if (!last || entry.dst != last->dst || entry.src != last->src)
        step = &step_for(entry, steps);
      if (!std::exchange(last, &entry))
        step->pieces.reserve(wave.size());
      step->pieces.push_back(
          {entry.dst->address() + entry.dst_offset, entry.src->address() + entry.src_offset, entry.size});
      step->bytes += entry.size;
    }
    return steps;
  }

  Step &step_for(const Entry &entry, std::vector<Step> &steps) {
    const Buffer &dst = *entry.dst;
    const Buffer &src = *entry.src;
    const Endpoint to = operation_.endpoint({dst, 0}, {src, 0}, dst.size());
    const Endpoint from = operation_.endpoint({src, 0}, {dst, 0}, src.size());
    const Route route = choose_route(to, from);
    for (Step &step : steps)
      if (step.route == route && alike(step.dst, to) && alike(step.src, from))
        return step;
    return steps.emplace_back(Step{&entry, route, to, from});
  }

  /// Returns the name of its method.
  const char *add(Step &step) {
    if (step.pieces.size() == 1) {
      const Endpoint dst = step.dst.at(step.pieces[0].dst);
      const Endpoint src = step.src.at(step.pieces[0].src);
      if (overlap_on_device(dst, src, step.bytes))
        plan_overlapping_copy(dst, src, step.bytes,
                              shared_scratch(*dst.owner, std::min(step.bytes, most_scratch_bytes)),
                              commands_);
      else
        commands_.push_back(plan_copy(dst, src, step.bytes, operation_.context()));
      return "each";
    }
    Batch batch{{cpu_takes(step.pieces, &Piece::dst) ? nullptr : step.dst.owner},
                {cpu_takes(step.pieces, &Piece::src) ? nullptr : step.src.owner},
                std::make_shared<const Pieces>(std::move(step.pieces))};
    const Pieces &pieces = *batch.pieces;
    const auto by = [&](const char *method, Engine *engine, Route route) {
      commands_.push_back({engine, route, step.bytes, batch});
      return method;
    };
    if (!batch.dst.device && !batch.src.device)
      return step.route == Route::staged && settings().force_staging
                 ? by("staged", nullptr, Route::staged)
                 : by("cpu", nullptr, step.route == Route::host ? Route::host : Route::mapped);

    const size_t large = step.route == Route::device ? large_on_device : large_over_a_link;
    const bool many_small = pieces.size() >= least_pieces && step.bytes / pieces.size() < large;
    if (step.route == Route::device)
      return by(many_small && add_gather(*step.dst.owner, pieces, step.bytes) ? "kernel" : "each",
                step.dst.owner, step.route);
    const bool dst_packs = many_small && equip(batch.dst, pieces, &Piece::dst, step.bytes);
    const bool src_packs = many_small && equip(batch.src, pieces, &Piece::src, step.bytes);
    const bool one_vendor_copy = step.route != Route::staged && step.route != Route::mapped;
    return one_vendor_copy && !(dst_packs && src_packs)
               ? by("each", engine_for(step.route, step.dst, step.src, operation_.context()), step.route)
               : by("staged", nullptr, Route::staged);
  }

  /// Returns whether that end of a staged step gets by without a vendor's call for each piece.
  bool equip(BatchEnd &end, const Pieces &pieces, Side side, size_t bytes) {
    const auto apart = [&](const Piece &piece, const Piece &next) {
      return !follows(next.*side, piece.*side, piece.size);
    };
    if (!end.device || std::adjacent_find(pieces.begin(), pieces.end(), apart) == pieces.end())
      return true;
    driver::Function *const gather = gather_for(*end.device, pieces, side);
    if (const auto memory = gather ? shared_scratch(*end.device, batch_chunk_bytes(bytes)) : std::nullopt)
      end = {end.device, gather, *memory};
    return end.gather != nullptr;
  }

  /// Steps run one after another, so they can use the same.
  std::optional<driver::Address> shared_scratch(Engine &engine, size_t size) {
    for (const auto &[address, room] : scratch_)
      if (Engine::of(address) == &engine && room >= size)
        return address;
    const auto memory = operation_.scratch(engine, size);
    if (memory)
      scratch_.emplace_back(*memory, size);
    return memory;
  }

  /// Notes a launch that is to replace the next command.
  bool add_gather(Engine &device, const Pieces &pieces, size_t bytes) {
    driver::Function *const kernel =
        one_pointer_reaches(pieces, &Piece::src) ? gather_for(device, pieces, &Piece::dst) : nullptr;
    if (!kernel)
      return false;
    GatherEntries entries{table_.size(), 0, GatherEntries::team_bits_for(bytes / pieces.size())};
    const size_t longest = GatherEntries::longest(entries.team_bits);
    const Piece &first = pieces.front();
    for (const Piece &piece : pieces)
      for (size_t done = 0; done < piece.size; done += longest)
        table_.push_back({distance(first.dst, piece.dst + done), distance(first.src, piece.src + done),
                          std::min(longest, piece.size - done)});
    entries.count = table_.size() - entries.first;
    gathers_.emplace(commands_.size(), Gather{kernel, first.dst, first.src, {}, entries});
    return true;
  }

  /// With no memory for the table, each piece is copied by itself.
  void place_table() {
    Engine &device = *operation_.context();
    constexpr size_t entry_bytes = sizeof(device::GatherEntry);
    const auto written = operation_.scratch(device, table_.size() * entry_bytes, true);
    const auto read = written ? operation_.scratch(device, table_.size() * entry_bytes) : std::nullopt;
    if (!written || !read)
      return;
    std::memcpy(written->host, table_.data(), table_.size() * entry_bytes);
    std::vector<Command> all;
    for (size_t index = 0; index < commands_.size(); ++index) {
      if (const auto found = gathers_.find(index); found != gathers_.end()) {
        // Its part of the table is copied just before the kernel, which then does not run if that copy fails.
        Gather &gather = found->second;
        const size_t offset = gather.entries.first * entry_bytes;
        all.push_back({&device, Route::dma, gather.entries.count * entry_bytes,
                       Copy{*read + offset, *written + offset}, false});
        gather.table = *read;
        commands_[index].payload = gather;
      }
      all.push_back(std::move(commands_[index]));
    }
    commands_ = std::move(all);
  }

  Operation &operation_;
  std::vector<Command> commands_;
  std::vector<std::pair<driver::Address, size_t>> scratch_;
  std::map<size_t, Gather> gathers_; // By the index of their command.
  std::vector<device::GatherEntry> table_;
};

} // namespace

std::vector<Command> plan_batch(const std::vector<Entry> &entries, Operation &operation) {
  return BatchPlanner(operation).plan(make_waves(entries, operation.footprint));
}

} // namespace ferry
