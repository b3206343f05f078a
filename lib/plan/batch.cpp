#include "plan/batch.hpp"

#include "os/log.hpp"
#include "plan/built_in_kernels.hpp"
#include "plan/copy.hpp"
#include "plan/in_place.hpp"
#include "plan/table.hpp"

namespace ferry {
namespace {

/// The vendor's own copies are as fast for fewer pieces than this, or within a device for pieces of this
/// size.
constexpr size_t least_pieces = 4;
constexpr size_t large_on_device = 4 * MiB;
/// Mapping an allocation takes about as long as queueing this many copies.
constexpr size_t pieces_per_mapping = 8;
constexpr size_t most_mappings = 16;

using Side = driver::Address Piece::*;

/// Independent pieces that would each take the same route.
struct Step {
  Route route;
  Endpoint dst; ///< Like that of every piece, apart from its address.
  Endpoint src;
  Pieces pieces{};
  std::vector<const Entry *> entries{}; ///< That of each piece, unless they are read from files.
  size_t bytes = 0;
};

bool alike(const Endpoint &one, const Endpoint &other) noexcept {
  return one.on_host() == other.on_host() && one.address.in_file() == other.address.in_file() &&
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
          log_debug("batch of ", count, " pieces, ", step.bytes, " bytes, from ",
                    describe(step.entries[0]->src), " to ", describe(step.entries[0]->dst), ": by ", method);
      }
    }
    return with_gathers();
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
      if (!std::exchange(last, &entry)) {
        step->pieces.reserve(wave.size());
        step->entries.reserve(wave.size());
      }
      step->entries.push_back(&entry);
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
    const Endpoint from = operation_.endpoint({src, 0}, {dst, 0}, src.size(), Access::read);
    const Route route = choose_route(to, from);
    for (Step &step : steps)
      if (step.route == route && alike(step.dst, to) && alike(step.src, from))
        return step;
    return steps.emplace_back(Step{route, to, from});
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
    if (step.route == Route::file && !step.dst.address.in_file()) // Neighbours in a file are read together.
      std::ranges::sort(step.pieces, {}, [](const Piece &piece) { return location_of(piece.src); });
    Batch batch{{cpu_takes(step.pieces, &Piece::dst) ? nullptr : step.dst.owner},
                {cpu_takes(step.pieces, &Piece::src) ? nullptr : step.src.owner},
                std::make_shared<const Pieces>(std::move(step.pieces))};
    const Pieces &pieces = *batch.pieces;
    const auto by = [&](const char *method, Engine *engine, Route route) {
      commands_.push_back({engine, route, step.bytes, batch});
      return method;
    };
    const size_t average = step.bytes / pieces.size();
    const bool many_small = pieces.size() >= least_pieces &&
                            average < (step.route == Route::device ? large_on_device : least_plain_piece);
    if (step.route == Route::file) {
      if (many_small && equip(batch.dst, pieces, &Piece::dst, step.bytes))
        equip(batch.src, pieces, &Piece::src, step.bytes);
      return by("file", nullptr, Route::file);
    }
    if (!batch.dst.device && !batch.src.device)
      return step.route == Route::staged && settings().force_staging
                 ? by("staged", nullptr, Route::staged)
                 : by("cpu", nullptr, step.route == Route::host ? Route::host : Route::mapped);

    const auto by_vendor = [&](const char *method) {
      return by(method, engine_for(step.route, step.dst, step.src, operation_.context()), step.route);
    };
    batch.at_once = takes_batches(step.route, step.dst, step.src);
    if (batch.at_once && (average >= least_batched_piece || !many_small))
      return by_vendor("vendor's batch");
    if (many_small && add_gather(step, pieces))
      return by_vendor("kernel");
    if (step.route == Route::device)
      return by_vendor("each");
    const bool dst_packs = many_small && equip(batch.dst, pieces, &Piece::dst, step.bytes);
    const bool src_packs = many_small && equip(batch.src, pieces, &Piece::src, step.bytes);
    const bool one_vendor_copy = step.route != Route::staged && step.route != Route::mapped;
    return one_vendor_copy && !(dst_packs && src_packs) ? by_vendor(batch.at_once ? "vendor's batch" : "each")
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

  /// The pieces as a kernel of that device names them. Empty if it cannot reach them all.
  static Pieces seen_by(Engine &device, const Step &step) {
    std::map<const Buffer *, std::optional<driver::Address>> starts;
    const auto start_of = [&](const Buffer *buffer) -> const std::optional<driver::Address> & {
      const auto [known, is_new] = starts.try_emplace(buffer);
      return is_new ? known->second = as_seen_by(device, buffer->address(), buffer->size()) : known->second;
    };
    Pieces pieces;
    pieces.reserve(step.entries.size());
    for (const Entry *entry : step.entries) {
      const auto &dst = start_of(entry->dst);
      const auto &src = start_of(entry->src);
      if (!dst || !src)
        return {};
      pieces.push_back({*dst + entry->dst_offset, *src + entry->src_offset, entry->size});
    }
    return pieces;
  }

  /// Notes a launch that is to replace the next command.
  bool add_gather(const Step &step, const Pieces &pieces) {
    if (step.route == Route::device)
      return add_gather(*step.dst.owner, pieces, step);
    return std::ranges::any_of(
        kernel_engines(step.route, step.dst, step.src, operation_.context()),
        [&](Engine *device) { return device && add_gather(*device, seen_by(*device, step), step); });
  }

  bool add_gather(Engine &device, const Pieces &pieces, const Step &step) {
    driver::Function *const kernel = !pieces.empty() && one_pointer_reaches(pieces, &Piece::src)
                                         ? gather_for(device, pieces, &Piece::dst)
                                         : nullptr;
    if (!kernel)
      return false;
    std::vector<device::GatherEntry> &table = tables_[&device];
    GatherEntries entries{table.size(), 0, GatherEntries::team_bits_for(step.bytes / pieces.size())};
    const size_t longest = GatherEntries::longest(entries.team_bits);
    const Piece &first = pieces.front();
    for (const Piece &piece : pieces)
      for (size_t done = 0; done < piece.size; done += longest)
        table.push_back({distance(first.dst, piece.dst + done), distance(first.src, piece.src + done),
                         std::min(longest, piece.size - done)});
    entries.count = table.size() - entries.first;
    gathers_.emplace(commands_.size(),
                     Gather{kernel, first.dst, first.src, {}, entries, most_blocks_for(step.route)});
    return true;
  }

  /// With no memory for a device's table, the vendor copies the pieces.
  std::vector<Command> with_gathers() {
    constexpr size_t entry_bytes = sizeof(device::GatherEntry);
    std::map<const Engine *, std::optional<Table>> placed;
    for (const auto &[device, table] : tables_)
      placed[device] = Table::make(*device, std::as_bytes(std::span(table)), operation_);
    std::vector<Command> all;
    for (size_t index = 0; index < commands_.size(); ++index) {
      if (const auto found = gathers_.find(index); found != gathers_.end()) {
        Gather &gather = found->second;
        Engine *const device = Engine::of(gather.dst);
        if (const std::optional<Table> &table = placed[device]) {
          all.push_back(
              table->upload(gather.entries.first * entry_bytes, gather.entries.count * entry_bytes));
          gather.table = table->on_device;
          commands_[index].engine = device;
          commands_[index].payload = gather;
        }
      }
      all.push_back(std::move(commands_[index]));
    }
    return all;
  }

  Operation &operation_;
  std::vector<Command> commands_;
  std::vector<std::pair<driver::Address, size_t>> scratch_;
  std::map<size_t, Gather> gathers_; // By the index of their command.
  std::map<Engine *, std::vector<device::GatherEntry>> tables_;
};

} // namespace

std::vector<Command> plan_batch(const std::vector<Entry> &entries, Operation &operation) {
  return BatchPlanner(operation).plan(make_waves(entries, operation.footprint));
}

} // namespace ferry
