// A send, a receive or both, as one task on a stream.
#pragma once

#include "comm.hpp"

namespace ferry::mpi {

/// One direction of a call, as the caller gave it.
struct Message {
  ferry_mpi_data data;
  int peer;
  int tag;
};

/// Checks the call and queues it. Either message may be null.
void queue_exchange(const std::shared_ptr<Comm> &comm, const Message *incoming, const Message *outgoing,
                    ferry_stream *stream);

} // namespace ferry::mpi
