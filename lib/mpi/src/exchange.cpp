#include "exchange.hpp"

#include "runtime.hpp"
#include "transfer.hpp"

#include <thread>

namespace ferry::mpi {
namespace {

using Clock = std::chrono::steady_clock;

/// Steps until the work is done. MPI can only be polled, so a long wait sleeps for a small share of its
/// length.
void drive(runtime::Turn &turn, auto step) {
  using std::chrono::microseconds;
  Clock::time_point busy = Clock::now();
  for (Step last; (last = step()) != Step::done;) {
    turn.unlock();
    const Clock::time_point now = Clock::now();
    if (last != Step::waiting)
      busy = now;
    if (now - busy > microseconds(200))
      std::this_thread::sleep_for(std::min<Clock::duration>((now - busy) / 16, microseconds(1000)));
    else if (last != Step::moved)
      std::this_thread::yield();
    turn.lock();
  }
}

/// A message that has been checked.
struct Side {
  Side(const Comm &comm, const Message &message, ferry_access use)
      : access(use), envelope{message.peer, message.tag, 0},
        received(use == FERRY_OUT ? message.data.received : nullptr) {
    if (message.peer == MPI_ANY_SOURCE || message.tag == MPI_ANY_TAG)
      fail(FERRY_ERR_INVALID, "the peer is ", message.peer, " and the tag is ", message.tag,
           "; messages match in the order of their calls, so there is no MPI_ANY_SOURCE or MPI_ANY_TAG");
    if (moves() && (message.peer < 0 || message.peer >= comm.peers()))
      fail(FERRY_ERR_INVALID, "the peer is ", message.peer, ", but the ranks are 0 to ", comm.peers() - 1);
    if (message.tag < 0)
      fail(FERRY_ERR_INVALID, "the tag is ", message.tag, "; it must not be negative");
    std::tie(elements, span) = Elements::of(message.data, access, access == FERRY_IN ? "src" : "dst");
    if (!moves())
      span = span.view(0, 0);
  }

  [[nodiscard]] bool moves() const noexcept { return envelope.peer != MPI_PROC_NULL; }

  void report(const Failure &failure) const {
    if (failure)
      fail(failure->status(), access == FERRY_IN ? "the send to rank " : "the receive from rank ",
           envelope.peer, " with tag ", envelope.tag, ": ", failure->what());
  }

  ferry_access access;
  Envelope envelope;
  size_t *received;
  Elements elements;
  gf::Buffer span; ///< The caller's until it is queued; the task's part while that runs.
};

/// A packed copy of what is to be sent.
Endpoint snapshot(const Endpoint &source) {
  const size_t size = source.elements.size();
  const gf::Context context = source.span.context();
  const gf::Buffer copy(context, size);
  const gf::Stream stream(context);
  stream.scope([&] { source.elements.copy(source.span, FERRY_IN, {0, size, copy, 0}, stream); });
  return {source.elements.packed(), copy, FERRY_IN};
}

struct Exchange {
  static ferry_status task(void *user, ferry_buffer *const *parts, ferry_status status) {
    Failure failure;
    attempt(failure, [&] {
      const std::unique_ptr<Exchange> self(static_cast<Exchange *>(user));
      for (std::optional<Side> *side : {&self->in, &self->out})
        if (*side)
          (*side)->span = gf::Buffer::retain(*parts++);
      self->run(status == FERRY_OK ? Failure() : gf::Error(status, ferry_last_error()));
    });
    return failure ? ferry_set_error(failure->status(), failure->what()) : FERRY_OK;
  }

  void run(Failure obstacle) const {
    runtime::Turn turn = runtime::take_turn();
    std::optional<Sender> sender;
    std::optional<Receiver> receiver;
    if (out && out->moves()) {
      Endpoint source(out->elements, out->span, FERRY_IN);
      // A small message has been read by the time that its Sender is made.
      if (!obstacle && in && source.elements.size() > largest_inline)
        attempt(obstacle, [&] {
          if (in->span.overlaps(out->span))
            source = snapshot(source);
        });
      sender.emplace(*comm, out->envelope, std::move(source), obstacle);
    }
    if (in && in->moves())
      receiver.emplace(*comm, in->envelope, Endpoint(in->elements, in->span, FERRY_OUT), obstacle);
    drive(turn, [&] {
      const Step sent = sender ? sender->step() : Step::done;
      return std::max(sent, receiver ? receiver->step() : Step::done);
    });
    if (sender)
      out->report(sender->failure());
    if (receiver)
      in->report(receiver->failure());
    if (obstacle)
      throw gf::Error(*obstacle);
    if (in && in->received)
      *in->received = receiver ? receiver->size() : 0;
  }

  const runtime::Use use; // First, so that it outlasts the communicator.
  std::shared_ptr<Comm> comm;
  std::optional<Side> in, out;
};

gf::Stream stream_for(ferry_stream *given, const gf::Context &first, const gf::Context &second) {
  if (!given)
    return gf::Stream::default_of(first);
  const gf::Context context = gf::Context::retain(ferry_stream_ctx(given));
  if (!context)
    fail(FERRY_ERR_INVALID, "stream is not a live stream of this process");
  if (context != first && context != second)
    fail(FERRY_ERR_CONTEXT_MISMATCH, "expected a stream of the buffer's context, on ", first.device().name,
         ", but got one of another context, on ", context.device().name);
  return gf::Stream::retain(given);
}

} // namespace

void queue_exchange(const std::shared_ptr<Comm> &comm, const Message *incoming, const Message *outgoing,
                    ferry_stream *stream) {
  auto exchange = std::make_unique<Exchange>();
  std::vector<Side *> sides;
  if (incoming)
    sides.push_back(&exchange->in.emplace(*comm, *incoming, FERRY_OUT));
  if (outgoing)
    sides.push_back(&exchange->out.emplace(*comm, *outgoing, FERRY_IN));
  if (!exchange->use)
    fail(FERRY_ERR_INVALID, "MPI_Finalize has been called, or this process is a child of fork()");
  const gf::Stream on = stream_for(stream, sides.front()->span.context(), sides.back()->span.context());
  exchange->comm = comm;

  std::vector<ferry_arg> args;
  std::vector<gf::Buffer> spans; // The task may start, and drop its own, before the call returns.
  Comm::Call call(*comm);
  for (Side *side : sides) {
    spans.push_back(side->span);
    args.push_back(ferry_arg_range(side->span.get(), 0, FERRY_WHOLE, side->access));
    side->envelope = call.next(side->access, side->envelope.peer, side->envelope.tag);
  }
  gf::check(ferry_stream_task(on.get(), Exchange::task, exchange.get(), args.data(), args.size()));
  static_cast<void>(exchange.release());
  call.commit();
}

} // namespace ferry::mpi
