#include "compiler/load.hpp"

#include "compiler/cache.hpp"
#include "objects/contexts.hpp"
#include "os/files.hpp"
#include "os/log.hpp"

#include <thread>

namespace ferry {
namespace {

/// A vendor's compiler sets up its exit handlers when it first loads a kernel.
void note_exit_handlers(driver::Language language) noexcept {
  static constinit std::atomic<unsigned> seen{0};
  const unsigned bit = 1U << static_cast<unsigned>(language);
  if ((seen.fetch_or(bit) & bit) == 0)
    process::stop_first_at_exit();
}

/// Such a compiler crashes if exit() destroys its static objects while it runs.
void outwait_late_compilers() noexcept {
  using namespace std::chrono;
  const auto deadline = steady_clock::now() + seconds(5);
  while (!contexts::quiet([](const driver::Session &session) { return session.caps().compiles_late; }) &&
         steady_clock::now() < deadline)
    std::this_thread::sleep_for(milliseconds(1));
}

/// A vendor that runs out of descriptors blames the source or the installation, and PoCL ends the process
/// when its linker does.
void check_descriptors(const Context &context) {
  if (!context.caps().host_kernels)
    require_descriptors(context.caps().compiles_late ? 32 : 4,
                        concat("making a kernel for ", context.info().name));
}

} // namespace

std::unique_ptr<driver::Function> load(const Context &context, driver::Toolchain &toolchain,
                                       const driver::Binary &binary) {
  check_descriptors(context);
  std::unique_ptr<driver::Function> function = toolchain.load(binary);
  note_exit_handlers(toolchain.language());
  if (context.caps().compiles_late)
    process::before_exit(outwait_late_compilers);
  return function;
}

std::unique_ptr<driver::Function> compile_and_load(const Context &context, driver::Toolchain &toolchain,
                                                   const driver::Source &source, std::string_view name,
                                                   bool cacheable) {
  check_descriptors(context);
  const char *const device = context.info().name;
  const std::string key = kernel_cache::key(toolchain.identity(), source);
  if (const auto cached = cacheable ? kernel_cache::find(key) : nullptr) {
    try {
      log_debug("kernel ", name, " for ", device, ": found in the cache");
      return load(context, toolchain, *cached);
    } catch (const Error &error) {
      if (error.status() != FERRY_ERR_COMPILE) // Otherwise the vendor has changed in a way that no key shows.
        throw;
    }
  }
  log_debug("kernel ", name, " for ", device, ": compiling");
  const auto binary = std::make_shared<const driver::Binary>(toolchain.compile(source));
  std::unique_ptr<driver::Function> function = load(context, toolchain, *binary);
  if (cacheable)
    kernel_cache::store(key, binary);
  return function;
}

} // namespace ferry
