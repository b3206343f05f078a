#include "hsa/toolchain.hpp"

#include "hsa/comgr.hpp"
#include "hsa/function.hpp"

namespace ferry::hsa {

std::string Toolchain::isa() const {
  const auto iterate = [&](auto visit, void *data) {
    return api_.agent_iterate_isas(agent_.handle, visit, data);
  };
  // The first is its own. Any others are generic ones, for its whole family.
  const std::vector<hsa_isa_t> isas = collect<hsa_isa_t>(api_, "hsa_agent_iterate_isas", iterate);
  if (isas.empty())
    fail(FERRY_ERR_UNSUPPORTED, "ROCr knows no instruction set for ", device_);
  uint32_t length = 0; // ROCr counts the NUL, though its header says that it does not.
  api_.check(api_.isa_get_info_alt(isas[0], HSA_ISA_INFO_NAME_LENGTH, &length), "hsa_isa_get_info_alt");
  std::vector<char> name(length + size_t{1});
  api_.check(api_.isa_get_info_alt(isas[0], HSA_ISA_INFO_NAME, name.data()), "hsa_isa_get_info_alt");
  return name.data();
}

std::string Toolchain::identity() { return concat(comgr::identity(), " for ", isa()); }

driver::Binary Toolchain::compile(const driver::Source &source) {
  std::string code = comgr::compile(source, isa());
  read_kernel(code, source.entry); // What cannot be loaded is not to be cached.
  return {std::move(code), source.entry, std::nullopt};
}

std::unique_ptr<driver::Function> Toolchain::load(const driver::Binary &binary) {
  try {
    return std::make_unique<Function>(api_, agent_, binary);
  } catch (const Error &error) {
    if (error.status() != FERRY_ERR_COMPILE)
      throw;
    driver::fail_to_load(concat(device_, " (", isa(), ")"), error.what());
  }
}

} // namespace ferry::hsa
