// The private communicator: it numbers messages, and sorts the offers that arrive.
#pragma once

#include "wire.hpp"

#include <map>
#include <mutex>
#include <set>

namespace ferry::mpi {

class Comm {
public:
  explicit Comm(MPI_Comm parent);
  Comm(const Comm &) = delete;
  Comm &operator=(const Comm &) = delete;
  ~Comm();

  [[nodiscard]] MPI_Comm raw() const noexcept { return raw_; }
  /// How many ranks can be a peer.
  [[nodiscard]] int peers() const noexcept { return peers_; }

  /// Numbers the messages of one call, and keeps other calls out meanwhile.
  class Call {
  public:
    explicit Call(Comm &comm) : comm_(comm), lock_(comm.calling_) {}
    /// At most once for each direction.
    Envelope next(ferry_access direction, int peer, int tag);
    /// The call has been queued, so those numbers are used.
    void commit() noexcept;

  private:
    Comm &comm_;
    const std::lock_guard<std::mutex> lock_;
    std::array<uint64_t *, 2> counts_{};
  };

  /// The offer with that envelope, if it has arrived.
  std::optional<Packet> take_offer(const Envelope &envelope);

  /// An MPI tag on which nothing else is sent to this rank while it lives.
  class Tag {
  public:
    explicit Tag(Comm &comm);
    Tag(const Tag &) = delete;
    Tag &operator=(const Tag &) = delete;
    ~Tag();
    [[nodiscard]] uint16_t value() const noexcept { return value_; }

  private:
    Comm &comm_;
    uint16_t value_ = offer_tag + 1;
  };

private:
  MPI_Comm raw_ = MPI_COMM_NULL;
  int peers_ = 0;

  std::mutex calling_;
  std::array<std::map<std::pair<int, int>, uint64_t>, 2> calls_; // Sends and receives, by peer and tag.

  std::mutex sorting_;
  std::map<Envelope, Packet> offers_;

  std::mutex tagging_;
  std::set<uint16_t> tags_;
};

} // namespace ferry::mpi
