// What the tests of the library over the simulated CUDA driver share.
#pragma once

#include "sim_cuda/client.hpp"
#include "support/checks.hpp"
#include "support/gate.hpp"
#include "support/rig.hpp"

#include <future>

using namespace ferry::test;
using namespace sim_client;

/// A test case that must end with no violation, no leak and no context left current.
#define SIM_TEST(name) TEST_CASE_METHOD(Simulated, name)

struct Simulated : Restorer {
  Simulated();
  ~Simulated();
};

/// A Rig whose buffers have finished being zeroed, so that counts, stalls and failures meet only the test's
/// own work.
struct IdleRig : Rig {
  explicit IdleRig(const std::string &device, size_t buffer_size = default_size) : Rig(device, buffer_size) {
    must(ferry_ctx_sync(ctx));
  }
};

/// Stops queued work until it ends. Declare it after anything whose destructor waits. If the test blocks on
/// that work, the stall gives way once `patience` has run out, and the test fails.
class Stall {
public:
  /// `begin` is ferry_sim_pause or ferry_sim_hold_next.
  explicit Stall(void (*begin)() = ferry_sim_pause);
  ~Stall() { end(); }
  void end();

private:
  std::promise<void> ended_;
  std::future<bool> gave_way_;
};

/// The application's own use of CUDA: it retains a device's primary context, and makes that current.
class Application {
public:
  explicit Application(CUdevice device);
  ~Application();
  Application(const Application &) = delete;
  Application &operator=(const Application &) = delete;

  CUcontext context() const { return context_; }

private:
  CUdevice device_;
  CUcontext context_ = nullptr;
};

inline ferry_sim_stats stats() { return ferry_sim_get_stats(); }

/// Copies of every kind since the counts were reset.
uint64_t vendor_copies();

Buffer transfer(ferry_ctx *to, ferry_buffer *src, ferry_stream *stream = nullptr);

/// Whether the stream finishes what it has been given within `patience`.
bool drains(ferry_stream *stream);
