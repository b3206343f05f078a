#include "os/files.hpp"

#include <cstdlib>
#include <dirent.h>
#include <list>
#include <system_error>

namespace ferry {

void fail_with_errno(int error, const std::string &what) {
  fail(error == ENOMEM ? FERRY_ERR_OUT_OF_MEMORY : FERRY_ERR_DRIVER, what, ": ",
       std::generic_category().message(error));
}

std::string File::read_all() const {
  std::string bytes;
  for (char chunk[16384];;) {
    const ssize_t count = read(descriptor_, chunk, sizeof chunk);
    if (count == 0)
      return bytes;
    if (count > 0)
      bytes.append(chunk, static_cast<size_t>(count));
    else if (errno != EINTR)
      fail_system("cannot read a file");
  }
}

void File::write_all(std::string_view bytes) const {
  while (!bytes.empty()) {
    if (const ssize_t count = write(descriptor_, bytes.data(), bytes.size()); count >= 0)
      bytes.remove_prefix(static_cast<size_t>(count));
    else if (errno != EINTR)
      fail_system("cannot write a file");
  }
}

std::string read_if_there(const std::string &path) {
  const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file && (errno == EMFILE || errno == ENFILE || errno == ENOMEM))
    fail_system("cannot read ", path);
  return file ? file.read_all() : "";
}

void write_file(const std::string &path, std::string_view bytes) {
  const File file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!file)
    fail_system("cannot write ", path);
  file.write_all(bytes);
}

void require_descriptors(size_t count, std::string_view what) {
  for (std::list<File> held; held.size() < count;)
    if (!held.emplace_back(open("/", O_PATH | O_CLOEXEC)) && (errno == EMFILE || errno == ENFILE))
      fail_system(what, " needs ", count, " free file descriptors (see ulimit -n)");
}

std::optional<uint64_t> available_memory_bytes() {
  constexpr std::string_view key = "MemAvailable:";
  std::string text;
  attempt([&] { text = read_if_there("/proc/meminfo"); });
  const size_t at = text.find(key);
  if (at == text.npos)
    return std::nullopt;
  return uint64_t{1024} * std::strtoull(&text[at + key.size()], nullptr, 10);
}

TemporaryFolder::TemporaryFolder() {
  for (const char *parent : std::initializer_list<const char *>{secure_getenv("TMPDIR"), "/tmp"})
    if (parent && *parent == '/' && mkdtemp((path_ = concat(parent, "/gpuferry-XXXXXX")).data()))
      return;
  fail_system("cannot make a folder in $TMPDIR or /tmp");
}

TemporaryFolder::~TemporaryFolder() {
  if (DIR *listing = opendir(path_.c_str())) {
    while (const dirent *item = readdir(listing))
      unlinkat(dirfd(listing), item->d_name, 0);
    closedir(listing);
  }
  rmdir(path_.c_str());
}

} // namespace ferry
