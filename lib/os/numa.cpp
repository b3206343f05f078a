#include "os/numa.hpp"

#include "os/files.hpp"

#include <array>
#include <charconv>
#include <linux/mempolicy.h>
#include <sys/syscall.h>

namespace ferry {
namespace {

constexpr int most_nodes = 1024;
constexpr int nodes_per_word = 8 * sizeof(unsigned long);

} // namespace

int numa_node_of(std::string_view pci, std::string_view devices) noexcept {
  int node = no_numa_node;
  if (!pci.empty())
    attempt([&] {
      const std::string text = read_if_there(concat(devices, "/", pci, "/numa_node"));
      std::from_chars(text.data(), text.data() + text.size(), node);
    });
  return node;
}

PreferNode::PreferNode(int node) noexcept {
  int mode = MPOL_DEFAULT;
  if (node < 0 || node >= most_nodes || syscall(SYS_get_mempolicy, &mode, nullptr, 0UL, nullptr, 0UL) != 0 ||
      mode != MPOL_DEFAULT)
    return;
  std::array<unsigned long, most_nodes / nodes_per_word> nodes{};
  nodes[node / nodes_per_word] = 1UL << node % nodes_per_word;
  // The kernel reads one bit fewer than it is told.
  in_force_ = syscall(SYS_set_mempolicy, long{MPOL_PREFERRED}, nodes.data(), most_nodes + 1UL) == 0;
}

PreferNode::~PreferNode() {
  if (in_force_)
    syscall(SYS_set_mempolicy, long{MPOL_DEFAULT}, nullptr, 0UL);
}

} // namespace ferry
