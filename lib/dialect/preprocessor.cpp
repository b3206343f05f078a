#include "dialect/preprocessor.hpp"

#include "dialect/condition.hpp"
#include "dialect/predefined.hpp"
#include "os/files.hpp"

#include <algorithm>
#include <set>

namespace ferry::dialect {
namespace {

constexpr size_t most_include_depth = 200;
constexpr size_t most_includes = 10'000;
constexpr uint64_t most_included_bytes = uint64_t{32} << 20;

class Preprocessor {
public:
  Preprocessor(const Input &input, Texts &texts) : input_(input), texts_(texts), macros_(texts) {
    macros_.undefine("__cplusplus"); // The dialect is C, whatever it is translated to.
    files_.push_back({tokenize(input.text, texts.keep("kernel"), texts)});
    files_.push_back({tokenize(input.directives, texts.keep("options"), texts)});
  }

  Preprocessed run() {
    Expansion stream(macros_, [this] { return read(); });
    do {
      const Token token = stream.next();
      if (token.kind == Token::Kind::pragma)
        pragma(token, token.text);
      else if (token == "_Pragma")
        pragma(token, pragma_operand(token, stream));
      else
        result_.tokens.push_back(token);
    } while (result_.tokens.empty() || !result_.tokens.back().is_end());
    return std::move(result_);
  }

private:
  using Line = std::span<const Token>;
  using Identity = std::pair<dev_t, ino_t>;

  /// An #if with its #elif and #else parts.
  struct Choice {
    Token start;
    bool active;
    bool decided;
    bool in_else = false;
  };

  /// A file that is being read.
  struct Reading {
    Tokens tokens;
    std::string folder = {}; ///< With its last slash.
    Identity identity = {};
    size_t next = 0;
    std::vector<Choice> choices = {};
    const std::string *name = nullptr; ///< As #line has set it.
    uint32_t line_shift = 0;

    [[nodiscard]] const Token &peek() const noexcept { return tokens[next]; }
    [[nodiscard]] bool active() const noexcept { return choices.empty() || choices.back().active; }
    Line line() noexcept {
      const size_t first = next;
      do {
        tokens[next].file = name ? name : tokens[next].file;
        tokens[next].line += line_shift;
      } while (!tokens[++next].starts_line);
      return Line(tokens).subspan(first, next - first);
    }
  };

  struct Found {
    std::string path;
    struct stat status;
  };

  /// The next token that no directive has consumed or left out.
  Token read() {
    while (unread_.empty()) {
      Reading &file = files_.back();
      if (const Token &end = file.peek(); end.is_end()) {
        if (!end.text.empty())
          refuse(end, "the comment has no end");
        if (!file.choices.empty())
          refuse(file.choices.back().start, "there is no #endif for this");
        if (files_.size() == 1)
          return end;
        files_.pop_back();
      } else if (const Line line = file.line(); line[0] != "#") {
        unread_ = file.active() ? line : Line();
      } else if (line.size() == 1 || choose(line[1], line.subspan(2)) || !file.active()) {
        continue;
      } else if (line[1] == "pragma") {
        if (line.size() == 3 && line[2] == "once")
          read_once_.insert(file.identity);
        return {texts_.keep(spelled(line.subspan(2))), line[0].file, line[0].line, line[0].column,
                Token::Kind::pragma};
      } else {
        obey(line[1], line.subspan(2));
      }
    }
    const Token token = unread_[0];
    unread_ = unread_.subspan(1);
    return token;
  }

  /// Returns false unless it is a part of an #if.
  bool choose(const Token &directive, Line rest) {
    Reading &file = files_.back();
    if (is_among(" if ifdef ifndef ", directive.text)) {
      const bool outer = file.active(), taken = outer && holds(directive, rest);
      file.choices.push_back({directive, taken, taken || !outer});
      return true;
    }
    if (!is_among(" elif elifdef elifndef else endif ", directive.text))
      return false;
    if (file.choices.empty() || (file.choices.back().in_else && directive != "endif"))
      refuse(directive, "#", directive.text, file.choices.empty() ? " has no #if" : " follows #else");
    if (directive == "endif") {
      file.choices.pop_back();
      return true;
    }
    Choice &choice = file.choices.back();
    choice.in_else = directive == "else";
    choice.active = !choice.decided && (choice.in_else || holds(directive, rest));
    choice.decided = choice.decided || choice.active;
    return true;
  }

  bool holds(const Token &directive, Line rest) {
    if (!directive.text.ends_with("def"))
      return evaluate_condition(condition(directive, rest), directive).is_true();
    const Token &name = macro_name(directive, rest);
    const bool negated = directive.text.ends_with("ndef");
    const Line after = Line(files_.back().tokens).subspan(files_.back().next);
    const bool guards_file =
        negated && after.size() > 3 && after[1] == "define" && after[2] == name.text && after[3].starts_line;
    if (!guards_file)
      ask_compiler(name);
    return macros_.is_defined(name.text) != negated;
  }

  Tokens condition(const Token &directive, Line line) {
    Tokens result;
    const auto add_truth = [&](Token at, bool truth) {
      at.kind = Token::Kind::number;
      at.text = truth ? "1" : "0";
      result.push_back(at);
    };
    Expansion stream(macros_, line, directive);
    for (Token token; !(token = stream.next()).is_end();) {
      if (token == "defined") {
        Token name = stream.next_unexpanded();
        const bool enclosed = name == "(";
        name = enclosed ? stream.next_unexpanded() : name;
        if (!name.is_word() || (enclosed && stream.next_unexpanded() != ")"))
          refuse(token, "'defined' takes the name of a macro");
        ask_compiler(name);
        add_truth(token, macros_.is_defined(name.text));
      } else if (token == "__has_include" && stream.next_unexpanded() == "(") {
        Tokens operand;
        for (Token part; (part = stream.next_unexpanded()) != ")" && !part.is_end();)
          operand.push_back(part);
        const std::string name = header_name(token, operand);
        add_truth(token, find(token, name) || is_built_in(name));
      } else if (token.is_word() && ask_compiler(token)) {
        const Tokens value = Expansion(macros_, {&token, 1}, token).rest();
        result.insert(result.end(), value.begin(), value.end());
      } else {
        result.push_back(token);
      }
    }
    return result;
  }

  /// Returns whether that has just defined it.
  bool ask_compiler(const Token &name) {
    if (macros_.is_settled(name.text) || name.text.starts_with("__has_"))
      return false;
    const std::optional<std::string> text = input_.compilers_macro(name);
    result_.asks_compiler = result_.asks_compiler || text || name.text.starts_with("__");
    if (!text) {
      macros_.undefine(name.text);
      return false;
    }
    const Tokens line = tokenize(concat(name.text, " ", *text), *name.file, texts_);
    macros_.define(Line(line).first(line.size() - 1));
    return result_.knows_compiler = true;
  }

  static const Token &macro_name(const Token &directive, Line rest) {
    if (rest.empty() || !rest[0].is_word() || rest[0] == "defined")
      refuse(directive, "#", directive.text, " takes the name of a macro");
    return rest[0];
  }

  void obey(const Token &directive, Line rest) {
    if (directive == "define") {
      macro_name(directive, rest);
      macros_.define(rest);
    } else if (directive == "undef") {
      macros_.undefine(macro_name(directive, rest).text);
    } else if (directive == "include") {
      include(directive, header_name(directive, rest));
    } else if (directive == "line") {
      renumber(directive, Expansion(macros_, rest, directive).rest());
    } else if (directive.kind == Token::Kind::number) { // As a preprocessor writes #line.
      renumber(directive, {&directive, rest.size() + 1});
    } else if (directive == "error") {
      refuse(directive, "#error ", spelled(rest));
    } else if (directive != "warning") {
      refuse(directive, "#", directive.text, " is not a directive of the portable dialect");
    }
  }

  void renumber(const Token &directive, Line operands) {
    uint32_t number = 0;
    const std::string_view digits = operands.empty() ? "" : operands[0].text;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), number).ec != std::errc() ||
        (operands.size() > 1 && operands[1].kind != Token::Kind::string))
      refuse(directive, "#line takes a number, and may take a file's name in quotes");
    Reading &file = files_.back();
    file.line_shift += number - (file.tokens[file.next - 1].line + 1);
    if (operands.size() > 1)
      file.name = &texts_.keep(bytes_of_literal(operands[1]));
  }

  /// With its quotes or angle brackets.
  std::string header_name(const Token &directive, Line operand) {
    const bool direct = !operand.empty() && !operand[0].is_word();
    std::string name = direct ? spelled(operand) : spelled(Expansion(macros_, operand, directive).rest());
    if (name.size() < 3 || !is_among(" \"\" <> ", std::string{name.front(), name.back()}))
      refuse(directive, directive.text, " takes \"file\" or <file>");
    return name;
  }

  static bool is_built_in(std::string_view name) noexcept {
    return is_among(built_in_headers, name.substr(1, name.size() - 2));
  }

  std::optional<Found> find(const Token &directive, std::string_view written) const {
    const std::string_view name = written.substr(1, written.size() - 2);
    const bool in_quotes = written[0] == '"';
    if (!in_quotes && is_built_in(written))
      return std::nullopt;
    std::vector<std::string> paths;
    if (!name.starts_with('/')) {
      if (in_quotes && !files_.back().folder.empty())
        paths.push_back(concat(files_.back().folder, name));
      for (const std::string &folder : input_.folders)
        paths.push_back(concat(folder, "/", name));
    }
    paths.push_back(concat(name.starts_with('/') ? "" : "./", name));
    for (std::string &path : paths) {
      struct stat status {};
      if (stat(path.c_str(), &status) != 0) {
        if (errno == ENOMEM)
          fail_system("cannot look for ", path);
      } else if (S_ISREG(status.st_mode)) {
        return Found{std::move(path), status};
      } else if (!S_ISDIR(status.st_mode)) {
        refuse(directive, path, " is not a plain file");
      }
    }
    return std::nullopt;
  }

  void include(const Token &directive, const std::string &name) {
    const std::optional<Found> found = find(directive, name);
    if (!found && is_built_in(name))
      return;
    if (!found)
      refuse(directive, "cannot find ", name,
             "; give its folder with the option -I. The only system headers are",
             built_in_headers.substr(0, built_in_headers.size() - 1));
    const auto &[path, status] = *found;
    const Identity identity{status.st_dev, status.st_ino};
    if (read_once_.contains(identity))
      return;
    if (files_.size() > most_include_depth)
      refuse(directive, "files include each other more than ", most_include_depth, " deep; give ", name,
             " a guard");
    included_bytes_ += static_cast<uint64_t>(status.st_size);
    if (++includes_ > most_includes || included_bytes_ > most_included_bytes)
      refuse(directive, "the source includes more than ", most_includes, " files or ",
             most_included_bytes >> 20, " MiB; use #pragma once, and pass large tables as arguments");
    const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file && errno == EACCES)
      refuse(directive, "there is no permission to read ", path);
    if (!file)
      fail_system("cannot read ", path);
    files_.push_back({tokenize(plain_text(file.read_all(), path), texts_.keep(path), texts_),
                      path.substr(0, path.rfind('/') + 1), identity});
  }

  static std::string pragma_operand(const Token &at, Expansion &stream) {
    const Token open = stream.next(), text = stream.next();
    if (open != "(" || text.kind != Token::Kind::string || stream.next() != ")")
      refuse(at, "_Pragma takes a string in parentheses");
    return bytes_of_literal(text);
  }

  void pragma(const Token &at, std::string_view text) {
    Tokens words = tokenize(text, *at.file, texts_);
    words.pop_back();
    for (Token &word : words)
      word.line = at.line;
    if (words.size() == 1 && words[0] == "once" && at.is_word())
      read_once_.insert(files_.back().identity);
    result_.pragmas.add(words, at, result_.tokens.size(), macros_);
  }

  const Input &input_;
  Texts &texts_;
  Macros macros_;
  std::deque<Reading> files_; // Each is included by the one before.
  Line unread_;
  std::set<Identity> read_once_;
  size_t includes_ = 0;
  uint64_t included_bytes_ = 0;
  Preprocessed result_;
};

} // namespace

Preprocessed preprocess(const Input &input, Texts &texts) { return Preprocessor(input, texts).run(); }

} // namespace ferry::dialect
