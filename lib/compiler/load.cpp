#include "compiler/load.hpp"

#include "compiler/cache.hpp"
#include "os/files.hpp"
#include "os/log.hpp"
#include "os/process.hpp"

namespace ferry {
namespace {

/// A vendor's compiler sets up its exit handlers when it first loads a kernel.
void note_exit_handlers(driver::Language language) noexcept {
  static constinit std::atomic<unsigned> seen{0};
  const unsigned bit = 1U << static_cast<unsigned>(language);
  if ((seen.fetch_or(bit) & bit) == 0)
    process::stop_first_at_exit();
}

/// A vendor that runs out of descriptors blames the source or the installation, and PoCL ends the process
/// when its linker does.
void check_descriptors(const driver::Session &session) {
  if (!session.caps().host_kernels)
    require_descriptors(session.caps().compiles_late ? 32 : 4,
                        concat("making a kernel for ", session.info().name));
}

} // namespace

std::unique_ptr<driver::Function> load(const driver::Session &session, driver::Toolchain &toolchain,
                                       const driver::Binary &binary) {
  check_descriptors(session);
  std::unique_ptr<driver::Function> function = toolchain.load(binary);
  note_exit_handlers(toolchain.language());
  return function;
}

std::unique_ptr<driver::Function> compile_and_load(const driver::Session &session,
                                                   driver::Toolchain &toolchain, const driver::Source &source,
                                                   std::string_view name, bool cacheable) {
  check_descriptors(session);
  const char *const device = session.info().name;
  const std::string key = kernel_cache::key(toolchain.identity(), source);
  if (const auto cached = cacheable ? kernel_cache::find(key) : nullptr) {
    try {
      log_debug("kernel ", name, " for ", device, ": found in the cache");
      return load(session, toolchain, *cached);
    } catch (const Error &error) {
      if (error.status() != FERRY_ERR_COMPILE) // Otherwise the vendor has changed in a way that no key shows.
        throw;
    }
  }
  log_debug("kernel ", name, " for ", device, ": compiling");
  const auto binary = std::make_shared<const driver::Binary>(toolchain.compile(source));
  std::unique_ptr<driver::Function> function = load(session, toolchain, *binary);
  if (cacheable)
    kernel_cache::store(key, binary);
  return function;
}

} // namespace ferry
