// Reads code objects with the real comgr, so that nothing here shares a mistake with the library's reader.
#include "layer.hpp"

#ifdef FERRY_REAL_COMGR
#include <amd_comgr.h>
#include <dlfcn.h>

#include <clocale>
#include <deque>
#include <optional>

namespace hsa_layer {
namespace {

void *find(const char *symbol) {
  // In a namespace of its own, because Debian's cannot share one with PoCL.
  static void *const library = dlmopen(LM_ID_NEWLM, FERRY_REAL_COMGR, RTLD_NOW);
  void *address = library ? dlsym(library, symbol) : nullptr;
  if (!address)
    fail_process(std::string("cannot load ") + symbol + " from " FERRY_REAL_COMGR);
  return address;
}
#define CALL(name, ...) reinterpret_cast<decltype(&::name)>(find(#name))(__VA_ARGS__)

void check(amd_comgr_status_t status) {
  if (status != AMD_COMGR_STATUS_SUCCESS)
    throw HSA_STATUS_ERROR_INVALID_CODE_OBJECT;
}

using Node = amd_comgr_metadata_node_t;

class Reader {
public:
  Reader() { check(CALL(amd_comgr_create_data, AMD_COMGR_DATA_KIND_EXECUTABLE, &data_)); }
  ~Reader() {
    for (const Node node : nodes_)
      if (node.handle != 0)
        CALL(amd_comgr_destroy_metadata, node);
    CALL(amd_comgr_release_data, data_);
  }

  std::vector<Kernel> read(std::string_view code) {
    check(CALL(amd_comgr_set_data, data_, code.size(), code.data()));
    Node &root = nodes_.emplace_back();
    check(CALL(amd_comgr_get_data_metadata, data_, &root));
    std::vector<Kernel> kernels;
    for (const Node node : list(root, "amdhsa.kernels")) {
      Kernel kernel{entries(node), {}, {}};
      for (const Node argument : list(node, ".args"))
        kernel.arguments.push_back(entries(argument));
      for (const Node size : list(node, ".reqd_workgroup_size"))
        kernel.required_block.push_back(std::stoull(text(size).value_or("0")));
      amd_comgr_symbol_t symbol{};
      if (CALL(amd_comgr_symbol_lookup, data_, kernel.entries.text(".symbol").c_str(), &symbol) ==
          AMD_COMGR_STATUS_SUCCESS)
        kernels.push_back(kernel);
    }
    return kernels;
  }

private:
  std::vector<Node> list(Node map, const char *key) {
    Node &found = nodes_.emplace_back();
    size_t size = 0;
    if (CALL(amd_comgr_metadata_lookup, map, key, &found) == AMD_COMGR_STATUS_SUCCESS)
      check(CALL(amd_comgr_get_metadata_list_size, found, &size));
    std::vector<Node> items;
    for (size_t index = 0; index < size; ++index) {
      check(CALL(amd_comgr_index_list_metadata, found, index, &nodes_.emplace_back()));
      items.push_back(nodes_.back());
    }
    return items;
  }

  static std::optional<std::string> text(Node node) {
    size_t size = 0;
    if (CALL(amd_comgr_get_metadata_string, node, &size, nullptr) != AMD_COMGR_STATUS_SUCCESS)
      return std::nullopt;
    std::vector<char> text(size + 1);
    CALL(amd_comgr_get_metadata_string, node, &size, text.data());
    return text.data();
  }

  static Kernel::Entries entries(Node map) {
    const auto note = [](Node key, Node value, void *into) {
      if (const std::optional<std::string> scalar = text(value))
        static_cast<Kernel::Entries *>(into)->emplace(text(key).value_or(""), *scalar);
      return AMD_COMGR_STATUS_SUCCESS;
    };
    Kernel::Entries found;
    check(CALL(amd_comgr_iterate_map_metadata, map, note, &found));
    return found;
  }

  amd_comgr_data_t data_{};
  std::deque<Node> nodes_;
};

} // namespace

std::vector<Kernel> read_kernels(std::string_view code) {
  CALL(uselocale,
       LC_GLOBAL_LOCALE); // NOLINT(performance-no-int-to-ptr): that C library is new to the thread.
  return Reader().read(code);
}

} // namespace hsa_layer
#else
std::vector<hsa_layer::Kernel> hsa_layer::read_kernels(std::string_view) {
  fail_process("it was built without comgr, and so cannot load a code object");
}
#endif
