#include "exec/executor.hpp"

#include "exec/boxes.hpp"
#include "exec/file_chunks.hpp"
#include "exec/peer.hpp"
#include "file/open_file.hpp"
#include "os/host_copy.hpp"
#include "os/host_memory.hpp"
#include "os/process.hpp"

namespace ferry {
namespace {

/// Up to here, a copy or fill by the CPU is over before another thread could have woken.
constexpr size_t most_quick_bytes = 16 * KiB;
/// A longer copy by the CPU or by one vendor's call is made in slices, between which it can yield its thread.
constexpr size_t slice_bytes = 128 * MiB;

/// Whether the vendor may keep the thread that gives it the command. A kernel's launch never does.
bool may_block(const Command &command) noexcept {
  return command.route == Route::direct && command.engine->caps().pageable_blocks &&
         (std::holds_alternative<Copy>(command.payload) || std::holds_alternative<Batch>(command.payload));
}

/// For a command of Route::file, an address at each of its ends. That of a fill's source is empty.
Copy ends_of(const Command &command) noexcept {
  if (const auto *batch = std::get_if<Batch>(&command.payload))
    return {batch->pieces->front().dst, batch->pieces->front().src};
  const auto *indexed = std::get_if<Indexed>(&command.payload);
  if (const auto *array = indexed ? &indexed->page : std::get_if<Strided>(&command.payload))
    return {array->dst.start, array->src.start};
  const auto *copy = std::get_if<Copy>(&command.payload);
  return copy ? *copy : Copy();
}

/// For a command that no queue takes.
bool needs_ring(const Command &command) noexcept {
  if (command.route != Route::file)
    return command.route == Route::staged || command.route == Route::peer;
  const auto [dst, src] = ends_of(command);
  const auto *batch = std::get_if<Batch>(&command.payload);
  const driver::Address &other = dst.in_file() ? src : dst;
  return other.in_file() || (batch ? batch->dst.device || batch->src.device : !suits_cpu(other));
}

} // namespace

bool needs_vendor(Commands commands) noexcept {
  return std::ranges::any_of(commands, [](const Command &command) {
    if (command.route != Route::file)
      return command.engine ? !command.engine->caps().host_memory : command.route != Route::host;
    const auto [dst, src] = ends_of(command);
    return !dst.on_host() || !src.on_host();
  });
}

std::vector<Command> retained(Commands commands) {
  std::vector<Command> kept(commands.begin(), commands.end());
  for (Command &command : kept) {
    auto *launch = std::get_if<Launch>(&command.payload);
    if (!launch)
      continue;
    const auto storage = std::make_shared<std::pair<std::vector<driver::Argument>, std::string>>();
    auto &[arguments, values] = *storage;
    arguments.assign(launch->arguments.begin(), launch->arguments.end());
    for (const driver::Argument &argument : arguments)
      if (argument.value)
        values.append(reinterpret_cast<const char *>(argument.value), argument.size);
    const auto *next = reinterpret_cast<const std::byte *>(values.data());
    for (driver::Argument &argument : arguments)
      if (argument.value)
        argument.value = std::exchange(next, next + argument.size);
    launch->arguments = arguments;
    launch->storage = storage;
  }
  return kept;
}

Runner runner_for(Commands commands, const Engine *stream) noexcept {
  bool queued = stream != nullptr;
  for (const Command &command : commands)
    queued = queued && command.engine == stream && !may_block(command);
  if (queued)
    return Runner::queue;
  const size_t length = length_of(commands);
  if (length == unknown_length)
    return Runner::launcher;
  if (!commands.empty() && std::holds_alternative<std::shared_ptr<UserCode>>(commands[0].payload))
    return Runner::dispatcher;
  if (!commands.empty() && std::holds_alternative<Flush>(commands[0].payload))
    return Runner::copier; // It waits for the whole file, whatever its own size.
  const auto on_host = [](const Command &command) { return command.route == Route::host; };
  if (length <= most_quick_bytes && std::all_of(commands.begin(), commands.end(), on_host))
    return Runner::caller;
  return length <= StagingLease::most_small_bytes ? Runner::small_copier : Runner::copier;
}

void submit(const Strided &copy, size_t, driver::Queue &queue, bool &started) {
  if (copy.dst.kernels)
    copy.dst.kernels.launch(queue, copy.dst.start, copy.src.start, copy.part, started);
  else
    copy_boxes(queue, copy.dst.start, copy.src.start, copy.part, started);
}

static void submit(const Indexed &copy, size_t, driver::Queue &queue, bool &started) {
  static_assert(sizeof(Page) == sizeof(device::PageOffsets));
  const auto &[dst, src, part] = copy.page;
  const PageList &list = *copy.pages;
  dst.kernels.launch(queue, dst.start, src.start, part,
                     {copy.table, 0, list.size(), list.dst.unit, list.src.unit}, started);
}

void submit(const Command &command, driver::Queue &queue, bool &started) {
  std::visit(
      [&]<class Payload>(const Payload &payload) {
        if constexpr (std::is_same_v<Payload, Ref<Moment>>)
          payload->on_device = queue.stamp();
        else if constexpr (!std::is_same_v<Payload, ErrorCheck> && !std::is_same_v<Payload, Flush> &&
                           !std::is_same_v<Payload, std::shared_ptr<UserCode>>)
          submit(payload, command.bytes, queue, started);
      },
      command.payload);
  started = true;
}

/// Neighbouring commands of one engine share a borrowed queue.
class Execution::Queues {
public:
  driver::Queue &of(Engine &engine) {
    if (engine_ != &engine) {
      finish();
      channel_.emplace(engine.channels());
      engine_ = &engine;
    }
    return channel_->queue();
  }

  void finish() {
    if (std::exchange(engine_, nullptr))
      channel_->finish();
    channel_.reset();
  }

private:
  Engine *engine_ = nullptr;
  std::optional<driver::Channel> channel_;
};

bool Execution::resume(Commands commands, Workers *yield_to) {
  Yield yield(yield_to);
  Queues queues;
  for (; next_ < commands.size(); ++next_, done_ = 0) {
    process::check_running();
    if (!run(commands[next_], queues, yield))
      return false;
  }
  queues.finish();
  return true;
}

bool Execution::run(const Command &command, Queues &queues, Yield &yield) {
  if (const auto *check = std::get_if<ErrorCheck>(&command.payload)) {
    queues.of(*check->engine)
        .copy({reinterpret_cast<std::byte *>(&error_word_)}, check->word, sizeof error_word_);
    queues.finish();
    if (error_word_ != 0)
      fail(FERRY_ERR_KERNEL, "the kernel \"", check->kernel, "\" on ", check->engine->info().name,
           " called ferry_fail(", error_word_, ")");
    return true;
  }
  if (const auto *flush = std::get_if<Flush>(&command.payload)) {
    OpenFile::of(flush->start).flush({flush->start.offset, flush->start.offset + command.bytes});
    return true;
  }
  const auto *copy = std::get_if<Copy>(&command.payload);
  Engine *engine = command.engine;
  if (!engine)
    queues.finish();
  if (!engine && command.route == Route::peer && !chunks_) {
    const Piece first =
        copy ? Piece{copy->dst, copy->src, 0} : std::get<Batch>(command.payload).pieces->front();
    engine =
        peer_copy_works(*Engine::of(first.dst), *Engine::of(first.src)) ? Engine::of(first.dst) : nullptr;
  }
  const bool staged = !engine && needs_ring(command);
  started =
      started || command.route == Route::file; // A file that fails poisons the destination by any method.
  if (copy)
    return staged ? copy_staged(copy->dst, copy->src, command.bytes, done_, yield, started)
                  : run_in_slices(*copy, command.bytes, engine, queues, yield);
  if (engine) {
    submit(command, queues.of(*engine), started);
    return true;
  }
  if (!chunks_)
    start_on_cpu(command, staged);
  if (chunks_ && !run_pipeline(*chunks_, command.bytes, yield))
    return false;
  chunks_.reset();
  view_->close();
  return true;
}

bool Execution::run_in_slices(const Copy &copy, size_t size, Engine *engine, Queues &queues, Yield &yield) {
  const bool whole = size <= slice_bytes || !yield.possible() || overlap(copy.dst, size, copy.src, size);
  for (;;) {
    const size_t slice = whole ? size : std::min(size - done_, slice_bytes);
    const driver::Address dst = copy.dst + done_;
    const driver::Address src = copy.src + done_;
    if (engine) {
      queues.of(*engine).copy(dst, src, slice);
      started = true;
    } else {
      HostView view;
      view.add(src, slice, driver::MapFor::reading);
      view.add(dst, slice, driver::MapFor::overwriting);
      view.open();
      started = true;
      if (dst.in_file() || src.in_file())
        copy_with_file(view.address(dst), view.address(src), slice);
      else
        copy_host(view.pointer(dst), view.pointer(src), slice);
      view.close();
    }
    if ((done_ += slice) == size)
      return true;
    queues.finish();
    process::check_running();
    if (yield.requested())
      return false;
  }
}

// Maps what the CPU is to touch. Then it either does all of the command, or sets chunks_ for the pipeline.
void Execution::start_on_cpu(const Command &command, bool staged) {
  view_.emplace();
  if (const auto *copy = std::get_if<Strided>(&command.payload))
    start_on_cpu(*copy, nullptr, staged);
  else if (const auto *indexed = std::get_if<Indexed>(&command.payload))
    start_on_cpu(indexed->page, indexed->pages.get(), staged);
  else if (const auto *batch = std::get_if<Batch>(&command.payload))
    start_on_cpu(*batch, command.bytes, staged);
  else if (const auto *fill = std::get_if<Fill>(&command.payload); fill && staged)
    chunks_ = fill->chunks(command.bytes, started);
  else if (fill && command.route == Route::file)
    chunks_ = file_chunks_of(*fill, command.bytes);
  else if (fill)
    fill_host(fill->dst.host, command.bytes, fill->pattern.data(), fill->period);
  else
    std::get<Ref<Moment>>(command.payload)->on_host = std::chrono::steady_clock::now();
}

void Execution::start_on_cpu(Strided copy, const PageList *pages, bool staged) {
  using driver::MapFor;
  for (StridedEnd *end : {&copy.src, &copy.dst}) {
    if (end->is_temporary() && !temporary_)
      temporary_.reset(allocate_host_memory(end->span),
                       [size = end->span](std::byte *bytes) { free_host_memory(bytes, size); });
    if (end->is_temporary())
      end->start.host = temporary_.get();
    if (suits_cpu(end->start))
      view_->add(end->start, end->span,
                 end == &copy.src              ? MapFor::reading
                 : !pages && copy.part.dense() ? MapFor::overwriting
                                               : MapFor::updating);
  }
  view_->open();
  for (StridedEnd *end : {&copy.src, &copy.dst})
    if (suits_cpu(end->start))
      end->start = view_->address(end->start);
  started = started || !staged;
  if (staged)
    chunks_ = chunks_of(copy, pages, started);
  else if (copy.dst.start.in_file() || copy.src.start.in_file())
    chunks_ = file_chunks_of(copy, pages);
  else
    copy_on_cpu(copy.dst.start.host, copy.src.start.host, copy.part, pages);
}

void Execution::start_on_cpu(const Batch &batch, size_t bytes, bool staged) {
  for (const Piece &piece : *batch.pieces) {
    if (!batch.src.device)
      view_->add(piece.src, piece.size, driver::MapFor::reading);
    if (!batch.dst.device)
      view_->add(piece.dst, piece.size, driver::MapFor::overwriting);
  }
  view_->open();
  started = started || !staged;
  if (staged)
    chunks_ = chunks_of(batch, *view_, started);
  else if (const Piece &first = batch.pieces->front(); first.dst.in_file() || first.src.in_file())
    copy_with_files(*batch.pieces, bytes, *view_);
  else
    copy_on_cpu(*batch.pieces, bytes, *view_);
}

} // namespace ferry
