#include "plan/fill.hpp"

#include "plan/built_in_kernels.hpp"

#include <cstring>

namespace ferry {
namespace {

/// The shortest pattern that gives the same bytes.
std::span<const std::byte> shortest(std::span<const std::byte> pattern) noexcept {
  for (size_t half; (half = pattern.size() / 2) != 0; pattern = pattern.first(half))
    for (size_t index = 0; index < half; ++index)
      if (pattern[index] != pattern[half + index])
        return pattern;
  return pattern;
}

/// Has the built-in kernel do a fill that would take the vendor several calls. A CPU gains nothing from one.
void prefer_kernel(CommandOf<Fill> &command) {
  Fill &fill = command.payload;
  Engine *const engine = Engine::of(fill.dst);
  if (!engine || (command.route == Route::device && fill.period <= engine->caps().max_fill_pattern &&
                  (fill.dst.offset & (fill.period - 1)) == 0))
    return;
  const bool is_cpu = !engine->info().is_gpu && engine->caps().mappable;
  if (!is_cpu && (fill.kernel = built_in(*engine, BuiltIn::fill))) {
    command.engine = engine;
    command.route = Route::device;
  }
}

[[gnu::flatten]] void submit_fill(const Buffer &dst, size_t offset, size_t size,
                                  std::span<const std::byte> pattern, Lane &lane, bool may_compile) {
  Footprint footprint;
  dst.add_use(offset, size, Access::write, footprint);
  CommandOf<Fill> command = plan_fill(dst.address() + offset, size, pattern);
  if (may_compile)
    prefer_kernel(command);
  if (!lane.submit_at_once("fill", footprint.uses, command))
    lane.submit({"fill", std::array<Command, 1>{command}, footprint.uses});
}

} // namespace

CommandOf<Fill> plan_fill(const driver::Address &dst, size_t size, std::span<const std::byte> pattern) {
  pattern = shortest(pattern);
  Engine *const engine = Engine::of(dst);
  const auto vendor_can = [&](const driver::Caps &caps) {
    return caps.queued ||
           (pattern.size() <= caps.max_fill_pattern && (dst.offset | size) % caps.fill_unit == 0);
  };
  const Route route = !engine                      ? (dst.in_file() ? Route::file : Route::host)
                      : vendor_can(engine->caps()) ? Route::device
                                                   : Route::staged;
  CommandOf<Fill> command{
      route == Route::device ? engine : nullptr, route, size, {dst, pattern.size(), {}}, false};
  std::copy(pattern.begin(), pattern.end(), command.payload.pattern.begin());
  return command;
}

void fill(const Buffer &dst, size_t offset, size_t size, std::span<const std::byte> pattern, Lane &lane) {
  submit_fill(dst, offset, size, pattern, lane, true);
}

// An allocation should not have to wait for a compiler.
void zero(const Buffer &buffer, Stream *stream) {
  constexpr std::array<std::byte, 1> nothing{};
  if (buffer.size() == 0)
    return;
  if (!stream && buffer.on_host())
    std::memset(buffer.address().host, 0, buffer.size());
  else
    submit_fill(buffer, 0, buffer.size(), nothing,
                stream ? stream->lane() : buffer.context().service_lane(buffer.size()), false);
}

} // namespace ferry
