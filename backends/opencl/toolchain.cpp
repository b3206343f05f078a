// The platform's compiler.
#include "common/opencl_prelude.hpp"
#include "opencl/function.hpp"
#include "opencl/options.hpp"

#include <algorithm>
#include <cstring>

namespace ferry::opencl {
namespace {

bool is_spirv(std::string_view code) noexcept { return code.starts_with("\x03\x02\x23\x07"); }

/// A header of five words, then instructions that each give their length. Platforms may exit on less.
bool is_whole_spirv(std::string_view code) noexcept {
  constexpr uint32_t function_end = 0x10038;
  uint32_t word = 0;
  size_t at = 5 * sizeof word;
  for (; at + sizeof word <= code.size(); at += (word >> 16) * sizeof word) {
    std::memcpy(&word, code.data() + at, sizeof word);
    if (word >> 16 == 0)
      return false;
  }
  return at == code.size() && word == function_end;
}

class Toolchain final : public driver::Toolchain {
public:
  explicit Toolchain(const Session &session) noexcept : session_(session), cl_(session.cl) {}

  [[nodiscard]] driver::Language language() const noexcept override { return driver::Language::opencl; }
  [[nodiscard]] std::string_view prelude() const noexcept override { return driver::opencl_prelude; }

  std::string identity() override {
    if (value_of<cl_bool>("clGetDeviceInfo", cl_.GetDeviceInfo, device(), CL_DEVICE_COMPILER_AVAILABLE) == 0)
      fail(FERRY_ERR_UNSUPPORTED, session_.info().name, " has no compiler; give it FERRY_SOURCE_BINARY");
    std::string text =
        text_of("clGetPlatformInfo", cl_.GetPlatformInfo, session_.device().platform, CL_PLATFORM_VERSION);
    for (const cl_device_info which :
         {CL_DEVICE_VENDOR, CL_DEVICE_NAME, CL_DEVICE_VERSION, CL_DRIVER_VERSION})
      join(text, "\n", device_text(which));
    return text;
  }

  // A program that is made from a binary need not describe its parameters, so that is asked here.
  driver::Binary compile(const driver::Source &source) override {
    const char *text = source.text.c_str();
    cl_int code = CL_SUCCESS;
    const Owned<cl_program> program(cl_.CreateProgramWithSource(session_.context(), 1, &text, nullptr, &code),
                                    cl_.ReleaseProgram);
    session_.check(code, "clCreateProgramWithSource");
    // Nobody would see a warning, but some platforms would print that there was one.
    const bool strict = std::count(source.options.begin(), source.options.end(), "-Werror") != 0;
    std::string options = strict ? "-cl-kernel-arg-info" : "-cl-kernel-arg-info -w";
    if (source.portable && rounds_exactly())
      options += " -cl-fp32-correctly-rounded-divide-sqrt";
    const BuildOptions given(source.options);
    if (!given.text().empty())
      join(options, " ", given.text());
    if (const auto log = build(program.get(), options.c_str()))
      driver::fail_to_compile(concat("the OpenCL compiler of ", session_.info().name),
                              given.in_users_paths(*log));
    driver::Signature signature = signature_of(session_, make_kernel(program.get(), source.entry).get());
    return {code_of(program.get()), source.entry, std::move(signature)};
  }

  std::unique_ptr<driver::Function> load(const driver::Binary &binary) override {
    cl_int code = CL_SUCCESS;
    Owned<cl_program> program(is_spirv(binary.code) ? from_spirv(binary.code, code)
                                                    : from_binary(binary.code, code),
                              cl_.ReleaseProgram);
    const char *call = is_spirv(binary.code) ? "clCreateProgramWithIL" : "clCreateProgramWithBinary";
    if (code == CL_INVALID_BINARY || code == CL_INVALID_VALUE)
      driver::fail_to_load(session_.info().name, describe(code, call));
    session_.check(code, call);
    if (const auto log = build(program.get(), nullptr)) // With "", a binary would lose its own options.
      driver::fail_to_load(session_.info().name, *log);
    Owned<cl_kernel> kernel = make_kernel(program.get(), binary.symbol);
    return std::make_unique<Function>(session_, std::move(program), std::move(kernel), binary.signature);
  }

private:
  [[nodiscard]] cl_device_id device() const noexcept { return session_.device().id; }
  [[nodiscard]] std::string device_text(cl_device_info which) const {
    return text_of("clGetDeviceInfo", cl_.GetDeviceInfo, device(), which);
  }

  [[nodiscard]] bool rounds_exactly() const {
    return (value_of<cl_device_fp_config>("clGetDeviceInfo", cl_.GetDeviceInfo, device(),
                                          CL_DEVICE_SINGLE_FP_CONFIG) &
            CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  }

  cl_program from_binary(std::string_view bytes, cl_int &code) const {
    const auto *data = reinterpret_cast<const unsigned char *>(bytes.data());
    const size_t size = bytes.size();
    return cl_.CreateProgramWithBinary(session_.context(), 1, &session_.device().id, &size, &data, nullptr,
                                       &code);
  }

  cl_program from_spirv(std::string_view bytes, cl_int &code) const {
    if (!is_whole_spirv(bytes))
      driver::fail_to_load(session_.info().name, "the SPIR-V is cut short");
    size_t size = 0; // OpenCL 2.1 and the extension ask by the same number.
    const bool takes_it =
        cl_.GetDeviceInfo(device(), CL_DEVICE_IL_VERSION_KHR, 0, nullptr, &size) == CL_SUCCESS &&
        device_text(CL_DEVICE_IL_VERSION_KHR).find("SPIR-V") != std::string::npos;
    const auto extension = reinterpret_cast<clCreateProgramWithILKHR_fn>(
        cl_.GetExtensionFunctionAddressForPlatform(session_.device().platform, "clCreateProgramWithILKHR"));
    const auto create = extension ? extension : cl_.CreateProgramWithIL;
    if (!takes_it || !create)
      fail(FERRY_ERR_UNSUPPORTED, session_.info().name, " does not take SPIR-V; give it the source");
    return create(session_.context(), bytes.data(), bytes.size(), &code);
  }

  /// Returns the log if the program or the options are at fault.
  std::optional<std::string> build(cl_program program, const char *options) const {
    const cl_int code = cl_.BuildProgram(program, 1, &session_.device().id, options, nullptr, nullptr);
    if (code != CL_BUILD_PROGRAM_FAILURE && code != CL_INVALID_BUILD_OPTIONS && code != CL_INVALID_BINARY) {
      session_.check(code, "clBuildProgram");
      return std::nullopt;
    }
    std::string log =
        text_of("clGetProgramBuildInfo", cl_.GetProgramBuildInfo, program, device(), CL_PROGRAM_BUILD_LOG);
    if (code != CL_BUILD_PROGRAM_FAILURE)
      join(log, "\n",
           describe(code, concat("clBuildProgram with the options \"", options ? options : "", "\"")));
    return log;
  }

  Owned<cl_kernel> make_kernel(cl_program program, const std::string &entry) const {
    cl_int code = CL_SUCCESS;
    Owned<cl_kernel> kernel(cl_.CreateKernel(program, entry.c_str(), &code), cl_.ReleaseKernel);
    if (code == CL_INVALID_KERNEL_NAME) {
      std::string names;
      attempt([&] {
        for (const char c : text_of("clGetProgramInfo", cl_.GetProgramInfo, program, CL_PROGRAM_KERNEL_NAMES))
          names += c == ';' ? ", " : std::string(1, c);
      });
      driver::fail_no_entry(entry, names);
    }
    session_.check(code, "clCreateKernel");
    return kernel;
  }

  std::string code_of(cl_program program) const {
    // An adopted context can have other devices. The program was built for none of them.
    const auto sizes =
        items_of<size_t>("clGetProgramInfo", cl_.GetProgramInfo, program, CL_PROGRAM_BINARY_SIZES);
    std::vector<std::string> codes;
    std::vector<char *> rooms;
    codes.reserve(sizes.size());
    rooms.reserve(sizes.size());
    for (const size_t size : sizes)
      rooms.push_back(codes.emplace_back(size, '\0').data());
    session_.check(cl_.GetProgramInfo(program, CL_PROGRAM_BINARIES, rooms.size() * sizeof(char *),
                                      rooms.data(), nullptr),
                   "clGetProgramInfo");
    const auto built =
        std::find_if(codes.begin(), codes.end(), [](const std::string &code) { return !code.empty(); });
    return built == codes.end() ? std::string() : std::move(*built);
  }

  const Session &session_;
  const Api &cl_;
};

} // namespace

std::unique_ptr<driver::Toolchain> make_toolchain(const Session &session) {
  return std::make_unique<Toolchain>(session);
}

} // namespace ferry::opencl
