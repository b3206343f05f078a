#include "driver/kernel.hpp"

#include "support/error.hpp"

namespace ferry::driver {

void fail_no_entry(std::string_view entry, std::string_view found) {
  fail(FERRY_ERR_INVALID, "there is no kernel named \"", entry, "\" in the source",
       found.empty() ? "" : "; it has ", found);
}

void fail_to_compile(std::string_view compiler, std::string_view log) {
  fail(FERRY_ERR_COMPILE, compiler, " could not compile the kernel:\n",
       trimmed(log).empty() ? "(it gave no log)" : trimmed(log));
}

void fail_to_load(std::string_view device, std::string_view why) {
  fail(FERRY_ERR_COMPILE, "the binary is damaged, or is not for ", device, ": ", trimmed(why));
}

} // namespace ferry::driver
