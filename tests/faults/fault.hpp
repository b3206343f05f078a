// The things that can be made to fail, and the counts that show a leak.
#pragma once

#include <gpuferry/ferry.h>

#include <functional>
#include <string>
#include <vector>

namespace ferry::test {

/// One way to fail, such as one vendor function with one code.
struct Fault {
  std::string name;
  /// Makes the nth occasion from now fail. 0 cancels.
  std::function<void(uint64_t nth)> arm;
  /// Whether the failure has yet to happen.
  std::function<bool()> pending;
  /// What a call may return because of it. FERRY_ERR_DEVICE_LOST also lets it lose contexts.
  std::vector<ferry_status> statuses;
  /// What the message must name, unless a context is lost.
  std::string mention = {};
  /// The call frees something, which stays if it fails.
  bool frees = false;
  /// What it leaves undone would upset later runs, so each needs a process of its own.
  bool lingers = false;
  /// Past the first few occasions of a chapter, the sweep takes only one in this many.
  uint64_t stride = 1;
  /// If set, it is told of every call to the library that returns while it is armed.
  std::function<void()> after_call = {};
  /// The scenario must meet it, and unless it has no statuses, some call must report it every time.
  bool certain = false;
};

/// The faults of a family; none if this build has no such family.
/// - VENDOR.CODE, such as "cuda.sticky": each function gives that code. Those that come with every other
///   call, or are polled, have a stride.
/// - VENDOR.CODE_frequent: only those, with no stride.
/// - VENDOR.work: work fails after the vendor has accepted it.
std::vector<Fault> vendor_faults(const std::string &family);

/// False for a device that poses as a GPU whose code cannot run here.
bool executes_kernels(const std::string &device);

/// Live contexts, queues, events, kernels and blocks of all vendors.
uint64_t vendor_objects();

/// Calls that broke a vendor's rules since the last time this was asked.
std::string vendor_violations();

/// Fails a heap allocation that libgpuferry makes, on any thread.
Fault heap_fault();

/// Live blocks that libgpuferry got from operator new.
int64_t library_blocks();

/// Reads, writes, flushes and extensions of scratch files that fail, or are interrupted or cut short.
std::vector<Fault> io_faults();

/// Open descriptors of scratch files.
size_t scratch_descriptors();

/// Makes the mocks forget the faults that only a new process would be rid of.
void relaunch_vendors();

} // namespace ferry::test
