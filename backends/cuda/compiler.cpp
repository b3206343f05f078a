#include "cuda/compiler.hpp"

#include "common/shared_library.hpp"
#include "cuda/image.hpp"
#include "support/scope_exit.hpp"

#include <algorithm>
#include <filesystem>

#ifdef FERRY_HAVE_NVRTC
#include <nvrtc.h>

namespace ferry::cuda {
namespace {

namespace fs = std::filesystem;

class Nvrtc {
  const std::string name_;
  const driver::SharedLibrary library_{name_.c_str(), "it cannot be used"};

public:
  explicit Nvrtc(int major) : name_(major == 11 ? "libnvrtc.so.11.2" : concat("libnvrtc.so.", major)) {}

#define FERRY_SYMBOL(name)                                                                                   \
  decltype(&nvrtc##name) const name = library_.require<decltype(&nvrtc##name)>("nvrtc" #name)
  FERRY_SYMBOL(Version);
  FERRY_SYMBOL(GetErrorString);
  FERRY_SYMBOL(GetNumSupportedArchs);
  FERRY_SYMBOL(GetSupportedArchs);
  FERRY_SYMBOL(CreateProgram);
  FERRY_SYMBOL(DestroyProgram);
  FERRY_SYMBOL(AddNameExpression);
  FERRY_SYMBOL(CompileProgram);
  FERRY_SYMBOL(GetLoweredName);
  FERRY_SYMBOL(GetProgramLogSize);
  FERRY_SYMBOL(GetProgramLog);
  FERRY_SYMBOL(GetPTXSize);
  FERRY_SYMBOL(GetPTX);
  FERRY_SYMBOL(GetCUBINSize);
  FERRY_SYMBOL(GetCUBIN);
#undef FERRY_SYMBOL

  void check(nvrtcResult code, const char *call, std::string_view log = {}) const {
    if (code != NVRTC_SUCCESS)
      fail(code == NVRTC_ERROR_OUT_OF_MEMORY ? FERRY_ERR_OUT_OF_MEMORY : FERRY_ERR_DRIVER, call, ": ",
           GetErrorString(code), log.empty() ? "" : "\n", log);
  }

  /// Empty if it cannot be told.
  [[nodiscard]] fs::path file() const {
    Dl_info found;
    std::error_code ignored;
    return dladdr(reinterpret_cast<void *>(Version), &found) ? fs::canonical(found.dli_fname, ignored) : "";
  }

  /// The option for a cubin, or else for PTX that the driver can compile for the device.
  [[nodiscard]] std::string target(int architecture) const {
    int count = 0;
    check(GetNumSupportedArchs(&count), "nvrtcGetNumSupportedArchs");
    std::vector<int> known(static_cast<size_t>(count));
    check(GetSupportedArchs(known.data()), "nvrtcGetSupportedArchs");
    std::erase_if(known, [&](int each) { return each > architecture; });
    if (known.empty())
      fail(FERRY_ERR_UNSUPPORTED, name_, " no longer compiles for sm_", architecture);
    const int nearest = *std::max_element(known.begin(), known.end());
    return concat("--gpu-architecture=", nearest == architecture ? "sm_" : "compute_", nearest);
  }
};

struct Output {
  bool compiled = false;
  std::string log, ptx, cubin, symbol;
};

class NvrtcCompiler final : public Compiler {
public:
  NvrtcCompiler(int release, int architecture) : nvrtc_(release), target_(nvrtc_.target(architecture)) {
    int major = 0;
    int minor = 0;
    nvrtc_.check(nvrtc_.Version(&major, &minor), "nvrtcVersion");
    // The version leaves out the patch level, which the file stands for.
    const fs::path file = nvrtc_.file();
    std::error_code ignored;
    identity_ = concat("NVRTC ", major, ".", minor, " ", target_, " ", file.native(), " ",
                       fs::file_size(file, ignored), " ",
                       fs::last_write_time(file, ignored).time_since_epoch().count());

    // Where a toolkit, Debian and NVIDIA's Python packages keep the headers.
    for (const char *relative : {"../include", "../../include", "../../cuda_runtime/include"}) {
      const fs::path folder = (file.parent_path() / relative).lexically_normal();
      if (includes_.empty() && folder.is_absolute() && fs::exists(folder / "cuda_fp16.h", ignored))
        includes_ = {concat("-I", folder.native()), concat("-I", folder.native(), "/cccl")};
    }
  }

  [[nodiscard]] std::string identity() const override { return identity_; }

  [[nodiscard]] driver::Binary compile(const driver::Source &source) const override {
    Output output = run(source, !source.portable);
    // NVRTC reports a name that it cannot find as an error in a file of its own. Without the name, the log is
    // about the source alone, and the kernels that it does have can be listed.
    if (!output.compiled && output.log.find("__nv_name_map") != std::string::npos)
      output = run(source, false);
    if (!output.compiled)
      driver::fail_to_compile("NVRTC", output.log);
    const std::vector<Entry> entries = entries_in(output.ptx);
    const Entry *entry = find_entry(entries, output.symbol);
    if (!entry)
      fail_no_entry(entries, source.entry);
    return {output.cubin.empty() ? output.ptx : output.cubin, output.symbol, entry->signature};
  }

private:
  /// `look_up`: the entry is a C++ name, whose symbol NVRTC has to give.
  [[nodiscard]] Output run(const driver::Source &source, bool look_up) const {
    nvrtcProgram program = nullptr;
    nvrtc_.check(nvrtc_.CreateProgram(&program, source.text.c_str(), "kernel.cu", 0, nullptr, nullptr),
                 "nvrtcCreateProgram");
    const ScopeExit destroy([&] { nvrtc_.DestroyProgram(&program); });
    if (look_up)
      nvrtc_.check(nvrtc_.AddNameExpression(program, source.entry.c_str()), "nvrtcAddNameExpression");

    // The user's architecture and headers win over ours.
    std::vector<const char *> options{target_.c_str()};
    const auto sets_fusing = [](const std::string &option) { return option.find("-fmad") != option.npos; };
    if (source.portable && std::none_of(source.options.begin(), source.options.end(), sets_fusing))
      options.push_back("--fmad=false");
    for (const auto *list : {&source.options, &includes_})
      for (const std::string &option : *list)
        options.push_back(option.c_str());
    const nvrtcResult code = nvrtc_.CompileProgram(program, static_cast<int>(options.size()), options.data());

    const auto read = [&](auto get_size, auto get, const char *call) {
      size_t size = 0;
      nvrtc_.check(get_size(program, &size), call);
      std::string bytes(size, '\0');
      if (size != 0)
        nvrtc_.check(get(program, bytes.data()), call);
      return bytes;
    };
    Output output;
    output.log = read(nvrtc_.GetProgramLogSize, nvrtc_.GetProgramLog, "nvrtcGetProgramLog");
    std::erase(output.log, '\0');
    if (code == NVRTC_ERROR_COMPILATION || code == NVRTC_ERROR_INVALID_OPTION)
      return output;
    nvrtc_.check(code, "nvrtcCompileProgram", output.log);
    output.compiled = true;
    output.ptx = read(nvrtc_.GetPTXSize, nvrtc_.GetPTX, "nvrtcGetPTX");
    output.cubin = read(nvrtc_.GetCUBINSize, nvrtc_.GetCUBIN, "nvrtcGetCUBIN");
    const char *symbol = source.entry.c_str();
    if (look_up)
      nvrtc_.check(nvrtc_.GetLoweredName(program, source.entry.c_str(), &symbol), "nvrtcGetLoweredName");
    output.symbol = symbol;
    return output;
  }

  const Nvrtc nvrtc_;
  const std::string target_;
  std::string identity_;
  std::vector<std::string> includes_;
};

} // namespace

// A driver loads the code of its own major release and of older ones.
std::unique_ptr<Compiler> find_compiler(int driver_version, int architecture) {
  std::string reasons;
  for (int release = driver_version / 1000; release >= 11; --release) {
    try {
      return std::make_unique<NvrtcCompiler>(release, architecture);
    } catch (const Error &error) {
      if (error.status() == FERRY_ERR_OUT_OF_MEMORY)
        throw;
      const std::string_view reason = error.what();
      join(reasons, "; ", reason.substr(0, reason.find(';'))); // What follows is advice about drivers.
    }
  }
  fail(
      FERRY_ERR_UNSUPPORTED, "CUDA sources need an NVRTC for CUDA ", driver_version / 1000,
      " or earlier that compiles for sm_", architecture, " (", reasons,
      "): install it (pip install 'gpuferry[cuda]', or the CUDA toolkit with its folder on LD_LIBRARY_PATH), "
      "or give the kernel as PTX, a cubin or a fatbin");
}

} // namespace ferry::cuda

#else

std::unique_ptr<ferry::cuda::Compiler> ferry::cuda::find_compiler(int, int) {
  fail(FERRY_ERR_UNSUPPORTED, "CUDA sources need NVRTC, and gpuferry was built without nvrtc.h: install the "
                              "CUDA toolkit and build again, or give the kernel as PTX, a cubin or a fatbin");
}

#endif
