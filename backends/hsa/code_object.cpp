// The format is in LLVM's "User Guide for AMDGPU Backend".
#include "hsa/code_object.hpp"

#include "common/elf.hpp"
#include "common/type_names.hpp"
#include "hsa/msgpack.hpp"
#include "support/error.hpp"

#include <algorithm>
#include <bit>
#include <elf.h>

namespace ferry::hsa {
namespace {

constexpr uint32_t metadata_note = 32; // NT_AMDGPU_METADATA
constexpr uint32_t max_argument_bytes = 1U << 20;
/// For recursion and indirect calls, whose depth no one knows. LLVM assumes as much before version 5.
constexpr uint32_t dynamic_stack_bytes = 16384;

void require(bool condition, const auto &...why) {
  if (!condition)
    fail(FERRY_ERR_COMPILE, why...);
}

uint64_t round_up(uint64_t size, uint64_t unit) noexcept { return (size + unit - 1) / unit * unit; }

/// There is one for each object file that was linked into it.
std::vector<Packed> metadata_notes(std::string_view code) {
  require(!code.starts_with("__CLANG_OFFLOAD_BUNDLE__") && !code.starts_with("CCOB"),
          "it is an offload bundle; take the code object out with clang-offload-bundler --unbundle");
  require(is_elf(code), "it is not an ELF file");
  require(is_whole_elf(code), "it is cut short, or its headers point outside it");
  const auto file = field_at<Elf64_Ehdr>(code, 0);
  require(file.e_machine == EM_AMDGPU, "it is not for an AMD GPU");
  require(file.e_type == ET_DYN, "it has not been linked");

  std::vector<Packed> found;
  for (size_t index = 0; index < file.e_phnum; ++index) {
    const auto segment = field_at<Elf64_Phdr>(code, file.e_phoff + index * sizeof(Elf64_Phdr));
    if (segment.p_type != PT_NOTE)
      continue;
    const std::string_view notes = code.substr(segment.p_offset, segment.p_filesz);
    for (uint64_t at = 0; at + sizeof(Elf64_Nhdr) <= notes.size();) {
      const auto note = field_at<Elf64_Nhdr>(notes, at);
      const uint64_t name = at + sizeof note, content = name + round_up(note.n_namesz, 4);
      require(content + note.n_descsz <= notes.size(), "a note is cut short");
      if (note.n_type == metadata_note && notes.substr(name, note.n_namesz).starts_with("AMDGPU"))
        found.emplace_back(notes.substr(content, note.n_descsz));
      at = content + round_up(note.n_descsz, 4);
    }
  }
  require(!found.empty(), "it has no metadata of code object version 3 or later");
  return found;
}

struct Known {
  std::string_view name;
  Field::Kind kind;
  uint8_t axis;
  uint32_t size; // 0 for any.
};
constexpr Known known_fields[] = {{"by_value", Field::Kind::value, 0, 0},
                                  {"global_buffer", Field::Kind::memory, 0, 8},
                                  {"dynamic_shared_pointer", Field::Kind::shared, 0, 4},
                                  {"hidden_block_count_x", Field::Kind::block_count, 0, 4},
                                  {"hidden_block_count_y", Field::Kind::block_count, 1, 4},
                                  {"hidden_block_count_z", Field::Kind::block_count, 2, 4},
                                  {"hidden_group_size_x", Field::Kind::block_size, 0, 2},
                                  {"hidden_group_size_y", Field::Kind::block_size, 1, 2},
                                  {"hidden_group_size_z", Field::Kind::block_size, 2, 2},
                                  {"hidden_grid_dims", Field::Kind::dimensions, 0, 2},
                                  {"hidden_dynamic_lds_size", Field::Kind::shared_size, 0, 4},
                                  {"hidden_queue_ptr", Field::Kind::queue, 0, 8}};

/// A grid has no offset and only whole blocks, and no launch spans several GPUs.
bool is_zero(std::string_view kind) noexcept {
  return kind == "hidden_none" || kind == "hidden_multigrid_sync_arg" ||
         kind.starts_with("hidden_global_offset_") || kind.starts_with("hidden_remainder_");
}

bool is_runtime_service(std::string_view kind) noexcept {
  return kind == "hidden_hostcall_buffer" || kind == "hidden_heap_v1" || kind == "hidden_default_queue" ||
         kind == "hidden_completion_action";
}

// The compiler lists those services unless it can prove that they are unused, which it often cannot.
// OpenCL C 1 has no way to reach them, short of calling the device library by name.
bool may_use_runtime_services(const Packed &kernel, std::string_view code) {
  const std::optional<Packed> language = kernel.find(".language"), version = kernel.find(".language_version");
  if (!language || !version || language->text() != "OpenCL C")
    return true;
  const std::vector<Packed> numbers = version->items();
  return numbers.empty() || numbers[0].number() != 1 || code.find("__ockl_hostcall") != code.npos;
}

// Only code from OpenCL C names its types.
driver::Parameter parameter_of(const Packed &argument, const Field &field) {
  using Kind = driver::Parameter::Kind;
  const std::optional<Packed> name = argument.find(".name"), type = argument.find(".type_name"),
                              is_const = argument.find(".is_const");
  const Kind kind = field.kind == Field::Kind::value    ? Kind::value
                    : field.kind == Field::Kind::memory ? Kind::memory
                                                        : Kind::shared;
  const driver::NamedType named = type ? driver::opencl_type(type->text()) : driver::NamedType();
  return {kind,
          field.size,
          named.dtype,
          kind == Kind::memory && is_const && is_const->number() != 0,
          name ? std::string(name->text()) : "",
          kind == Kind::memory ? named.lane : 0};
}

void add_argument(KernelInfo &info, const Packed &argument, const Packed &kernel, std::string_view code) {
  const std::string_view kind = argument.at(".value_kind").text();
  if (is_zero(kind) || (is_runtime_service(kind) && !may_use_runtime_services(kernel, code)))
    return;
  const Known *known = std::find_if(std::begin(known_fields), std::end(known_fields),
                                    [&](const Known &field) { return field.name == kind; });
  if (known == std::end(known_fields))
    fail(FERRY_ERR_UNSUPPORTED, "the kernel \"", kernel.at(".name").text(),
         "\" takes an argument of the kind ", kind, ", which gpuferry cannot supply: ",
         kind.starts_with("hidden_")
             ? "do without printf, assert, malloc and enqueue_kernel, and compile with optimisation"
             : "only buffers, values and shared memory can be passed");

  const Field field{known->kind, known->axis, argument.at(".offset").number(), argument.at(".size").number()};
  require(uint64_t{field.offset} + field.size <= info.argument_bytes, "an argument lies outside its block");
  require(known->size == 0 || field.size == known->size, "its ", kind, " argument has ", field.size,
          " bytes");
  if (const std::optional<Packed> alignment = argument.find(".pointee_align")) {
    require(std::has_single_bit(alignment->number()), "an alignment is not a power of two");
    info.shared_alignment = std::max(info.shared_alignment, alignment->number());
  }
  info.fields.push_back(field);
  if (!kind.starts_with("hidden_"))
    info.parameters.push_back(parameter_of(argument, field));
}

KernelInfo describe(const Packed &kernel, std::string_view code) {
  KernelInfo info;
  info.symbol = kernel.at(".symbol").text();
  info.argument_bytes = kernel.at(".kernarg_segment_size").number();
  require(info.argument_bytes <= max_argument_bytes, "its arguments take ", info.argument_bytes, " bytes");
  info.private_bytes = kernel.at(".private_segment_fixed_size").number();
  if (const std::optional<Packed> dynamic = kernel.find(".uses_dynamic_stack"); dynamic && dynamic->number())
    info.private_bytes = std::max(info.private_bytes, dynamic_stack_bytes);
  info.shared_start = kernel.at(".group_segment_fixed_size").number();
  info.max_block = kernel.at(".max_flat_workgroup_size").number();
  if (const std::optional<Packed> required = kernel.find(".reqd_workgroup_size")) {
    const std::vector<Packed> sizes = required->items();
    require(sizes.size() == 3, "its required block does not have three dimensions");
    if (sizes[0].number() != 0) // All 0 means that there is none.
      info.required_block = {sizes[0].number(), sizes[1].number(), sizes[2].number()};
  }
  if (const std::optional<Packed> arguments = kernel.find(".args"))
    for (const Packed &argument : arguments->items())
      add_argument(info, argument, kernel, code);
  info.shared_start = round_up(info.shared_start, info.shared_alignment);
  return info;
}

} // namespace

KernelInfo read_kernel(std::string_view code, std::string_view entry) {
  std::string others;
  for (const Packed &metadata : metadata_notes(code)) {
    for (const Packed &kernel : metadata.at("amdhsa.kernels").items()) {
      if (const std::string_view name = kernel.at(".name").text(); name != entry) {
        join(others, ", ", name);
        continue;
      }
      KernelInfo info = describe(kernel, code);
      if (const std::optional<Packed> target = metadata.find("amdhsa.target"))
        info.isa = target->text();
      return info;
    }
  }
  driver::fail_no_entry(entry, others);
}

} // namespace ferry::hsa
