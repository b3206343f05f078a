// A session's way from source to function. Binaries need no compiler, so that is found on first use.
#include "cuda/compiler.hpp"
#include "cuda/function.hpp"
#include "cuda/prelude.hpp"
#include "embedded/ptx.hpp"

namespace ferry::cuda {
namespace {

class Toolchain final : public driver::Toolchain {
public:
  explicit Toolchain(const Session &session) : session_(session) {}

  [[nodiscard]] driver::Language language() const noexcept override { return driver::Language::cuda; }
  [[nodiscard]] std::string_view prelude() const noexcept override { return cuda_prelude; }
  std::string identity() override { return compiler().identity(); }
  driver::Binary compile(const driver::Source &source) override { return compiler().compile(source); }
  [[nodiscard]] std::optional<driver::Binary> built_in(std::string_view entry) const override {
    for (const auto &[name, text] : embedded::ptx)
      if (entry == concat("ferry_", name))
        return driver::Binary{std::string(text), std::string(entry), {}};
    return {};
  }
  std::unique_ptr<driver::Function> load(const driver::Binary &binary) override {
    return std::make_unique<Function>(session_, binary);
  }

private:
  const Compiler &compiler() {
    const std::lock_guard lock(mutex_);
    if (!compiler_) {
      int version = 0;
      session_.check(session_.cu.DriverGetVersion(&version), "cuDriverGetVersion");
      const int major = session_.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
      const int minor = session_.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
      compiler_ = find_compiler(version, major * 10 + minor);
    }
    return *compiler_;
  }

  const Session &session_;
  std::mutex mutex_;
  std::unique_ptr<Compiler> compiler_;
};

} // namespace

std::unique_ptr<driver::Toolchain> Session::make_toolchain() const {
  return std::make_unique<Toolchain>(*this);
}

} // namespace ferry::cuda
