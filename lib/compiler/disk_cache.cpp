#include "compiler/disk_cache.hpp"

#include "os/files.hpp"
#include "os/settings.hpp"
#include "support/hash.hpp"
#include "support/scope_exit.hpp"

#include <cstring>
#include <dirent.h>
#include <vector>

namespace ferry::disk_cache {
namespace {

constexpr std::string_view suffix = ".ferry-kernel";

std::string bytes_of(uint64_t number) { return {reinterpret_cast<const char *>(&number), sizeof number}; }

bool enabled() { return !settings().cache_folder.empty() && settings().cache_bytes != 0; }

std::string path_of(std::string_view key) {
  return concat(settings().cache_folder, "/", hexadecimal(hash(key)).substr(2), suffix);
}

void make_folders(const std::string &path) {
  for (size_t end = 0; end != path.npos;)
    mkdir(path.substr(0, end = path.find('/', end + 1)).c_str(), S_IRWXU);
}

// What a killed process left half written counts too, and goes in its turn.
void evict(const std::string &folder) {
  struct Entry {
    std::pair<time_t, long> used;
    uint64_t bytes;
    std::string name;
  };
  const std::unique_ptr<DIR, int (*)(DIR *)> listing(opendir(folder.c_str()), closedir);
  if (!listing)
    fail_system("cannot list ", folder);
  std::vector<Entry> entries;
  uint64_t total = 0;
  while (const dirent *item = readdir(listing.get())) {
    struct stat file {};
    if (std::strstr(item->d_name, suffix.data()) &&
        fstatat(dirfd(listing.get()), item->d_name, &file, AT_SYMLINK_NOFOLLOW) == 0) {
      entries.push_back({{file.st_mtim.tv_sec, file.st_mtim.tv_nsec}, uint64_t(file.st_size), item->d_name});
      total += entries.back().bytes;
    }
  }
  std::sort(entries.begin(), entries.end(), [](const Entry &a, const Entry &b) { return a.used > b.used; });
  for (; total > settings().cache_bytes; entries.pop_back()) {
    unlinkat(dirfd(listing.get()), entries.back().name.c_str(), 0);
    total -= entries.back().bytes;
  }
}

} // namespace

std::optional<std::string> read(std::string_view key) {
  if (!enabled())
    return std::nullopt;
  const std::string path = path_of(key);
  const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat status {};
  if (!file || fstat(file.descriptor(), &status) != 0)
    return std::nullopt;
  // It holds code that this process will run.
  if (!S_ISREG(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0)
    fail(FERRY_ERR_INVALID, path, " is not a file that only this user can write");
  const std::string all = uint64_t(status.st_size) <= settings().cache_bytes ? file.read_all() : "";
  const std::string_view body = std::string_view(all).substr(std::min(all.size(), sizeof(uint64_t)));
  if (!all.starts_with(bytes_of(hash(body))))
    fail(FERRY_ERR_INVALID, path, " is damaged");
  const std::string heading = concat(bytes_of(key.size()), key);
  if (!body.starts_with(heading))
    return std::nullopt;
  futimens(file.descriptor(), nullptr);
  return std::string(body.substr(heading.size()));
}

void write(std::string_view key, std::string_view value) {
  const std::string body = concat(bytes_of(key.size()), key, value);
  if (!enabled() || sizeof(uint64_t) + body.size() > settings().cache_bytes)
    return;
  const std::string &folder = settings().cache_folder;
  make_folders(folder);
  struct stat status {};
  if (stat(folder.c_str(), &status) != 0)
    fail_system("cannot use ", folder);
  if (status.st_uid != geteuid())
    fail(FERRY_ERR_INVALID, folder, " belongs to another user");

  const std::string path = path_of(key);
  std::string draft = path + ".XXXXXX";
  const File file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file)
    fail_system("cannot write in ", folder);
  ScopeExit discard([&] { unlink(draft.c_str()); });
  file.write_all(concat(bytes_of(hash(body)), body));
  if (rename(draft.c_str(), path.c_str()) != 0)
    fail_system("cannot replace ", path);
  discard.dismiss();
  evict(folder);
}

} // namespace ferry::disk_cache
