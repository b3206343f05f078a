// The module, its routines, their blocks and their variables.
#include "parser.hpp"

#include <cstring>

namespace sim::ptx {
namespace {

using Home = Variable::Home;

constexpr uint64_t junk = 0xDBDBDBDBDBDBDBDB;
constexpr uint64_t largest_variable = 64 << 20;

Home home_of(Space space) {
  return space == Space::shared ? Home::block : space >= Space::local ? Home::thread : Home::module;
}

std::optional<Space> space_directive(std::string_view token) {
  return token.starts_with('.') ? space_named(token.substr(1)) : std::nullopt;
}

} // namespace

std::optional<Space> space_named(std::string_view name) {
  constexpr std::array<std::string_view, 5> names{"global", "const", "shared", "local", "param"};
  const auto *found = std::find(names.begin(), names.end(), name);
  return found == names.end() ? std::nullopt : std::optional(static_cast<Space>(found - names.begin() + 1));
}

std::optional<Type> type_named(std::string_view name) {
  using enum Type::Kind;
  if (name == "pred")
    return Type{bits, 1};
  if (name == "f16x2" || name == "bf16" || name == "bf16x2")
    return Type{name[0] == 'b' ? bfloat : floating, 16, name.ends_with("x2")};
  for (const uint8_t size : {8, 16, 32, 64})
    if (name.find_first_of("busf") == 0 && name.substr(1) == std::to_string(size) && name != "f8")
      return Type{name[0] == 'f' ? floating : name[0] == 's' ? signed_integer : bits, size};
  return std::nullopt;
}

Program parse(std::string_view text) { return Parser(text).parse(); }

Program Parser::parse() && {
  program_.registers.resize(first_free);
  program_.registers[one] = 1;
  auto &names = scopes_[0].names = {{"_", {sink, false}}, {"%dynamic_smem_size", {dynamic_size, false}}};
  uint32_t index = tid;
  for (const std::string name : {"%tid.", "%ntid.", "%ctaid.", "%nctaid."})
    for (const char axis : {'x', 'y', 'z'})
      names[name + axis] = {index++, false};

  header();
  while (!tokens_.peek().empty()) {
    if (tokens_.peek() == ".file") {
      tokens_.skip_line();
      continue;
    }
    const std::string_view token = tokens_.next();
    if (token == ".entry" || token == ".func") {
      routine(token == ".entry");
    } else if (const auto space = space_directive(token)) {
      variable(*space, home_of(*space));
      tokens_.expect(";");
    } else if (token == ".section" || token == ".pragma") {
      tokens_.skip_through(token == ".section" ? "}" : ";");
    } else if (token != ".visible" && token != ".weak" && token != ".extern" && token != ".common") {
      tokens_.invalid("syntax error near '" + std::string(token) + "'");
    }
  }
  for (const auto &[at, name] : calls_) {
    const Routine &callee = program_.routines.find(name)->second;
    if (!callee.defined)
      throw Unsupported{"the external function " + std::string(name)};
    program_.code[at].offset = callee.start;
  }
  for (auto &[name, each] : program_.routines)
    link(each, {&each});
  return std::move(program_);
}

void Parser::header() {
  tokens_.expect(".version");
  const std::string version(tokens_.next());
  if (version.size() != 3 || version[1] != '.')
    tokens_.invalid("the version is " + version);
  program_.version = (version[0] - '0') * 10 + version[2] - '0';
  tokens_.expect(".target");
  const std::string target(tokens_.next());
  if (!target.starts_with("sm_"))
    tokens_.invalid("the target is " + target);
  program_.target = std::atoi(target.c_str() + 3);
  while (tokens_.accept(","))
    tokens_.next();
  tokens_.expect(".address_size");
  tokens_.expect("64");
}

// Gives the routine its callees' shared memory.
void Parser::link(Routine &routine, std::set<const Routine *> callers) {
  for (auto &[name, callee] : program_.routines) {
    if (!routine.callees.contains(&callee))
      continue;
    if (!callers.insert(&callee).second)
      throw Unsupported{"recursion, in " + name};
    link(callee, callers);
    callers.erase(&callee);
    routine.shared_sizes.insert(callee.shared_sizes.begin(), callee.shared_sizes.end());
  }
}

void Parser::routine(bool is_kernel) {
  Routine header;
  header.is_kernel = is_kernel;
  routine_ = &header;
  scopes_.emplace_back();
  parameters(header.results);
  const std::string name(tokens_.next());
  parameters(header.parameters);
  tuning();

  // Calls made since its declaration use the places that it had there.
  const auto [place, is_new] = program_.routines.try_emplace(name, header);
  routine_ = &place->second;
  for (const auto list : {&Routine::parameters, &Routine::results}) {
    if ((header.*list).size() != (routine_->*list).size())
      tokens_.invalid(name + " was declared otherwise");
    for (size_t index = 0; index < (header.*list).size(); ++index)
      scopes_.back().names[(header.*list)[index].name].value = (routine_->*list)[index].address;
  }
  if (!tokens_.accept(";")) {
    if (std::exchange(routine_->defined, true))
      tokens_.invalid(name + " is defined twice");
    routine_->start = static_cast<uint32_t>(program_.code.size());
    tokens_.expect("{");
    block();
    program_.code.push_back({.run = leave});
  }
  if (!scopes_.back().branches.empty())
    tokens_.invalid("there is no label " + std::string(scopes_.back().branches[0].second));
  scopes_.pop_back();
  routine_ = nullptr;
}

void Parser::parameters(std::vector<Variable> &list) {
  if (!tokens_.accept("(") || tokens_.accept(")"))
    return;
  do {
    if (tokens_.peek() == ".reg")
      tokens_.unsupported("a parameter in a register");
    tokens_.expect(".param");
    list.push_back(variable(Space::param, routine_->is_kernel ? Home::launch : Home::thread));
  } while (tokens_.accept(","));
  tokens_.expect(")");
}

void Parser::tuning() {
  while (tokens_.peek().starts_with('.')) {
    const std::string_view directive = tokens_.next();
    if (directive == ".maxntid" || directive == ".reqntid") {
      std::array<uint32_t, 3> extent{count(), 1, 1};
      for (size_t axis = 1; axis < 3 && tokens_.accept(","); ++axis)
        extent[axis] = count();
      routine_->max_threads = extent[0] * extent[1] * extent[2];
      if (directive == ".reqntid")
        routine_->required_block = extent;
    } else if (directive == ".minnctapersm" || directive == ".maxnreg") {
      count();
    } else if (directive == ".pragma") {
      tokens_.skip_through(";");
    } else if (directive != ".noreturn") {
      tokens_.invalid("syntax error near '" + std::string(directive) + "'");
    }
  }
}

// From after its opening brace.
void Parser::block() {
  scopes_.emplace_back();
  while (!tokens_.accept("}")) {
    if (tokens_.accept("{")) {
      block();
    } else if (tokens_.peek() == ".loc") {
      tokens_.skip_line();
    } else if (tokens_.accept(".pragma")) {
      tokens_.skip_through(";");
    } else if (tokens_.accept(".reg")) {
      registers();
    } else if (const auto space = space_directive(tokens_.peek())) {
      tokens_.next();
      variable(*space, home_of(*space));
      tokens_.expect(";");
    } else {
      statement();
    }
  }
  const Scope scope = std::move(scopes_.back());
  scopes_.pop_back();
  for (const auto &[at, label] : scope.branches) {
    if (const auto found = scope.labels.find(label); found != scope.labels.end())
      program_.code[at].offset = found->second;
    else
      scopes_.back().branches.emplace_back(at, label);
  }
}

void Parser::registers() {
  if (const std::string_view type = tokens_.next(); !type_named(type.substr(1)))
    tokens_.unsupported("a register of type " + std::string(type));
  do {
    const std::string name(tokens_.next());
    if (tokens_.accept("<")) {
      for (uint32_t index = 0, end = count(); index < end; ++index)
        scopes_.back().names[name + std::to_string(index)] = {new_register(junk), false};
      tokens_.expect(">");
    } else {
      scopes_.back().names[name] = {new_register(junk), false};
    }
  } while (tokens_.accept(","));
  tokens_.expect(";");
}

// From after its state space, such as `.align 4 .b8 name[2][8] = {...}`.
Variable Parser::variable(Space space, Home home) {
  std::optional<Type> type;
  uint32_t alignment = 1;
  for (bool of_target = false; tokens_.peek().starts_with('.');) {
    const std::string_view word = tokens_.next().substr(1);
    if (word == "align") {
      const uint32_t bytes = count();
      alignment = of_target ? alignment : bytes;
    } else if (word == "ptr") {
      of_target = true;
    } else if (!type) {
      type = type_named(word);
    }
  }
  if (!type || type->size() == 0)
    tokens_.invalid("a variable has no type");
  Variable declared{std::string(tokens_.next()), space, home};
  uint64_t size = type->size();
  for (; tokens_.accept("["); tokens_.expect("]"))
    size = std::min(size * (tokens_.peek() == "]" ? 0 : count()), largest_variable + 1);
  if (size > largest_variable)
    tokens_.unsupported("a variable as large as " + declared.name);
  std::vector<std::byte> bytes;
  if (home == Home::module && tokens_.accept("="))
    initialise(*type, bytes);
  declared.size = static_cast<uint32_t>(std::max<uint64_t>(size, bytes.size()));
  declared.dynamic = size == 0 && space == Space::shared;
  place(declared, std::max(alignment, type->size()));
  std::copy(bytes.begin(), bytes.end(), program_.globals.begin() + (bytes.empty() ? 0 : declared.offset));
  return declared;
}

void Parser::initialise(Type type, std::vector<std::byte> &bytes) {
  if (tokens_.accept("{")) {
    do
      initialise(type, bytes);
    while (tokens_.accept(","));
    return tokens_.expect("}");
  }
  const bool generic = tokens_.accept("generic") && tokens_.accept("(");
  uint64_t bits = program_.registers[value(type)];
  if (generic)
    tokens_.expect(")");
  if (tokens_.accept("+"))
    bits += literal({});
  bytes.resize(bytes.size() + type.size());
  std::memcpy(&bytes[bytes.size() - type.size()], &bits, type.size());
}

void Parser::place(Variable &variable, uint32_t alignment) {
  auto global_bytes = static_cast<uint32_t>(program_.globals.size());
  uint32_t &used = variable.home == Home::module   ? global_bytes
                   : variable.home == Home::launch ? routine_->parameter_bytes
                   : variable.home == Home::block  ? program_.shared_bytes
                                                   : program_.local_bytes;
  variable.offset = (used + alignment - 1) / alignment * alignment;
  used = variable.offset + variable.size;
  program_.globals.resize(global_bytes);

  // It is aligned as declared and no better.
  const size_t pages = ((variable.size + alignment) >> Program::page_bits) + 1;
  if ((program_.pages.size() + pages) << Program::page_bits > UINT32_MAX)
    tokens_.unsupported("so many variables");
  variable.address = static_cast<uint32_t>(program_.pages.size() << Program::page_bits) + alignment;
  program_.pages.insert(program_.pages.end(), pages, variable);
  scopes_.back().names[variable.name] = {variable.address, true};
}

} // namespace sim::ptx
