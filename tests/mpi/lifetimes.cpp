// usage: ferry_mpi_lifetimes CASE, on two ranks. Each case starts and ends MPI in its own way.
#include "support/gate.hpp"
#include "support/rig.hpp"

#include <gpuferry/mpi.h>

#include <cstring>

using namespace ferry::test;

namespace {

void expect(bool holds, const char *what) {
  if (!holds) {
    std::fprintf(stderr, "expected: %s\nlast error: %s\n", what, ferry_last_error());
    std::_Exit(1);
  }
}

void expect_refusal(ferry_status status, ferry_status expected, const char *why) {
  expect(status == expected && std::strstr(ferry_last_error(), why), why);
}

int start(int level) {
  int provided = 0, rank = 0;
  MPI_Init_thread(nullptr, nullptr, level, &provided);
  expect(provided == level, "MPI gives the thread level that was asked for");
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

void thread_level() {
  ferry_mpi_comm *comm = nullptr;
  expect_refusal(ferry_mpi_comm_make(MPI_COMM_WORLD, &comm), FERRY_ERR_INVALID, "MPI has not been started");
  start(MPI_THREAD_SERIALIZED);
  expect_refusal(ferry_mpi_comm_make(MPI_COMM_WORLD, &comm), FERRY_ERR_UNSUPPORTED,
                 "is MPI_THREAD_SERIALIZED, but messages are sent from the library's threads; start MPI with "
                 "MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided)");
  MPI_Finalize();
}

Gate *held = nullptr;

// MPI_Finalize() waits for messages that have not even started, and the handles outlive it.
void finalize() {
  const int rank = start(MPI_THREAD_MULTIPLE);
  ferry_mpi_comm *comm = nullptr;
  must(ferry_mpi_comm_make(MPI_COMM_WORLD, &comm));
  const Rig rig("host", MiB);
  const ferry_mpi_data dst = ferry_mpi_range(rig.spare, 0, MiB), src = ferry_mpi_range(rig.buffer, 0, MiB);
  Gate gate(rig.stream);
  held = &gate;
  fill(rig.buffer, 1 + rank, rig.stream);
  must(ferry_mpi_sendrecv_async(comm, dst, 1 - rank, 0, src, 1 - rank, 0, rig.stream));
  int key = 0; // The last attribute is deleted first, so the gate opens inside MPI_Finalize().
  MPI_Comm_create_keyval(
      MPI_COMM_NULL_COPY_FN, [](MPI_Comm, int, void *, void *) { return held->open(), MPI_SUCCESS; }, &key,
      nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
  MPI_Finalize();
  expect(download(rig.spare) == rig.all(2 - rank), "the message has arrived");
  expect_refusal(ferry_mpi_send_async(comm, src, 0, 0, nullptr), FERRY_ERR_INVALID, "MPI_Finalize");
  ferry_mpi_comm_release(comm);
  expect_refusal(ferry_mpi_comm_make(MPI_COMM_WORLD, &comm), FERRY_ERR_INVALID, "MPI_Finalize");
}

// The core has stopped by then, with one receive under way and one behind it. Neither has a send.
void finalize_at_exit() {
  const int rank = start(MPI_THREAD_MULTIPLE);
  std::atexit([] { MPI_Finalize(); });
  ferry_mpi_comm *comm = nullptr;
  must(ferry_mpi_comm_make(MPI_COMM_WORLD, &comm));
  const Ctx ctx = make_ctx("host");
  const Buffer buffer = alloc(ctx, 8);
  for (int count = 0; count < 2; ++count)
    must(ferry_mpi_recv_async(comm, ferry_mpi_range(buffer, 0, 8), 1 - rank, 0, nullptr));
  expect(ferry_event_wait(record(default_stream(ctx)), 20'000'000) == FERRY_ERR_TIMEOUT, "nothing arrives");
  ferry_mpi_comm_release(comm);
}

} // namespace

int main(int argc, char **argv) try {
  const std::string name = argc == 2 ? argv[1] : "";
  const auto run = name == "thread_level"       ? thread_level
                   : name == "finalize"         ? finalize
                   : name == "finalize_at_exit" ? finalize_at_exit
                                                : nullptr;
  expect(run != nullptr, "the name of a case");
  run();
} catch (const std::exception &error) {
  expect(false, error.what());
}
