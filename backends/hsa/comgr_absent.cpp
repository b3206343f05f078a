// In place of comgr.cpp, where its header is missing.
#include "hsa/comgr.hpp"
#include "support/error.hpp"

namespace ferry::hsa::comgr {
namespace {

[[noreturn]] void fail_absent() {
  fail(FERRY_ERR_UNSUPPORTED, "gpuferry was built without amd_comgr.h, so AMD GPUs take only binaries: ",
       "install comgr (Debian: libamd-comgr-dev) and build again");
}

} // namespace

std::string identity() { fail_absent(); }
std::string compile(const driver::Source &, const std::string &) { fail_absent(); }

} // namespace ferry::hsa::comgr
