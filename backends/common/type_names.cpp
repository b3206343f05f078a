#include "common/type_names.hpp"

#include "array/dtype.hpp"

namespace ferry::driver {

NamedType opencl_type(std::string_view name) noexcept {
  static constexpr std::pair<std::string_view, ferry_dtype> scalars[] = {
      {"char", FERRY_I8},  {"uchar", FERRY_U8},  {"short", FERRY_I16}, {"ushort", FERRY_U16},
      {"int", FERRY_I32},  {"uint", FERRY_U32},  {"long", FERRY_I64},  {"ulong", FERRY_U64},
      {"half", FERRY_F16}, {"float", FERRY_F32}, {"double", FERRY_F64}};
  static constexpr std::pair<std::string_view, uint32_t> lanes[] = {{"", 1},  {"2", 2}, {"3", 4},
                                                                    {"4", 4}, {"8", 8}, {"16", 16}};
  name.remove_suffix(name.ends_with('*') ? 1 : 0);
  for (const auto &[scalar, dtype] : scalars)
    for (const auto &[suffix, count] : lanes)
      if (name.starts_with(scalar) && name.substr(scalar.size()) == suffix)
        return {count == 1 ? dtype : 0, size_of(dtype) * count, count == 1 ? 0 : dtype};
  return {};
}

} // namespace ferry::driver
