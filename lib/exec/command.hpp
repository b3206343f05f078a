// The steps of an operation, as plain data. Planners make them, and nothing changes them afterwards.
#pragma once

#include "exec/batch_chunks.hpp"
#include "exec/fill.hpp"
#include "exec/strided_chunks.hpp"
#include "trace/tally.hpp"

#include <variant>

namespace ferry {

/// Only the CPU and the ring take ranges that overlap.
struct Copy {
  driver::Address dst;
  driver::Address src;
};

struct Launch {
  driver::Function *function;
  driver::Grid grid;
  /// Hidden ones too. They and their values are the caller's memory, until retained() has set `storage`.
  std::span<const driver::Argument> arguments;
  std::shared_ptr<const void> storage{};
};

/// Fails if the kernel before it has called ferry_fail(), which sets `word`.
struct ErrorCheck {
  Engine *engine;
  driver::Address word;
  std::string kernel;
};

/// When a stream reached a point: by the device's clock where it has queues, else by the host's.
struct Moment final : RefCounted {
  std::unique_ptr<driver::Stamp> on_device;
  std::optional<std::chrono::steady_clock::time_point> on_host;
};

/// Ends when that range of a file is on the disk.
struct Flush {
  driver::Address start;
};

class UserCode;

/// As a number of bytes: there is no telling how long it takes.
inline constexpr size_t unknown_length = SIZE_MAX;

using AnyPayload = std::variant<Copy, Fill, Strided, Indexed, Batch, Gather, Flush, Launch, ErrorCheck,
                                Ref<Moment>, std::shared_ptr<UserCode>>;

template <class Payload>
struct CommandOf {
  /// The one whose queue takes all of it. If there is none, the route says whether the CPU copies or the ring
  /// does. For Route::peer, that depends on a probe that has yet to be made.
  Engine *engine = nullptr;
  Route route = Route::host;
  size_t bytes = 0;
  Payload payload;
  bool counted = true; ///< Whether the statistics show it as bytes copied.

  operator CommandOf<AnyPayload>() const requires(!std::is_same_v<Payload, AnyPayload>) {
    return {engine, route, bytes, payload, counted};
  }
};
using Command = CommandOf<AnyPayload>;
using Commands = std::span<const Command>;

/// A copy that refers to nothing of the caller's.
std::vector<Command> retained(Commands commands);

inline void count(Commands commands, Tally &tally) noexcept {
  for (const Command &command : commands)
    if (command.counted)
      tally.add_copy(command.route, command.bytes);
}

} // namespace ferry
