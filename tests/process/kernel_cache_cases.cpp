// The kernel cache on disk. The library is used only in children, so each starts with nothing in memory.
#include "process/case.hpp"
#include "support/kernels.hpp"

#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>

using namespace ferry::test;
namespace fs = std::filesystem;

namespace {

std::string contents(const fs::path &file) {
  std::ifstream in(file, std::ios::binary);
  return {std::istreambuf_iterator<char>(in), {}};
}

void put(const fs::path &file, const std::string &text) { std::ofstream(file, std::ios::binary) << text; }

/// An empty cache, and a C compiler that notes when it is started.
struct Cache {
  Cache() {
    setenv("FERRY_CACHE_DIR", folder.c_str(), 1);
    setenv("FERRY_CC", compiler.c_str(), 1);
    put(compiler, "#!/bin/sh\necho >>\"$0.started\"\nexec cc \"$@\"\n");
    fs::permissions(compiler, fs::perms::owner_all);
  }

  /// Whether `body`, in a new process, starts the compiler.
  [[nodiscard]] bool compiles(const std::function<void()> &body = [] { use_kernel("host"); }) const {
    in_child(_exit, body);
    return fs::remove(compiler.string() + ".started");
  }

  [[nodiscard]] std::vector<fs::path> entries() const { return {fs::directory_iterator(folder), {}}; }

  Folder root;
  fs::path folder = root.path / "caches" / "gpuferry";
  fs::path compiler = root.path / "noting cc";
};

} // namespace

PROCESS_CASE(warm_make_compiles_nothing) {
  const Cache cache;
  const auto log_of = [&](int makes) {
    const fs::path log = cache.root.path / "log";
    const bool started = cache.compiles([&] {
      setenv("FERRY_LOG", "debug", 1);
      expect(freopen(log.c_str(), "w", stderr) != nullptr, "freopen");
      for (int make = 0; make < makes; ++make)
        use_kernel(arguments.at(0));
      fflush(stderr);
    });
    return contents(log) + (started ? ": compiling" : "");
  };
  expect_contains(log_of(1), ": compiling");
  expect(log_of(1).find(": compiling") == std::string::npos, "a second process compiled again");

  setenv("FERRY_CACHE_BYTES", "0", 1);
  const std::string log = log_of(2);
  expect_contains(log.substr(log.find(": compiling")), "found in the cache"); // In memory, that is.
}

PROCESS_CASE(cache_is_keyed_by_all_inputs) {
  const Cache cache;
  const std::string two = std::string(add1_source) + "\nFERRY_KERNEL void other(void) {}";
  const auto make = [&](const std::string &text, const char *entry, std::vector<const char *> options) {
    return cache.compiles([&] { make_kernel(make_ctx("host"), text, entry, options); });
  };
  expect(make(two, "add1", {}) && !make(two, "add1", {}), "the same kernel was not found");
  expect(make(two + ' ', "add1", {}), "the source is not in the key");
  expect(make(two, "other", {}), "the entry is not in the key");
  expect(make(two, "add1", {"-DX"}) && make(two, "add1", {"-O1"}), "the options are not in the key");
  put(cache.compiler, contents(cache.compiler) + "# A later version.\n");
  expect(make(two, "add1", {}), "the compiler is not in the key");

  const fs::path header = cache.root.path / "header.h";
  const std::string including = "#include \"" + header.string() + "\"\n" + two;
  const auto with_step = [&](const char *step) {
    put(header, std::string("FERRY_CONSTANT int32_t step = ") + step + ";");
    return make(including, "add1", {});
  };
  expect(with_step("1") && !with_step("1"), "a source with a header was not found");
  expect(with_step("2"), "the header is not in the key");

  const std::string asking = "#ifdef __GNUC__\n#endif\n" + two;
  expect(make(asking, "add1", {}) && !make(asking, "add1", {}),
         "the compiler was asked about its macro again");
}

PROCESS_CASE(damaged_cache_costs_a_recompile) {
  const Cache cache;
  expect(cache.compiles([] { use_kernel("host", 2); }), "the cache was not empty");
  const fs::path other = cache.root.path / "other";
  fs::rename(cache.entries().at(0), other);
  expect(cache.compiles(), "the cache was not empty");
  const fs::path entry = cache.entries().at(0);
  std::string text = contents(entry);

  const std::string &damage = arguments.at(0);
  if (damage == "truncated" || damage == "emptied") {
    fs::resize_file(entry, damage == "emptied" ? 0 : text.size() - 100);
  } else if (damage == "flipped") {
    text[text.size() - 5000] ^= 1;
    put(entry, text);
  } else if (damage == "swapped") {
    fs::rename(other, entry);
  } else if (damage == "writable") {
    fs::permissions(entry, fs::perms::others_write, fs::perm_options::add);
  } else {
    fs::rename(entry, other);
    damage == "link" ? fs::create_symlink(other, entry) : (void)fs::create_directory(entry);
  }
  expect(cache.compiles(), "a " + damage + " entry was used");
  expect(damage == "folder" || !cache.compiles(), "the entry was not replaced");
  expect(cache.entries().size() == 1, "a draft was left behind");
}

PROCESS_CASE(cache_is_private) {
  const Cache cache;
  umask(0);
  unsetenv("FERRY_CACHE_DIR");
  setenv("XDG_CACHE_HOME", cache.folder.parent_path().c_str(), 1);
  expect(cache.compiles(), "the cache was not empty");
  for (const fs::path &path : {cache.folder, cache.entries().at(0)})
    expect((fs::status(path).permissions() & ~fs::perms::owner_all) == fs::perms::none,
           path.string() + " is open to others");

  setenv("XDG_CACHE_HOME", "relative", 1);
  setenv("HOME", cache.root.path.c_str(), 1);
  expect(cache.compiles() && !fs::is_empty(cache.root.path / ".cache" / "gpuferry"), "$HOME was not used");
}

PROCESS_CASE(foreign_cache_is_not_trusted) {
  constexpr uid_t nobody = 65534;
  if (geteuid() != 0)
    skip("only root can give a file to another user");
  const Cache cache;
  expect(cache.compiles(), "the cache was not empty");
  const fs::path entry = cache.entries().at(0);
  expect(chown(entry.c_str(), nobody, nobody) == 0 && chown(cache.folder.c_str(), nobody, nobody) == 0,
         "chown");
  expect(cache.compiles(), "another user's entry was used");
  expect(cache.compiles(), "another user's folder was written");
}

PROCESS_CASE(cache_is_bounded) {
  const Cache cache;
  const auto compiles = [&](int32_t step) { return cache.compiles([=] { use_kernel("host", step); }); };
  expect(compiles(1), "the cache was not empty");
  const uintmax_t bound = fs::file_size(cache.entries().at(0)) * 5 / 2;
  setenv("FERRY_CACHE_BYTES", std::to_string(bound).c_str(), 1);
  expect(compiles(2), "the cache was not empty");
  for (const fs::path &entry : cache.entries())
    fs::last_write_time(entry, fs::last_write_time(entry) - std::chrono::hours(1));
  put(cache.folder / "notes.txt", std::string(bound, 'x'));
  expect(!compiles(1) && compiles(3), "two entries did not fit");
  expect(cache.entries().size() == 3 && fs::exists(cache.folder / "notes.txt"), "the wrong files are left");
  expect(!compiles(1) && compiles(2), "the entry used longest ago was not the one to go");
}

PROCESS_CASE(unusable_cache_is_no_failure) {
  const Cache cache;
  for (const fs::path &folder : {cache.compiler, cache.compiler / "below a file", fs::path("/proc/self")}) {
    setenv("FERRY_CACHE_DIR", folder.c_str(), 1);
    expect(cache.compiles(), "a kernel came from " + folder.string());
  }
  fs::create_directories(cache.folder);
  fs::permissions(cache.folder, fs::perms::owner_read | fs::perms::owner_exec);
  setenv("FERRY_CACHE_DIR", cache.folder.c_str(), 1);
  expect(cache.compiles(), "a kernel came from a read-only folder");
}

PROCESS_CASE(racing_processes_share_the_cache) {
  const Cache cache;
  const auto use_all = [] {
    for (int32_t step = 1; step <= 3; ++step)
      use_kernel("host", step);
  };
  // Each child starts the next before it goes to work.
  const std::function<void(int)> race = [&](int others) {
    const pid_t next = others == 0 ? -1 : fork();
    if (next == 0) {
      race(others - 1);
      _exit(0);
    }
    use_all();
    int status = 0;
    expect(next < 0 || (waitpid(next, &status, 0) == next && status == 0), "a racer failed");
  };
  expect(cache.compiles([&] { race(3); }), "the cache was not empty");
  expect(cache.entries().size() == 3 && !cache.compiles(use_all), "the race left the cache unusable");
}
