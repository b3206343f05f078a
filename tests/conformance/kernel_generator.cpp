#include "conformance/kernel_generator.hpp"

#include "support/kernels.hpp"

#include <functional>
#include <random>
#include <variant>

namespace ferry::test {
namespace {

constexpr size_t generated_threads = size_t{2} * usual_block;

/// The reference: C++ has the same promotions and conversions as the dialect.
using Integer = std::variant<int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>;
using Variables = std::vector<Integer>;

uint64_t bits_of(Integer number) {
  return std::visit([](auto each) { return static_cast<uint64_t>(each); }, number);
}

Integer as_type(size_t type, uint64_t bits) {
  const Integer all[] = {int8_t(bits),  int16_t(bits),  int32_t(bits),  int64_t(bits),
                         uint8_t(bits), uint16_t(bits), uint32_t(bits), bits};
  return all[type];
}

constexpr const char *operator_texts[] = {"(@ & @)",
                                          "(@ ^ ~@)",
                                          "(@ < @)",
                                          "(@ >> @)",
                                          "min(@, @)",
                                          "max(@, @)",
                                          "(@ % ((@ & 255) + 1))",
                                          "((uint32_t)@ << @)",
                                          "((uint64_t)@ * @)",
                                          "((uint64_t)@ - @)"};

Integer operate(size_t op, Integer left, Integer right) {
  return std::visit(
      [op](auto a, auto b) -> Integer {
        using Common = decltype(a + b);
        const Common x = a + Common(), y = b + Common();
        const Integer all[] = {
            a & b,           a ^ ~b,         int32_t{x < y},      a >> (b & (8 * sizeof(+a) - 1)),
            std::min(x, y),  std::max(x, y), a % ((b & 255) + 1), uint32_t(a) << (b & 31),
            uint64_t(a) * b, uint64_t(a) - b};
        return all[op];
      },
      left, right);
}

/// With each @ replaced by the next part, and each # by `id`.
std::string filled(std::string_view form, const std::vector<std::string> &parts,
                   const std::string &id = "#") {
  std::string text;
  size_t next = 0;
  for (const char c : form)
    text += c == '@' ? parts.at(next++) : c == '#' ? id : std::string(1, c);
  return text;
}

struct Term {
  std::string text;
  std::function<Integer(const Variables &)> value;
};

class KernelGenerator {
public:
  explicit KernelGenerator(uint64_t seed) : random_(seed) {}

  GeneratedKernel generate() {
    for (size_t thread = 0; thread < generated_threads; ++thread)
      threads_.push_back({kernel_.in.emplace_back(random_())});
    for (int count = 0; count < 3; ++count)
      add_helper();
    for (int count = 0; count < 14; ++count)
      (this->*choose({&KernelGenerator::add_scalar, &KernelGenerator::add_exchange,
                      &KernelGenerator::add_exchange, &KernelGenerator::add_struct,
                      &KernelGenerator::add_sequence, &KernelGenerator::add_real}))();
    for (size_t index = 0; index < variables(); ++index) {
      body_ += filled("out[# * @ + ferry_global_id(0)] = v#;\n", {std::to_string(generated_threads)},
                      std::to_string(index));
      for (const Variables &thread : threads_)
        kernel_.out.push_back(bits_of(thread[index]));
    }
    const std::string list =
        hidden(filled("FERRY_GLOBAL @ *out, FERRY_GLOBAL const @ in[]", {type_name(7), type_name(7)}));
    const size_t split = pick(top_.size());
    std::string rest;
    for (size_t index = 0; index < top_.size(); ++index)
      (index < split ? kernel_.header : rest) += top_[index] + "\n";
    kernel_.source = filled("@\n@FERRY_KERNEL void generated(@) {\nconst int t = ferry_local_id(0);\n"
                            "const uint64_t v0 = in[ferry_global_id(0)];\n@}\n",
                            {"#include \"generated.h\"", rest, list, body_});
    return kernel_;
  }

private:
  size_t pick(size_t count) { return random_() % count; }
  template <class T>
  T choose(std::initializer_list<T> all) {
    return all.begin()[pick(all.size())];
  }
  std::string fresh(const char *prefix) { return prefix + std::to_string(++names_); }
  [[nodiscard]] size_t variables() const { return threads_[0].size(); }

  /// The same tokens, perhaps through a macro or an option.
  std::string hidden(const std::string &text) {
    std::string name = fresh("M");
    switch (pick(5)) {
    case 0:
      top_.push_back("#define " + name + " " + text);
      return name;
    case 1:
      kernel_.options.push_back("-D" + name + "=" + text);
      return name;
    case 2:
      top_.push_back(filled("@if defined NEVER || 0\n@error\n@else\n@define #(...) __VA_ARGS__\n@endif",
                            {5, "#"}, name));
      return name + "(" + text + ")";
    default:
      return text;
    }
  }

  std::string type_name(size_t type) {
    constexpr const char *names[][3] = {{"int8_t", "char", "signed char"},
                                        {"int16_t", "short", "int short signed"},
                                        {"int32_t", "int", "signed"},
                                        {"int64_t", "long", "long int long"},
                                        {"uint8_t", "unsigned char", "char unsigned"},
                                        {"uint16_t", "unsigned short", "short unsigned int"},
                                        {"uint32_t", "unsigned", "int unsigned"},
                                        {"uint64_t", "size_t", "long unsigned long"}};
    if (pick(3) != 0)
      return hidden(names[type][pick(3)]);
    const std::string inner = type_name(type);
    std::string name = fresh("type");
    top_.push_back(filled(choose({"typedef @ #;", "@ typedef (#), *pointer_#;"}), {inner}, name));
    return name;
  }

  /// Of the first `count` variables.
  Term term(size_t count, int depth = 3) {
    const size_t kind = depth == 0 ? pick(3) : pick(10);
    if (kind == 0) {
      const uint64_t bits = random_();
      const Integer number = as_type(pick(8), bits >> pick(64));
      return {filled("(@)@ULL", {type_name(number.index()), std::to_string(bits_of(number))}),
              [=](const Variables &) { return number; }};
    }
    if (kind < 3) {
      const size_t index = pick(count);
      return {"v" + std::to_string(index), [=](const Variables &all) { return all[index]; }};
    }
    const Term a = term(count, depth - 1);
    if (kind == 3) {
      const size_t type = pick(8);
      return {filled("(@)@", {type_name(type), a.text}),
              [=](const Variables &all) { return as_type(type, bits_of(a.value(all))); }};
    }
    const Term b = term(count, depth - 1);
    if (kind == 4 && !helpers_.empty()) {
      const Term helper = helpers_[pick(helpers_.size())];
      return {filled("@(@, @)", {hidden(helper.text), a.text, b.text}), [=](const Variables &all) {
                return helper.value({a.value(all), b.value(all)});
              }};
    }
    const size_t op = pick(std::size(operator_texts));
    return {filled(operator_texts[op], {a.text, b.text}),
            [=](const Variables &all) { return operate(op, a.value(all), b.value(all)); }};
  }

  void add_helper() {
    const size_t result = pick(8), first = pick(8), second = pick(8);
    const Term inside = term(2);
    const std::string name = fresh("helper");
    top_.push_back(filled("@ @ #(@ v0, const @ (v1)) { @ return @; }",
                          {hidden("FERRY_FUNCTION"), type_name(result), type_name(first), type_name(second),
                           pick(2) == 0 ? "" : "if (v0 != v0) " + hidden("ferry_fail") + "(1);", inside.text},
                          name));
    helpers_.push_back({name, [=](const Variables &given) {
                          return as_type(result, bits_of(inside.value({as_type(first, bits_of(given[0])),
                                                                       as_type(second, bits_of(given[1]))})));
                        }});
  }

  /// `form` declares the next variable, v#.
  void add_variable(size_t type, const char *form, const std::vector<std::string> &parts,
                    const std::function<uint64_t(size_t)> &of_thread) {
    body_ += filled(form, parts, std::to_string(variables())) + "\n";
    for (size_t thread = 0; thread < generated_threads; ++thread)
      threads_[thread].push_back(as_type(type, of_thread(thread)));
  }
  uint64_t bits(const Term &of, size_t thread) const { return bits_of(of.value(threads_[thread])); }

  void add_scalar() {
    const size_t type = pick(8);
    const Term a = term(variables());
    add_variable(type,
                 choose({"const @ v# = @;", "@ v#, *const p# = &v#; *p# = @;",
                         "@ a#[2][3] = {[1] = {0, @}}, (*r#)[3] = a# + 1, v# = (*r#)[1];"}),
                 {type_name(type), a.text}, [&](size_t thread) { return bits(a, thread); });
  }

  // Each thread stores through its own pointer, and reads what another has stored.
  void add_exchange() {
    const size_t type = pick(8), step = pick(usual_block);
    const Term a = term(variables());
    const std::string id = std::to_string(variables()), name = type_name(type);
    const std::string storage = hidden("FERRY_SHARED"),
                      qualifier = hidden(choose({"FERRY_SHARED", "FERRY_IN_SHARED"}));
    top_.push_back(
        filled("FERRY_FUNCTION @ read#(@ @ cells[][8], int at) { @(); return cells[at / 8 % 8][at % 8]; }",
               {name, qualifier, name, hidden("ferry_barrier")}, id));
    body_ +=
        filled(choose({"@ @ s#[8][8]; @ @ (*p#)[8]; p# = s# + t / 8;",
                       "@ @ (*p#)[8], s#[8][8]; @ @ *q#; q# = s#[0] + t / 8; p# = s# + (q# - s#[0]);",
                       "typedef @ @ row#[8]; typedef @ @ (*rows#)[8]; row# s#[8]; rows# p#; p# = &s#[t / 8];",
                       "@ @ (s#[8])[8]; @ @ (*a#[2])[8], (*p#)[8]; a#[t & 1] = s# + t / 8; p# = a#[t & 1];"}),
               {storage, name, qualifier, name}, id);
    add_variable(type, " ferry_barrier(); (*p#)[t % 8] = @; @ v# = read#(s#, t + @);",
                 {a.text, name, std::to_string(step)}, [&](size_t thread) {
                   return bits(a, thread - thread % usual_block + (thread + step) % usual_block);
                 });
  }

  void add_struct() {
    const size_t first = pick(8), second = pick(8);
    const Term a = term(variables()), b = term(variables());
    top_.push_back(filled("typedef struct pair# { @ a; struct { @ b[2]; }; } pair#;",
                          {type_name(first), type_name(second)}, std::to_string(variables())));
    add_variable(
        7,
        choose(
            {"pair# s# = {@, {{1, @}}}; uint64_t v# = (uint64_t)s#.a + s#.b[1];",
             "struct pair# s# = {.a = @, .b[1] = @}, *p# = &s#; uint64_t v# = (uint64_t)p#->a + (*p#).b[1];",
             "const pair# s#[] = {@, 0, @}; uint64_t v# = (uint64_t)s#->a + s#[0].b[1];"}),
        {a.text, b.text}, [&](size_t thread) {
          return bits_of(as_type(first, bits(a, thread))) + bits_of(as_type(second, bits(b, thread)));
        });
  }

  void add_sequence() {
    const Term a = term(variables()), helper = helpers_[pick(helpers_.size())];
    top_.push_back(filled("FERRY_FUNCTION uint64_t next#(@ *state) { return *state = *state * 5 + 1; }",
                          {type_name(7)}, std::to_string(variables())));
    add_variable(7, "uint64_t v# = @; for (int i = 0; i < t % 3; ++i) v# ^= @(next#(&v#), next#(&v#));",
                 {a.text, helper.text}, [&](size_t thread) {
                   uint64_t state = bits(a, thread);
                   for (size_t round = 0; round < thread % usual_block % 3; ++round)
                     state = ((state * 5 + 1) * 5 + 1) ^
                             bits_of(helper.value({state * 5 + 1, (state * 5 + 1) * 5 + 1}));
                   return state;
                 });
  }

  void add_real() {
    const Term a = term(variables()), b = term(variables());
    add_variable(2, "const float x# = (int16_t)@ * 0.7f, y# = (int16_t)@; int32_t v# = (x# * x# - y#) * 9;",
                 {a.text, b.text}, [&](size_t thread) {
                   const float x = float(int16_t(bits(a, thread))) * 0.7F;
                   const volatile float square = x * x; // So that it is rounded.
                   const float result = (square - float(int16_t(bits(b, thread)))) * 9;
                   return uint64_t(result >= 0x1p31F ? INT32_MAX : int32_t(result));
                 });
  }

  std::mt19937_64 random_;
  GeneratedKernel kernel_;
  std::vector<std::string> top_; // What comes before the kernel, in order.
  std::string body_;
  std::vector<Term> helpers_;
  std::vector<Variables> threads_;
  int names_ = 0;
};

} // namespace

GeneratedKernel generate_kernel(uint64_t seed) { return KernelGenerator(seed).generate(); }

} // namespace ferry::test
