#include "hsa/comgr.hpp"

#include "hsa/comgr_api.hpp"
#include "support/scope_exit.hpp"

#include <sys/stat.h>

namespace ferry::hsa::comgr {
namespace {

// Some versions drop a call of printf without a word.
constexpr std::string_view preamble =
    R"c(#define printf(...) _Pragma("GCC error \"gpuferry has no printf on HSA\"") 0)c"
    "\n#line 1\n";

Api &api() {
  static Api &opened = *new Api;
  return opened;
}

/// What one action takes or gives.
class Set {
public:
  Set() { Api::check(api().create_data_set(&handle), "amd_comgr_create_data_set"); }
  Set(const Set &) = delete;
  Set &operator=(const Set &) = delete;
  ~Set() { api().destroy_data_set(handle); }

  void add_source(const std::string &text) const {
    amd_comgr_data_t data{};
    Api::check(api().create_data(AMD_COMGR_DATA_KIND_SOURCE, &data), "amd_comgr_create_data");
    const ScopeExit release([&] { api().release_data(data); });
    Api::check(api().set_data(data, text.size(), text.data()), "amd_comgr_set_data");
    Api::check(api().set_data_name(data, "kernel.cl"), "amd_comgr_set_data_name");
    Api::check(api().data_set_add(handle, data), "amd_comgr_data_set_add");
  }

  [[nodiscard]] std::string read(amd_comgr_data_kind_t kind) const {
    amd_comgr_data_t data{};
    Api::check(api().action_data_get_data(handle, kind, 0, &data), "amd_comgr_action_data_get_data");
    const ScopeExit release([&] { api().release_data(data); });
    size_t size = 0;
    Api::check(api().get_data(data, &size, nullptr), "amd_comgr_get_data");
    std::string bytes(size, '\0');
    Api::check(api().get_data(data, &size, bytes.data()), "amd_comgr_get_data");
    return bytes;
  }

  amd_comgr_data_set_t handle{};
};

std::vector<const char *> options_for(const driver::Source &source) {
  // Clang leaves that macro to the OpenCL runtime, and here there is none.
  std::vector<const char *> options{"-O3", "-D__OPENCL_VERSION__=120"};
  if (source.portable) // By default, OpenCL C has blocks of 256 threads, and divides roughly.
    options.insert(options.end(),
                   {"-DFERRY_KERNEL_ATTRIBUTES=__attribute__((amdgpu_flat_work_group_size(1,1024)))",
                    "-cl-fp32-correctly-rounded-divide-sqrt"});
  for (const std::string &option : source.options) {
    if (option.starts_with("-mllvm"))
      fail(FERRY_ERR_UNSUPPORTED,
           "comgr is not given the option -mllvm, since a mistake in one ends the process");
    options.push_back(option.c_str());
  }
  // Code generation is given them too, and has no use for those of the front end.
  options.push_back("-Wno-unused-command-line-argument");
  return options;
}

/// The numbers of the actions that we use. Version 3 numbered them anew, so the header's may be the wrong
/// ones.
struct Actions {
  int add_precompiled_headers, compile_with_device_libraries, generate_code, link_executable;
};

Actions actions_of_library() {
  size_t major = 0, minor = 0;
  api().get_version(&major, &minor);
  if (major == 2)
    return {0x1, 0xF, 0x6, 0x9};
  if (major == 3)
    return {0x1, 0xC, 0x4, 0x7};
  fail(FERRY_ERR_UNSUPPORTED, "comgr ", major, ".", minor, " cannot be used: install version 2 or 3");
}

void act(int action, amd_comgr_action_info_t info, std::span<const char *> options, const Set &input,
         const Set &output) {
  Api::check(api().action_info_set_option_list(info, options.data(), options.size()),
             "amd_comgr_action_info_set_option_list");
  const amd_comgr_status_t code =
      api().do_action(static_cast<amd_comgr_action_kind_t>(action), info, input.handle, output.handle);
  if (code != AMD_COMGR_STATUS_ERROR) {
    Api::check(code, "amd_comgr_do_action");
    return;
  }
  std::string log;
  attempt([&] { log = output.read(AMD_COMGR_DATA_KIND_LOG); });
  driver::fail_to_compile("comgr",
                          trimmed(log).empty() ? "it gave no log, as when it cannot write to TMPDIR" : log);
}

} // namespace

// Its version is only that of its interface, which several compilers share.
std::string identity() {
  const std::unique_lock lock = api().enter();
  size_t major = 0, minor = 0;
  api().get_version(&major, &minor);
  Dl_info library{};
  struct stat file {};
  if (dladdr(reinterpret_cast<void *>(api().do_action), &library) != 0)
    stat(library.dli_fname, &file);
  return concat("comgr ", major, ".", minor, " of ", file.st_size, " bytes from ", file.st_mtime);
}

std::string compile(const driver::Source &source, const std::string &isa) {
  std::vector<const char *> options = options_for(source);
  const std::unique_lock lock = api().enter();
  const Actions actions = actions_of_library();
  amd_comgr_action_info_t info{};
  Api::check(api().create_action_info(&info), "amd_comgr_create_action_info");
  const ScopeExit destroy([&] { api().destroy_action_info(info); });
  const amd_comgr_status_t targeted = api().action_info_set_isa_name(info, isa.c_str());
  if (targeted == AMD_COMGR_STATUS_ERROR_INVALID_ARGUMENT)
    fail(FERRY_ERR_UNSUPPORTED, "this comgr cannot compile for ", isa, "; install the one of your ROCm");
  Api::check(targeted, "amd_comgr_action_info_set_isa_name");
  Api::check(api().action_info_set_language(info, AMD_COMGR_LANGUAGE_OPENCL_1_2),
             "amd_comgr_action_info_set_language");
  Api::check(api().action_info_set_logging(info, true), "amd_comgr_action_info_set_logging");

  const Set text, with_headers, bitcode, object, executable;
  text.add_source(concat(preamble, source.text));
  act(actions.add_precompiled_headers, info, {}, text, with_headers);
  act(actions.compile_with_device_libraries, info, options, with_headers, bitcode);
  act(actions.generate_code, info, options, bitcode, object);
  act(actions.link_executable, info, {}, object, executable);
  return executable.read(AMD_COMGR_DATA_KIND_EXECUTABLE);
}

} // namespace ferry::hsa::comgr
