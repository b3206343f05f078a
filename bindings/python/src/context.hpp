// Contexts and streams.
#pragma once

#include "interpreter.hpp"

#include <memory>

namespace ferry::python {

struct Stream;

/// Copies of it, and all others for the same handle, share one state. It can be dropped without the GIL.
class Context {
public:
  explicit Context(ContextHandle handle);

  operator ferry_ctx *() const noexcept { return handle_; }
  [[nodiscard]] const ferry_device_info &device() const noexcept;
  [[nodiscard]] bool is_cuda() const noexcept;
  [[nodiscard]] bool is_opencl() const noexcept;

  [[nodiscard]] Stream make_stream() const;
  [[nodiscard]] Stream default_stream() const;
  /// CUDA's legacy default stream.
  [[nodiscard]] Stream legacy_stream() const;
  /// A stream with no work, which a call that was given none has to itself until it gives it back.
  [[nodiscard]] Stream take_spare() const;
  void give_back(const Stream &spare) const;

  void synchronize() const;

  /// Keeps the context open, as a copy does.
  [[nodiscard]] std::shared_ptr<void> reference() const noexcept { return state_; }

private:
  struct State;
  std::shared_ptr<State> state_;
  ferry_ctx *handle_;
};

struct Stream {
  Context context;
  StreamHandle handle;

  void synchronize(Timeout timeout = {}) const;
  /// The only use of the keeper's object has been queued here.
  void borrow(Keeper &keeper) const { keeper.lend(handle, context.reference()); }
};

struct Event {
  Stream stream;
  EventHandle handle;
  uint64_t loans; // Those of the stream before this number end with the event.

  void synchronize(Timeout timeout) const;
  [[nodiscard]] bool finished() const;
  [[nodiscard]] double milliseconds_until(const Event &end) const;
};

/// A `stream` argument: null for None.
const Stream *to_stream(nb::handle object);

/// Raises ContextMismatchError.
[[noreturn]] void fail_mismatch(const char *what, const Context &expect, const Context &got);

/// Calls `queue(stream)`. Without a stream it lends one, and waits for the work.
void run_on(const Stream *stream, const Context &context, const auto &queue) {
  if (stream) {
    queue(*stream);
    return finish_writes_if_exiting();
  }
  const Stream spare = context.take_spare();
  queue(spare);
  spare.synchronize();
  context.give_back(spare);
}

} // namespace ferry::python
