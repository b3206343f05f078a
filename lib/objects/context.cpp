#include "objects/context.hpp"

#include "exec/staging.hpp"
#include "objects/contexts.hpp"
#include "os/log.hpp"

namespace ferry {

Context::Context(const driver::Device &device, std::unique_ptr<driver::Session> opened, Kind kind)
    : Handle(type_tag), Engine(*device.info, std::move(opened)),
      deferred_free_(Workers::deferred_free(device.loaded)), kind_(kind), device_memory_(*this, false),
      pinned_memory_(*this, true), default_stream_(*this, open_lane(nullptr, "default stream")) {
  Workers::count_context(1);
}

// The context may have no references left to take, so this is no buffer.
std::shared_ptr<const driver::Memory> Context::borrow_memory(size_t size) {
  TrackedBlock &block = device_memory_.take(size, nullptr, {});
  return {&block.memory, [this, &block](const driver::Memory *) { device_memory_.pool().give(block); }};
}

std::string Context::description() const {
  if (kind_ == Kind::shared)
    return info().name;
  return concat(info().name, kind_ == Kind::adopted ? " (adopted" : " (private", " context ", id(), ")");
}

void Context::on_close(ReleaseFunction release) {
  const std::lock_guard lock(mutex_);
  if (release.function)
    on_close_.push_back(release);
}

Ref<Stream> Context::retain_default_stream() noexcept {
  if (default_stream_.retain() == 0)
    retain();
  return Ref<Stream>::adopt(&default_stream_);
}

// ---- Lanes ----

void Context::for_each_lane(const auto &visit) {
  for (List<Lane> *list : {&lanes_, &abandoned_})
    for (Lane &lane : *list)
      visit(lane);
}

Lane &Context::open_lane(std::unique_ptr<driver::Queue> adopted, const char *name) {
  Lane &lane = Lane::open(*this, std::move(adopted));
  if (lane.track())
    attempt([&] {
      lane.name_track(concat(description(), " ", name ? name : concat("stream ", ++streams_traced_)));
    });
  const std::lock_guard lock(mutex_);
  lanes_.push_back(lane);
  return lane;
}

Lane &Context::service_lane(size_t bytes) {
  std::atomic<Lane *> &slot = service_lanes_[bytes > MiB ? 1 : 0];
  Lane *lane = slot.load(std::memory_order_acquire);
  if (lane)
    return *lane;
  Lane &fresh = open_lane(nullptr, "zeroing of new buffers");
  if (slot.compare_exchange_strong(lane, &fresh))
    return fresh;
  abandon_lane(fresh);
  return *lane;
}

// No job waits for an abandoned lane: it would have to keep the context open, and then a release just
// after a sync might not find it idle. Looking at a few each time keeps their number down instead.
void Context::abandon_lane(Lane &lane) noexcept {
  const std::lock_guard lock(mutex_);
  lanes_.remove(lane);
  abandoned_.insert_after(nullptr, lane);
  close_abandoned(3);
}

void Context::close_abandoned(size_t attempts) noexcept {
  for (Lane *first_busy = nullptr; attempts != 0 && abandoned_.front() != first_busy; --attempts) {
    Lane &lane = *abandoned_.pop_front();
    if (!lane.poll(lane.tail().number) || (syncs_ != 0 && lane.failures().peek())) {
      abandoned_.push_back(lane);
      first_busy = first_busy ? first_busy : &lane;
      continue;
    }
    streamless_tally().include(lane.tally());
    if (!address_index::poison().any() && !Poison::any_in_files())
      unacknowledged_.clear();
    else if (lane.failures().peek() || health().lost())
      attempt([&] { unacknowledged_.push_back(lane.history()); });
    lane.close(closed_failures_);
  }
}

ferry_ctx_stats Context::stats() {
  Tally work;
  {
    const std::lock_guard lock(mutex_);
    for_each_lane([&](Lane &lane) { work.include(lane.tally()); });
    for (const Tally &tally : tallies_)
      work.include(tally);
  }
  const Pool::Usage memory = device_memory_.pool().usage();
  const Pool::Usage pinned = pinned_memory_.pool().usage();
  const std::optional<uint64_t> unused = session().free_bytes();
  return {.struct_size = sizeof(ferry_ctx_stats),
          .free_bytes = unused ? std::min(*unused, info().memory_bytes) : FERRY_UNKNOWN_BYTES,
          .in_use_bytes = memory.in_use,
          .cached_bytes = memory.cached,
          .peak_bytes = memory.peak,
          .pinned_bytes = pinned.in_use + pinned.cached,
          .copied_device = work.copied(Route::device),
          .copied_peer = work.copied(Route::peer),
          .copied_dma = work.copied(Route::dma),
          .copied_direct = work.copied(Route::direct),
          .copied_mapped = work.copied(Route::mapped),
          .copied_host = work.copied(Route::host),
          .copied_staged = work.copied(Route::staged),
          .waits_inserted = work.waits_inserted(),
          .waits_avoided = work.waits_avoided(),
          .copied_file = work.copied(Route::file)};
}

// A lane that is reused meanwhile had no failure, and this sync does not cover its later ones.
void Context::sync() {
  Marks marks;
  Lane::add_outside_uses(id(), marks);
  std::unique_lock lock(mutex_);
  std::vector<Stretch> covered = unacknowledged_;
  const size_t closed = covered.size();
  for_each_lane([&](Lane &lane) { marks.add({&lane, covered.emplace_back(lane.begin_sync()).last}); });
  unacknowledged_.clear();
  ++syncs_;
  lock.unlock();
  wait_for_all(marks);

  lock.lock();
  Failure first = closed_failures_.take(0, true);
  for (const Stretch &work : std::span(covered).subspan(closed))
    if (Failure failure = Lane::of({work.clock}).failures().take(work.last, true); !first)
      first = std::move(failure);
  --syncs_;
  address_index::acknowledge(covered);
  close_abandoned(SIZE_MAX);
  health().check();
  first.check();
}

bool Context::quiet() noexcept {
  bool quiet = !channels().in_use();
  const std::lock_guard lock(mutex_);
  for_each_lane([&](Lane &lane) { quiet = quiet && lane.poll(lane.submitted()); });
  return quiet;
}

// ---- Closing ----

void Context::last_release() noexcept {
  revoke();
  retire_after_work(deferred_free_);
}

Mark Context::unfinished_work() {
  {
    const std::lock_guard lock(mutex_);
    while (Lane *lane = lanes_.pop_front())
      abandoned_.push_back(*lane);
    while (Lane *lane = abandoned_.front()) {
      if (!lane->poll(lane->tail().number))
        return lane->tail();
      close_abandoned(1);
    }
  }
  const Mark mark = device_memory_.pool().oldest_pending();
  return mark.number != 0 ? mark : pinned_memory_.pool().oldest_pending();
}

bool Context::retire(bool may_block) noexcept {
  if (process::stopped())
    return true;
  // Unpinning can wait for every context that the memory is pinned for.
  const bool unpins =
      pinned_memory_.pool().usage().cached != 0 || small_ring_.has_memory() || staging_depends_on(session());
  if ((!may_block && unpins && !contexts::quiet(session())) || !detach_staging(session(), may_block))
    return false;
  log_debug("closing a context on ", info().name);
  contexts::forget(*this);
  address_index::acknowledge(unacknowledged_); // No sync is left that could.
  device_memory_.pool().trim();
  pinned_memory_.pool().trim();
  small_ring_.free(session());
  const void *const closed = &session();
  close();
  forget_staging(closed); // NOLINT(clang-analyzer-cplusplus.NewDelete): the address is only compared.
  for (const ReleaseFunction &release : on_close_)
    release.call(releasers_mask);
  Workers::count_context(-1);
  let_go();
  return true;
}

void Context::let_go() noexcept {
  if (holds_.fetch_sub(1, std::memory_order_acq_rel) == 1)
    delete this;
}

} // namespace ferry
