// The GPU's instruction set, and code objects loaded on it. ROCr loads none on a CPU agent.
#include "layer.hpp"

#include <cstring>
#include <elf.h>

namespace hsa_layer {
namespace {

constexpr hsa_isa_t the_isa{0x90a};
constexpr char isa_name[] = "amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-";

Handle next_handle() {
  static Handle last = 0;
  return ++last;
}

Executable &require_executable(Entry &entry, hsa_executable_t executable) {
  entry.require(entry.layer.executables.contains(executable.handle),
                "the executable is destroyed, or never was one");
  return entry.layer.executables.at(executable.handle);
}

const CodeReader &require_reader(Entry &entry, Handle handle) {
  entry.require(entry.layer.readers.contains(handle), "the reader is destroyed, or never was one");
  const CodeReader &reader = entry.layer.readers.at(handle);
  entry.require(reader.bytes == reader.original, "the code object has changed under its reader");
  return reader;
}

// ROCr ignores the size that it was given, and reads up to the end of the section headers.
hsa_status_t judge_header(Entry &entry, std::string_view code) {
  Elf64_Ehdr file{};
  entry.require(code.size() >= sizeof file, "ROCr would read past the end of the code object");
  std::memcpy(&file, code.data(), sizeof file);
  if (!code.starts_with(ELFMAG) || file.e_machine != EM_AMDGPU || file.e_type != ET_DYN)
    return HSA_STATUS_ERROR_INVALID_CODE_OBJECT;
  entry.require(file.e_shoff + uint64_t{file.e_shnum} * file.e_shentsize <= code.size(),
                "ROCr would read past the end of the code object");
  constexpr uint32_t gfx90a = 0x3f, xnack_on = 0x300, sramecc_off = 0x800;
  const bool features_differ = file.e_ident[EI_ABIVERSION] >= 2 &&
                               ((file.e_flags & 0x300) == xnack_on || (file.e_flags & 0xc00) == sramecc_off);
  return (file.e_flags & 0xff) != gfx90a || features_differ ? HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS
                                                            : HSA_STATUS_SUCCESS;
}

} // namespace

const Kernel &require_kernel(Entry &entry, Handle handle) {
  for (const auto &[unused, executable] : entry.layer.executables)
    if (executable.frozen && executable.kernels.contains(handle))
      return executable.kernels.at(handle);
  entry.refuse("the kernel is not in a live, frozen executable");
}

} // namespace hsa_layer

using namespace hsa_layer;

hsa_status_t hsa_agent_iterate_isas(hsa_agent_t agent, hsa_status_t (*callback)(hsa_isa_t, void *),
                                    void *data) {
  return fallible(__func__, [&](Entry &entry, Layer &layer) {
    require_agent(entry, agent);
    return layer.is_gpu(agent.handle) ? entry.unlocked([&] { return callback(the_isa, data); })
                                      : HSA_STATUS_SUCCESS;
  });
}

hsa_status_t hsa_isa_get_info_alt(hsa_isa_t isa, hsa_isa_info_t attribute, void *value) {
  return fallible(__func__, [&](Entry &entry, Layer &) {
    entry.require(isa.handle == the_isa.handle, "there is no such instruction set");
    if (attribute == HSA_ISA_INFO_NAME_LENGTH) // ROCr counts the NUL.
      return answer(value, uint32_t{sizeof isa_name});
    entry.require(attribute == HSA_ISA_INFO_NAME, "the layer knows only the name");
    return answer(value, isa_name);
  });
}

hsa_status_t hsa_code_object_reader_create_from_memory(const void *code, size_t size,
                                                       hsa_code_object_reader_t *reader) {
  return fallible(__func__, [&](Entry &entry, Layer &layer) {
    entry.require(code && size != 0, "there is no code");
    const std::string_view bytes(static_cast<const char *>(code), size);
    layer.readers[reader->handle = next_handle()] = {bytes, std::string(bytes)};
    return HSA_STATUS_SUCCESS;
  });
}

hsa_status_t hsa_code_object_reader_destroy(hsa_code_object_reader_t reader) {
  return fallible(__func__, [&](Entry &entry, Layer &layer) {
    require_reader(entry, reader.handle);
    for (const auto &[handle, executable] : layer.executables)
      entry.require(executable.reader != reader.handle || executable.leaked, "its executable is still alive");
    layer.readers.erase(reader.handle);
    return HSA_STATUS_SUCCESS;
  });
}

hsa_status_t hsa_executable_create_alt(hsa_profile_t profile, hsa_default_float_rounding_mode_t, const char *,
                                       hsa_executable_t *executable) {
  return fallible(__func__, [&](Entry &entry, Layer &layer) {
    entry.require(profile == HSA_PROFILE_BASE, "the profile is not the GPU's");
    layer.executables[executable->handle = next_handle()];
    return HSA_STATUS_SUCCESS;
  });
}

hsa_status_t hsa_executable_destroy(hsa_executable_t handle) {
  const hsa_status_t status = fallible(__func__, [&](Entry &entry, Layer &layer) {
    const Executable &executable = require_executable(entry, handle);
    for (const Dispatch &dispatch : layer.dispatches)
      entry.require(!executable.kernels.contains(dispatch.kernel), "one of its kernels is running");
    layer.executables.erase(handle.handle);
    return HSA_STATUS_SUCCESS;
  });
  // Whoever tried to destroy it may go on to destroy its reader.
  if (const Entry entry(__func__); entry.layer.executables.contains(handle.handle))
    entry.layer.executables.at(handle.handle).leaked = true;
  return status;
}

hsa_status_t hsa_executable_load_agent_code_object(hsa_executable_t handle, hsa_agent_t agent,
                                                   hsa_code_object_reader_t reader, const char *,
                                                   hsa_loaded_code_object_t *loaded) {
  return fallible(__func__, [&](Entry &entry, Layer &layer) {
    Executable &executable = require_executable(entry, handle);
    entry.require(layer.is_gpu(agent.handle), "the agent is not a GPU");
    entry.require(!executable.frozen, "the executable is frozen");
    entry.require(executable.reader == 0 && !loaded, "the layer takes one code object, and gives no handle");
    layer.last_code = require_reader(entry, reader.handle).original;
    const hsa_status_t status = judge_header(entry, layer.last_code);
    if (status != HSA_STATUS_SUCCESS)
      return status;
    for (const Kernel &kernel : read_kernels(layer.last_code))
      executable.kernels[next_handle() * 64] = kernel;
    executable.reader = reader.handle;
    return status;
  });
}

hsa_status_t hsa_executable_freeze(hsa_executable_t handle, const char *) {
  return fallible(__func__, [&](Entry &entry, Layer &) {
    entry.require(!std::exchange(require_executable(entry, handle).frozen, true), "it is frozen already");
    return HSA_STATUS_SUCCESS;
  });
}

// A symbol's handle is one more than its kernel's, so that neither will do for the other.
hsa_status_t hsa_executable_get_symbol_by_name(hsa_executable_t handle, const char *name,
                                               const hsa_agent_t *agent, hsa_executable_symbol_t *symbol) {
  return fallible(__func__, [&](Entry &entry, Layer &layer) {
    entry.require(agent && layer.is_gpu(agent->handle), "a kernel's symbol is found by its agent");
    for (const auto &[address, kernel] : require_executable(entry, handle).kernels)
      if (kernel.entries.text(".symbol") == name)
        return answer(symbol, address + 1);
    return HSA_STATUS_ERROR_INVALID_SYMBOL_NAME;
  });
}

hsa_status_t hsa_executable_symbol_get_info(hsa_executable_symbol_t symbol,
                                            hsa_executable_symbol_info_t attribute, void *value) {
  return fallible(__func__, [&](Entry &entry, Layer &) {
    require_kernel(entry, symbol.handle - 1);
    entry.require(attribute == HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, "the layer knows only the address");
    return answer(value, symbol.handle - 1);
  });
}

void ferry_hsa_get_last_code(std::string &code) { code = Entry(__func__).layer.last_code; }
