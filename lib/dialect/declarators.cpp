// The part of a declaration around the name: pointers, arrays and parameters.
#include "dialect/parser.hpp"

namespace ferry::dialect {
namespace {

constexpr uint8_t most_derivations = 32;

} // namespace

/// A step from a type to a pointer to it, an array of it or a function that returns it.
struct Parser::Derivation {
  const Token *at; ///< "*", "[" or "(".
  Qualifiers qualifiers = {};
  uint64_t count = 0;
  std::vector<Variable> parameters = {};
};

Parser::Declarator Parser::declarator(const Specifiers &specifiers) {
  Declarator result{{peek(), specifiers.type}, specifiers.attributes, {}};
  result.name.text = {};
  std::vector<Derivation> all;
  derivations(result, all);
  for (auto step = all.rbegin(); step != all.rend(); ++step) {
    const Token &at = *step->at;
    if (result.parameters)
      refuse(at, "GPUs have no pointers to functions; choose among helpers with a switch");
    if (result.type.depth >= most_derivations)
      refuse(at, "a type may have at most ", most_derivations, " levels of pointers and arrays");
    if (at == "(") {
      result.parameters = std::move(step->parameters);
    } else if (at == "*") {
      result.type = result.type.pointer().with(step->qualifiers);
    } else if (const uint64_t size = result.type.size(); size == 0 || step->count > largest_object / size) {
      refuse(at, "an array of ", result.type.shown(), size == 0 ? " has no size" : " is larger than 1 TiB");
    } else {
      result.type = result.type.array(step->count);
    }
  }
  return result;
}

// Adds them from the name outwards.
void Parser::derivations(Declarator &result, std::vector<Derivation> &all) {
  const Nesting nesting(depth_, peek());
  std::vector<Derivation> pointers;
  while (attribute(result.attributes)) {
  }
  while (peek() == "*") {
    pointers.push_back({&take()});
    while (qualifier(pointers.back().qualifiers) || attribute(result.attributes)) {
    }
  }
  if (peek() == "(" && peek(1) != ")" && !starts_declaration(peek(1))) {
    take();
    derivations(result, all);
    expect(")");
  } else if (is_name(peek())) {
    result.name = take();
  }
  while (peek() == "(" || (peek() == "[" && peek(1) != "[")) {
    Derivation step{&take()};
    if (*step.at == "(") {
      step.parameters = parameters();
    } else {
      while (accept("const") || accept("restrict") || accept("static")) { // They promise, and change nothing.
      }
      if (peek() != "]") {
        const Constant count = integer_constant("the size of an array");
        if (count.is_negative() || count.bits == 0)
          refuse(*step.at, "the size of an array must be 1 or more, not ", count.spelled());
        step.count = count.bits;
      }
      expect("]");
    }
    all.push_back(std::move(step));
  }
  while (attribute(result.attributes)) {
  }
  all.insert(all.end(), pointers.rbegin(), pointers.rend());
}

std::vector<Variable> Parser::parameters() {
  std::vector<Variable> all;
  if (accept(")"))
    return all;
  do {
    if (peek() == "...")
      refuse(peek(), "GPUs have no functions with a variable number of arguments; use a macro");
    const Token &start = peek();
    const Specifiers shared = specifiers();
    Declarator declared = declarator(shared);
    if (declared.parameters)
      refuse(start, "GPUs have no pointers to functions; choose among helpers with a switch");
    if (declared.type.is_void() && all.empty() && declared.name.text.empty() && peek() == ")")
      break;
    if (declared.type.is_array())
      declared.type = declared.type.inner->pointer();
    if (shared.is_typedef || shared.is_static || shared.is_extern ||
        declared.type.qualifiers.space != Space::own)
      refuse(start, "a parameter is the thread's own; only what it points to can be in another memory");
    all.push_back({declared.name, std::move(declared.type)});
  } while (accept(","));
  expect(")");
  return all;
}

Type Parser::type_name() {
  const Token &start = peek();
  Declarator declared = declarator(specifiers());
  if (!declared.name.text.empty() || declared.parameters)
    refuse(start, "expected a type alone");
  return std::move(declared.type);
}

} // namespace ferry::dialect
