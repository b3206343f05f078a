#include "comm.hpp"

#include "runtime.hpp"

namespace ferry::mpi {

Comm::Comm(MPI_Comm parent) {
  if (parent == MPI_COMM_NULL)
    fail(FERRY_ERR_INVALID, "comm is MPI_COMM_NULL");
  int two_groups = 0;
  check_mpi(MPI_Comm_test_inter(parent, &two_groups), "MPI_Comm_test_inter");
  check_mpi(two_groups ? MPI_Comm_remote_size(parent, &peers_) : MPI_Comm_size(parent, &peers_),
            "MPI_Comm_size");
  check_mpi(MPI_Comm_dup(parent, &raw_), "MPI_Comm_dup");
  MPI_Comm_set_errhandler(raw_, MPI_ERRORS_RETURN);
}

Comm::~Comm() {
  if (const runtime::Use use; use)
    MPI_Comm_free(&raw_);
}

Envelope Comm::Call::next(ferry_access direction, int peer, int tag) {
  const size_t side = direction == FERRY_IN ? 0 : 1;
  counts_[side] = &comm_.calls_[side][{peer, tag}];
  return {peer, tag, *counts_[side]};
}

void Comm::Call::commit() noexcept {
  for (uint64_t *count : counts_)
    if (count)
      ++*count;
}

std::optional<Packet> Comm::take_offer(const Envelope &envelope) {
  const std::lock_guard lock(sorting_);
  if (auto early = offers_.extract(envelope))
    return std::move(early.mapped());
  for (;;) {
    int found = 0, size = 0;
    MPI_Status status;
    // The lock keeps the message there between the two calls, and a failure between them loses nothing.
    check_mpi(MPI_Iprobe(envelope.peer, offer_tag, raw_, &found, &status), "MPI_Iprobe");
    if (!found)
      return {};
    check_mpi(MPI_Get_count(&status, MPI_BYTE, &size), "MPI_Get_count");
    Packet packet(std::max<size_t>(size, sizeof(Offer)));
    check_mpi(MPI_Recv(packet.data(), size, MPI_BYTE, envelope.peer, offer_tag, raw_, MPI_STATUS_IGNORE),
              "MPI_Recv");
    const Offer offer = offer_in(packet);
    const Envelope arrived{envelope.peer, offer.tag, offer.number};
    if (arrived == envelope)
      return packet;
    offers_.emplace(arrived, std::move(packet));
  }
}

Comm::Tag::Tag(Comm &comm) : comm_(comm) {
  constexpr size_t most = 32767; // What every MPI has.
  const std::lock_guard lock(comm_.tagging_);
  if (comm_.tags_.size() == most)
    fail(FERRY_ERR_OUT_OF_MEMORY, most, " messages are under way at once; use fewer streams");
  while (!comm_.tags_.insert(value_).second)
    ++value_;
}

Comm::Tag::~Tag() {
  const std::lock_guard lock(comm_.tagging_);
  comm_.tags_.erase(value_);
}

} // namespace ferry::mpi
