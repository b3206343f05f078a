// Labels, instructions and their operands.
#include "numbers.hpp"
#include "parser.hpp"

namespace sim::ptx {
namespace {

bool is_number(std::string_view token) { return token.find_first_of("-0123456789") == 0; }

// Splits "ld.global.f32" and the like.
void split(std::string_view word, Statement &statement) {
  statement.opcode = word.substr(0, word.find('.'));
  bool typed = false;
  for (size_t dot = word.find('.'); dot != word.npos; dot = word.find('.')) {
    word.remove_prefix(dot + 1);
    const std::string_view part = word.substr(0, word.find('.'));
    if (const std::optional<Type> type = type_named(part)) {
      statement.instruction.from = *type;
      if (!std::exchange(typed, true))
        statement.instruction.type = *type;
    } else {
      statement.modifiers.push_back(part);
    }
  }
}

Handler decode(Statement &statement) {
  for (const auto decoder :
       {decode_memory, decode_integer, decode_comparison, decode_conversion, decode_float, decode_control})
    if (const Handler handler = decoder(statement))
      return statement.modifiers.empty() ? handler : nullptr;
  return nullptr;
}

} // namespace

void Parser::statement() {
  Statement statement;
  Instruction &instruction = statement.instruction;
  instruction.line = tokens_.line();
  if (tokens_.accept("@")) {
    instruction.when = !tokens_.accept("!");
    instruction.guard = value({});
  }
  const std::string_view word = tokens_.next();
  if (tokens_.accept(":")) {
    scopes_.back().labels[word] = program_.code.size();
    if (tokens_.accept(".branchtargets")) {
      do
        scopes_.back().tables[word].push_back(tokens_.next());
      while (tokens_.accept(","));
      tokens_.expect(";");
    } else if (tokens_.peek() == ".callprototype") {
      tokens_.unsupported("an indirect call");
    }
    return;
  }

  split(word, statement);
  if (statement.opcode == "call")
    return call(instruction);
  if (statement.opcode == "brx")
    return indexed_branch(instruction);
  if (statement.opcode == "bra") {
    scopes_.back().branches.emplace_back(program_.code.size(), tokens_.next());
    instruction.run = branch;
  } else if (size_t used = 0; tokens_.peek() != ";") {
    do
      operand(statement, used);
    while (tokens_.accept(","));
  }
  if (tokens_.peek() == ";" && !instruction.run && !(instruction.run = decode(statement)))
    tokens_.unsupported(word);
  tokens_.expect(";");
  program_.code.push_back(instruction);
  if (statement.opcode.starts_with("bar") && statement.widths.size() == 3) {
    instruction.run = count_votes; // Which it can do only after the barrier.
    program_.code.push_back(instruction);
  }
}

void Parser::operand(Statement &statement, size_t &used) {
  Instruction &instruction = statement.instruction;
  statement.widths.push_back(0);
  const auto add = [&](uint32_t index) {
    if (used == instruction.operands.size())
      tokens_.unsupported("so many operands");
    instruction.operands[used++] = index;
    ++statement.widths.back();
  };
  if (tokens_.accept("{")) {
    do
      add(value(instruction.from));
    while (tokens_.accept(","));
    tokens_.expect("}");
  } else if (tokens_.accept("!")) {
    const uint32_t negated = new_register(0);
    program_.code.push_back({.run = negate, .operands = {negated, value({})}});
    add(negated);
  } else {
    const bool is_address = tokens_.accept("[");
    add(value(is_address ? Type{} : instruction.from));
    if (tokens_.accept("+") || tokens_.peek() == "-")
      instruction.offset = literal({});
    if (is_address)
      tokens_.expect("]");
    if (tokens_.accept("|"))
      add(value({}));
  }
}

void Parser::indexed_branch(Instruction instruction) {
  instruction.run = branch_if_index;
  instruction.operands[0] = value({});
  tokens_.expect(",");
  const std::string_view table = tokens_.next();
  tokens_.expect(";");
  for (Scope &scope : scopes_) {
    for (const std::string_view label : scope.tables[table]) {
      scopes_.back().branches.emplace_back(program_.code.size(), label);
      program_.code.push_back(instruction);
      ++instruction.variant;
    }
  }
  if (instruction.variant == 0)
    tokens_.invalid("there are no branch targets " + std::string(table));
}

// `call (results), name, (arguments);` copies the arguments to the callee's parameters, and its results back.
void Parser::call(Instruction instruction) {
  const auto read_list = [&] {
    std::vector<Variable> list;
    for (bool more = tokens_.accept("("); more && !tokens_.accept(")"); tokens_.accept(",")) {
      const Name name = find(tokens_.next());
      if (!name.is_variable)
        tokens_.unsupported("an argument in a register");
      list.push_back(program_.pages[name.value >> Program::page_bits]);
    }
    return list;
  };
  const auto copy = [&](const std::vector<Variable> &to, const std::vector<Variable> &from) {
    if (to.size() != from.size())
      tokens_.invalid("a call does not match its function");
    for (size_t index = 0; index < to.size(); ++index) {
      if (to[index].size != from[index].size || to[index].home != Variable::Home::thread ||
          from[index].home != Variable::Home::thread)
        tokens_.invalid("a call does not match its function");
      Instruction &step = program_.code.emplace_back(instruction);
      step.run = copy_parameter;
      step.operands = {to[index].offset, from[index].offset};
      step.offset = to[index].size;
    }
  };

  const std::vector<Variable> results = read_list();
  tokens_.accept(",");
  const std::string_view name = tokens_.next();
  const auto callee = program_.routines.find(name);
  if (callee == program_.routines.end())
    tokens_.invalid("there is no function " + std::string(name));
  tokens_.accept(",");
  copy(callee->second.parameters, read_list());
  tokens_.expect(";");
  routine_->callees.insert(&callee->second);
  calls_.emplace_back(program_.code.size(), name);
  program_.code.emplace_back(instruction).run = ptx::call;
  copy(results, callee->second.results);
}

// The register that holds a name's or a number's value.
uint32_t Parser::value(Type type) {
  uint64_t constant = 0;
  if (is_number(tokens_.peek())) {
    constant = literal(type);
  } else if (const Name name = find(tokens_.next()); name.is_variable) {
    constant = name.value;
    const Variable &variable = program_.pages[name.value >> Program::page_bits];
    if (routine_ && variable.space == Space::shared)
      routine_->shared_sizes[variable.address] = variable.size;
  } else {
    return name.value;
  }
  const auto [place, is_new] = constants_.try_emplace(constant);
  if (is_new)
    place->second = new_register(constant);
  return place->second;
}

uint64_t Parser::literal(Type type) {
  const bool negative = tokens_.accept("-");
  const std::string token(tokens_.next());
  char *end = nullptr;
  uint64_t bits = 0;
  if (token.size() > 2 && token[0] == '0' && token.find_first_of("fFdD") == 1) {
    const Type written{Type::Kind::floating, static_cast<uint8_t>(std::tolower(token[1]) == 'f' ? 32 : 64)};
    bits = std::strtoull(token.c_str() + 2, &end, 16) ^ uint64_t { negative } << (written.bits - 1);
    if (type.is_float() && type.bits != written.bits)
      bits = bits_of(type, value_of(written, bits));
  } else if (type.is_float() && token.find('.') != token.npos) {
    bits = bits_of(type, std::strtod(token.c_str(), &end) * (negative ? -1 : 1));
  } else {
    bits = std::strtoull(token.c_str(), &end, 0) * (negative ? UINT64_MAX : 1);
    end += *end == 'U' ? 1 : 0;
  }
  if (*end != '\0')
    tokens_.invalid("'" + token + "' is not a number");
  return bits;
}

uint32_t Parser::count() {
  const uint64_t number = literal({});
  if (number > INT32_MAX)
    tokens_.invalid("a number is too large");
  return static_cast<uint32_t>(number);
}

uint32_t Parser::new_register(uint64_t initial) {
  if (program_.registers.size() == 1 << 20)
    tokens_.unsupported("so many registers");
  program_.registers.push_back(initial);
  return static_cast<uint32_t>(program_.registers.size() - 1);
}

Parser::Name Parser::find(std::string_view name) {
  const std::string key(name);
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope)
    if (const auto found = scope->names.find(key); found != scope->names.end())
      return found->second;
  for (const char *special :
       {"%lane", "%warp", "%nwarp", "%sm", "%nsm", "%clock", "%globaltimer", "%grid", "WARP_SZ"})
    if (name.starts_with(special))
      tokens_.unsupported(name);
  if (program_.routines.contains(name))
    tokens_.unsupported("the address of a function");
  tokens_.invalid("unknown symbol '" + key + "'");
}

} // namespace sim::ptx
