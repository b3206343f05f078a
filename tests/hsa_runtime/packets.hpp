// What the GPU's queues have been given, for C++ tests that link to the checking layer.
#pragma once

#include <hsa/hsa.h>

#include <map>
#include <string>
#include <vector>

namespace hsa_layer {

/// A kernel's metadata, as comgr reads it from the code object.
struct Kernel {
  /// The entries that are strings or numbers, by keys such as ".offset".
  struct Entries : std::map<std::string, std::string> {
    [[nodiscard]] std::string text(const std::string &key) const { return contains(key) ? at(key) : ""; }
    [[nodiscard]] uint64_t number(const std::string &key) const { return std::stoull(at(key)); }
  };
  Entries entries;
  std::vector<Entries> arguments;
  std::vector<uint64_t> required_block;
};

/// A dispatch packet, as it was when the doorbell rang.
struct Launch {
  hsa_kernel_dispatch_packet_t packet;
  const hsa_queue_t *queue;
  std::vector<hsa_barrier_and_packet_t> barriers; ///< Those just before it.
  std::string arguments;
  Kernel kernel;
};

} // namespace hsa_layer

extern "C" {
/// Moves out the launches since the last call.
void ferry_hsa_take_launches(std::vector<hsa_layer::Launch> &launches);
/// The last code object that an executable was asked to load, even if it was refused.
void ferry_hsa_get_last_code(std::string &code);
}
