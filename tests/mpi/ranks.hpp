// Two ranks run each test case side by side. Use CHECK, never REQUIRE: a rank that left would hang the other.
#pragma once

#include "support/checks.hpp"
#include "support/rig.hpp"

#include <gpuferry/mpi.h>

namespace ferry::test {

using Comm = Handle<ferry_mpi_comm, ferry_mpi_comm_release>;

int rank();
inline int peer() { return 1 - rank(); }
inline bool sending() { return rank() == 0; }

/// Sizes that travel inside the first packet, in one chunk, and in more chunks than the ring holds.
constexpr size_t small = 1000, medium = 100'000, large = 1500'000;

/// This rank's rig, and a communicator for both.
struct Party : Rig {
  explicit Party(const std::string &device, size_t buffer_size = default_size);
  explicit Party(const DevicePair &pair, size_t buffer_size = default_size)
      : Party(sending() ? pair.from : pair.to, buffer_size) {}

  /// These queue a message for the other rank or from it, and throw if it is refused.
  void send(ferry_mpi_data src, int tag = 0, ferry_stream *on = nullptr) const;
  void recv(ferry_mpi_data dst, int tag = 0, ferry_stream *on = nullptr) const;
  /// Rank 0 sends and rank 1 receives, on `stream`. Returns what its sync does.
  ferry_status pass(ferry_mpi_data data) const;

  Comm comm;
};

inline ferry_mpi_data whole(ferry_buffer *buffer) { return ferry_mpi_range(buffer, 0, FERRY_WHOLE); }

/// A device of each driver. With the next one, so that every driver sends and receives once.
const std::vector<DevicePair> &driver_pairs();

} // namespace ferry::test

#define FOR_EACH_DRIVER_PAIR()                                                                               \
  const ::ferry::test::DevicePair pair = GENERATE(from_range(::ferry::test::driver_pairs()));                \
  CAPTURE(pair, ::ferry::test::rank())
