#include "trace/trace_file.hpp"

#include "os/log.hpp"
#include "support/scope_exit.hpp"

#include <sys/file.h>

namespace ferry {
namespace {

constexpr size_t most_unwritten_bytes = 64 * KiB;
constexpr std::string_view ending = "\n]}\n";

std::string with_process_id(std::string path) {
  const size_t dot = path.find_last_of("./");
  return path.insert(dot != path.npos && path[dot] == '.' ? dot : path.size(), concat(".", getpid()));
}

int open_unshared(const std::string &path) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
  if (descriptor < 0)
    fail_system("cannot open ", path);
  ScopeExit undo([&] { close(descriptor); });
  if (struct stat facts{}; fstat(descriptor, &facts) != 0 || !S_ISREG(facts.st_mode))
    fail(FERRY_ERR_INVALID, path, " is not a regular file");
  if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    return open_unshared(with_process_id(path));
  if (ftruncate(descriptor, 0) != 0)
    fail_system("cannot empty ", path);
  undo.dismiss();
  return descriptor;
}

void write_at(const File &file, off_t offset, std::string_view bytes) {
  if (lseek(file.descriptor(), offset, SEEK_SET) < 0)
    fail_system("cannot seek in a file");
  file.write_all(bytes);
}

} // namespace

Fields &Fields::raw(std::string_view key, std::string_view json) {
  join(members_, ",", concat("\"", key, "\":", json));
  return *this;
}

// Vendors' messages are in no known encoding, so only ASCII is kept.
Fields &Fields::text(std::string_view key, std::string_view value) {
  std::string json = "\"";
  for (const char c : value) {
    if (c == '"' || c == '\\')
      json += '\\';
    json += c >= ' ' && c <= '~' ? c : '?';
  }
  return raw(key, json += '"');
}

Fields &Fields::time(std::string_view key, std::chrono::nanoseconds value) {
  const int64_t count = std::max<int64_t>(value.count(), 0);
  return raw(key, concat(count / 1000, ".", std::to_string(1000 + count % 1000).substr(1)));
}

TraceFile::TraceFile(const std::string &path) : file_(open_unshared(path)), process_(getpid()) {
  Fields process;
  process.text("ph", "M").number("pid", process_).text("name", "process_name");
  process.object("args", Fields().text("name", program_invocation_short_name));
  const std::string beginning = concat(R"({"displayTimeUnit":"ns","traceEvents":[)", "\n", process.json());
  file_.write_all(concat(beginning, ending));
  written_ = static_cast<off_t>(beginning.size());
}

void TraceFile::add(const char *phase, uint64_t track, Fields event) {
  unwritten_ += concat(",\n", event.text("ph", phase).number("pid", process_).number("tid", track).json());
  if (unwritten_.size() > most_unwritten_bytes)
    flush();
}

void TraceFile::flush() noexcept {
  if (!broken_ && !unwritten_.empty()) {
    if (const Failure failure = attempt([&] { write_at(file_, written_, concat(unwritten_, ending)); })) {
      broken_ = true;
      log_debug("the trace ends here: ", failure.message());
      if (ftruncate(file_.descriptor(), written_) == 0)
        attempt([&] { write_at(file_, written_, ending); });
    }
    written_ += static_cast<off_t>(unwritten_.size());
  }
  unwritten_.clear();
}

} // namespace ferry
