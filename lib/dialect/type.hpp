// The types of the portable dialect, their layout, and their spelling for a compiler.
#pragma once

#include "dialect/constant.hpp"

#include <memory>
#include <unordered_map>

namespace ferry::dialect {

/// Where an object lies. `own` is a thread's own variables, and whatever the source has not qualified.
enum class Space : uint8_t { own, global, shared, constant };

struct Qualifiers {
  bool is_const = false;
  bool is_volatile = false;
  bool is_restrict = false;
  bool only_for_pointers = false; ///< The space was written as FERRY_IN_SHARED.
  Space space = Space::own;
};

/// No array or struct may be larger, so that sizes cannot overflow.
inline constexpr uint64_t largest_object = uint64_t{1} << 40;

struct Allocation;

struct Type {
  /// A `foreign` value comes from a name that only the device's compiler knows.
  enum class Kind : uint8_t { nothing, number, pointer, array, record, foreign };

  Kind kind = Kind::nothing;
  Qualifiers qualifiers = {}; ///< An array's are those of its elements, and are kept there.
  uint8_t depth = 0;          ///< How many pointers and arrays it is made of.
  ferry_dtype dtype = 0;
  uint32_t least_alignment = 1;
  uint64_t count = 0; ///< Of an array's elements; 0 if it was left out.
  std::shared_ptr<const Type> inner = {};
  Allocation *record = nullptr;

  static Type number(ferry_dtype of) noexcept { return {.kind = Kind::number, .dtype = of}; }
  [[nodiscard]] Type pointer() const;
  [[nodiscard]] Type array(uint64_t elements) const;
  [[nodiscard]] Type with(const Qualifiers &more) const;
  [[nodiscard]] Type unqualified() const;
  /// Without the const and the memory, which a member has from its record.
  [[nodiscard]] Type as_member() const;

  [[nodiscard]] bool is_void() const noexcept { return kind == Kind::nothing; }
  [[nodiscard]] bool is_number() const noexcept { return kind == Kind::number; }
  [[nodiscard]] bool is_integer() const noexcept { return is_number() && !is_real(dtype); }
  [[nodiscard]] bool is_pointer() const noexcept { return kind == Kind::pointer; }
  [[nodiscard]] bool is_array() const noexcept { return kind == Kind::array; }
  [[nodiscard]] bool is_record() const noexcept { return kind == Kind::record; }
  [[nodiscard]] bool is_foreign() const noexcept { return kind == Kind::foreign; }
  [[nodiscard]] bool is_aggregate() const noexcept { return is_array() || is_record(); }
  /// Itself, unless it is an array of any number of dimensions.
  [[nodiscard]] const Type &element() const noexcept { return is_array() ? inner->element() : *this; }

  [[nodiscard]] bool holds_pointers() const noexcept;
  /// 0 if it is incomplete.
  [[nodiscard]] uint64_t size() const noexcept;
  [[nodiscard]] uint64_t alignment() const noexcept;
  /// Whatever their qualifiers.
  [[nodiscard]] bool is_like(const Type &other) const noexcept;

  /// For a compiler: the declaration of `name`, or with no name the operand of a cast.
  [[nodiscard]] std::string declare(std::string_view name = {}) const;
  /// For a message, in quotes.
  [[nodiscard]] std::string shown() const;
};

/// A struct or a union.
struct Allocation {
  struct Member {
    std::string_view name; ///< Empty for a struct or union whose members count as this one's.
    std::string spelling;
    Type type;
    bool is_packed = false; ///< As asked; after lay_out(), whether it is less aligned than its type.
    uint64_t asked_alignment = 1;
    uint64_t offset = 0;
  };

  /// Lays out the members, packed as by `#pragma pack`, and returns the definition for a compiler.
  std::string lay_out(uint64_t packing, uint64_t asked_alignment);
  [[nodiscard]] std::string spelling() const { return concat(is_union ? "union " : "struct ", tag); }
  /// An expression of this type, from the text of an initializer.
  [[nodiscard]] std::string literal(std::string_view initializer) const;

  bool is_union = false;
  bool is_defined = false; ///< From its opening brace on.
  bool has_pointers = false;
  bool has_bools = false;
  bool has_arrays = false; ///< Among its own members, or those that count as its own.
  unsigned depth = 1;      ///< Of structs within it.
  std::string shown;
  std::string tag; ///< Unlike any other name in the translation.
  std::vector<Member> members;
  /// The index of the member that has that name, or that holds one that has.
  std::unordered_map<std::string_view, size_t> by_name;
  uint64_t size = 0;
  uint64_t alignment = 1;
};

/// " __attribute__((aligned(N)))".
std::string aligned_to(uint64_t alignment);

} // namespace ferry::dialect
