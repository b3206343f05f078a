#include "sharing/peer.hpp"

#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace ferry::test {

struct Peer::Request {
  enum class Call : uint64_t { offer, import, device, read, write, release, become, limit } call;
  uint64_t slot = 0;
  uint64_t number = 0;
  std::array<char, 32> name{};
};

namespace {

using Request = Peer::Request;
using Call = Request::Call;

std::array<char, 32> short_name(const std::string &text) {
  std::array<char, 32> name{};
  text.copy(name.data(), name.size() - 1);
  return name;
}

Bytes raw_bytes(const void *start, size_t size) {
  return {static_cast<const uint8_t *>(start), static_cast<const uint8_t *>(start) + size};
}

void transmit(int socket, const void *bytes, size_t size) {
  if (size != 0 && send(socket, bytes, size, MSG_NOSIGNAL) != static_cast<ssize_t>(size))
    throw std::runtime_error("the other process has gone");
}

bool receive(int socket, void *bytes, size_t size) {
  return size == 0 || recv(socket, bytes, size, MSG_WAITALL) == static_cast<ssize_t>(size);
}

void send_message(int socket, const auto &head, const Bytes &body) {
  const size_t size = body.size();
  transmit(socket, &head, sizeof head);
  transmit(socket, &size, sizeof size);
  transmit(socket, body.data(), size);
}

bool receive_message(int socket, auto &head, Bytes &body) {
  size_t size = 0;
  if (!receive(socket, &head, sizeof head) || !receive(socket, &size, sizeof size))
    return false;
  body.resize(size);
  return receive(socket, body.data(), size);
}

/// The peer's side. `bytes` are what came with the request, and then the answer.
ferry_status serve(const Request &request, Buffer &buffer, Bytes &bytes) {
  const Bytes given = std::exchange(bytes, {});
  const Ctx ctx = request.name[0] != '\0' ? make_ctx(request.name.data(), 0) : Ctx();
  ferry_ticket ticket{};
  switch (request.call) {
  case Call::offer:
    if (const ferry_status status = ferry_buffer_alloc(ctx, given.size(), request.number, buffer.out()))
      return status;
    upload(buffer, given);
    ticket = export_ticket(buffer);
    bytes = raw_bytes(&ticket, sizeof ticket);
    return FERRY_OK;
  case Call::import:
    std::memcpy(&ticket, given.data(), sizeof ticket);
    return ferry_buffer_import(ctx, &ticket, 0, buffer.out());
  case Call::device: {
    const ferry_device_info info = device_info(ferry_buffer_ctx(buffer));
    bytes = raw_bytes(info.name, std::strlen(info.name));
    return FERRY_OK;
  }
  case Call::read:
    bytes = download(buffer);
    return FERRY_OK;
  case Call::write:
    return ferry_buffer_write(buffer, 0, given.data(), given.size());
  case Call::release:
    buffer.reset();
    return FERRY_OK;
  case Call::become:
    REQUIRE(setuid(request.number) == 0);
    REQUIRE(prctl(PR_SET_DUMPABLE, request.slot) == 0);
    return FERRY_OK;
  case Call::limit: {
    rlimit limit{};
    const auto resource = static_cast<decltype(RLIMIT_NOFILE)>(request.slot);
    REQUIRE(getrlimit(resource, &limit) == 0);
    limit.rlim_cur = request.number;
    REQUIRE(setrlimit(resource, &limit) == 0);
    return FERRY_OK;
  }
  }
  return FERRY_ERR_INTERNAL;
}

} // namespace

TEST_CASE("be the second process", "[.peer]") {
  static auto &slots = *new std::map<size_t, Buffer>; // It exits with them unreleased.
  Request request{};
  for (Bytes bytes; receive_message(STDIN_FILENO, request, bytes);) {
    const ferry_status status = serve(request, slots[request.slot], bytes);
    send_message(STDIN_FILENO, status,
                 status == FERRY_OK ? bytes : raw_bytes(ferry_last_error(), std::strlen(ferry_last_error())));
  }
}

Peer::Peer(std::vector<std::string> settings) {
  std::array<int, 2> ends{};
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
  socket_ = ends[0];
  // It exits with its contexts open, and a leak checker cannot follow ROCr's handles.
  settings.emplace_back("LSAN_OPTIONS=detect_leaks=0");
  std::vector<char *> environment;
  environment.reserve(settings.size());
  for (std::string &setting : settings)
    environment.push_back(setting.data());
  for (char **inherited = environ; *inherited; ++inherited)
    environment.push_back(*inherited);
  environment.push_back(nullptr);

  std::string program = std::filesystem::read_symlink("/proc/self/exe"), tag = "[peer]",
              out = "--out=/dev/null";
  const std::array<char *, 4> arguments{program.data(), tag.data(), out.data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  const int error =
      posix_spawn(&process_, program.c_str(), &actions, nullptr, arguments.data(), environment.data());
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  REQUIRE(error == 0);
}

Peer::~Peer() {
  close(socket_);
  if (process_ == 0)
    return;
  ::kill(process_, SIGCONT);
  int status = -1;
  waitpid(process_, &status, 0);
  CHECK(status == 0);
}

ferry_status Peer::ask(const Request &request, const Bytes &given, Bytes *answer) {
  ::kill(process_, SIGCONT);
  send_message(socket_, request, given);
  ferry_status status = FERRY_OK;
  Bytes bytes;
  if (!receive_message(socket_, status, bytes))
    throw std::runtime_error("the other process has failed");
  error_ = status == FERRY_OK ? "" : std::string(bytes.begin(), bytes.end());
  if (answer)
    *answer = std::move(bytes);
  return status;
}

Bytes Peer::demand(const Request &request, const Bytes &given) {
  Bytes answer;
  if (ask(request, given, &answer) != FERRY_OK)
    throw std::runtime_error(error_);
  return answer;
}

ferry_ticket Peer::offer(const std::string &device, uint32_t flags, const Bytes &bytes, size_t slot) {
  ferry_ticket ticket{};
  std::memcpy(&ticket, demand({Call::offer, slot, flags, short_name(device)}, bytes).data(), sizeof ticket);
  return ticket;
}

ferry_status Peer::import(const ferry_ticket &ticket, const std::string &device, size_t slot) {
  return ask({Call::import, slot, 0, short_name(device)}, raw_bytes(&ticket, sizeof ticket));
}

std::string Peer::device(size_t slot) {
  const Bytes name = demand({Call::device, slot});
  return {name.begin(), name.end()};
}

Bytes Peer::read(size_t slot) { return demand({Call::read, slot}); }
ferry_status Peer::write(const Bytes &bytes, size_t slot) { return ask({Call::write, slot}, bytes); }
void Peer::release(size_t slot) { demand({Call::release, slot}); }
void Peer::become(uid_t user, bool visible) { demand({Call::become, visible ? 1U : 0U, user}); }
void Peer::limit(int resource, uint64_t value) {
  demand({Call::limit, static_cast<uint64_t>(resource), value});
}

void Peer::kill() {
  REQUIRE(::kill(process_, SIGKILL) == 0);
  waitpid(std::exchange(process_, 0), nullptr, 0);
}

void Peer::stop() {
  REQUIRE(::kill(process_, SIGSTOP) == 0);
  waitpid(process_, nullptr, WUNTRACED);
}

const std::vector<Memory> &memories() {
  static const std::vector<Memory> all = [] {
    std::vector<Memory> found;
    for (const std::string &device : devices()) {
      if (driver_of(device) != "opencl")
        found.push_back({device, FERRY_BUFFER_SHAREABLE});
      if (!device.ends_with(":1") || std::ranges::count(devices(), driver_of(device) + ":0") == 0)
        found.push_back({device, FERRY_BUFFER_SHAREABLE | FERRY_BUFFER_PINNED});
    }
    return found;
  }();
  return all;
}

ferry_ticket export_ticket(ferry_buffer *buffer) {
  ferry_ticket ticket;
  must(ferry_buffer_export(buffer, &ticket));
  return ticket;
}

Buffer import_ticket(ferry_ctx *ctx, const ferry_ticket &ticket, uint32_t flags) {
  Buffer buffer;
  must(ferry_buffer_import(ctx, &ticket, flags, buffer.out()));
  return buffer;
}

size_t shared_objects() {
  const auto ours = [](const std::string &text) { return text.find("memfd:gpuferry-") != std::string::npos; };
  size_t count = 0;
  std::error_code closed;
  for (const auto &entry : std::filesystem::directory_iterator("/proc/self/fd"))
    count += ours(std::filesystem::read_symlink(entry, closed)) ? 1 : 0;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);)
    count += ours(line) ? 1 : 0;
  return count;
}

} // namespace ferry::test
