// Whether MPI may be called, and keeping it so while messages are queued.
#pragma once

#include <shared_mutex>

namespace ferry::mpi::runtime {

/// Throws unless MPI is running, with enough support for threads. From then on, MPI_Finalize() waits for
/// uses.
void join();

/// Holds MPI_Finalize() back. False if it came too late for that, or is in a child of fork().
class Use {
public:
  Use() noexcept;
  Use(const Use &) = delete;
  Use &operator=(const Use &) = delete;
  ~Use();
  explicit operator bool() const noexcept { return held_; }

private:
  bool held_;
};

/// Held by a running message, and let go between its steps. An MPI_Finalize() that comes after exit() has
/// stopped the core cannot wait for messages, so it stops them here.
using Turn = std::shared_lock<std::shared_mutex>;
Turn take_turn();

} // namespace ferry::mpi::runtime
