#include "order/raw_poison.hpp"

#include "os/process.hpp"

#include <vector>

namespace ferry::raw_poison {
namespace {

struct Noted {
  std::atomic<bool> any{false};
  std::mutex mutex;
  std::vector<Ref<Poison>> all;
};
constinit process::Global<Noted> noted;

} // namespace

// With no memory for this, the bytes stay poisoned for that stream: a false alarm, but never stale data.
void note(Poison &poison) noexcept {
  attempt([&] {
    const std::lock_guard lock(noted->mutex);
    if (std::none_of(noted->all.begin(), noted->all.end(), [&](auto &each) { return each.get() == &poison; }))
      noted->all.emplace_back(poison);
    noted->any = true;
  });
}

void lift(Range range) noexcept {
  Noted *streams = noted.peek();
  if (!streams || !streams->any)
    return;
  const std::lock_guard lock(streams->mutex);
  for (const Ref<Poison> &poison : streams->all)
    poison->lift(range);
  std::erase_if(streams->all, [](const Ref<Poison> &poison) { return poison->clean(); });
  streams->any = !streams->all.empty();
}

Failure find(Range range) noexcept {
  Noted *streams = noted.peek();
  if (!streams || !streams->any)
    return {};
  const std::lock_guard lock(streams->mutex);
  for (const Ref<Poison> &poison : streams->all)
    if (Failure failure = poison->find(range, true))
      return failure;
  return {};
}

} // namespace ferry::raw_poison
