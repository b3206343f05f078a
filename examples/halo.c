/* Heat spreads over a plate that is cut into one tile for each rank. At every step the tiles' edges are
 * packed by strided copies, and exchanged while the interior computes. The loop has no event and no sync.
 *
 *   mpiexec -n 4 halo
 *
 * A rank uses $FERRY_DEVICE, or else the ranks take the devices in turn. The result must equal, bit for bit,
 * that of one rank that computes the whole plate.
 */
#include <gpuferry/mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STEPS = 24 };
enum { NORTH, SOUTH, WEST, EAST, SIDES }; /* `side ^ 1` is the opposite one. */

/* Products with powers of two are exact, so it does not matter which compilers fuse them with the sum. */
static const char text[] =
    "FERRY_KERNEL void heat(FERRY_GLOBAL float *next, FERRY_GLOBAL const float *now, uint64_t pitch,\n"
    "                       uint64_t first, uint64_t columns, uint64_t count) {\n"
    "  uint64_t id = ferry_global_id(0), i = first + id / columns * pitch + id % columns;\n"
    "  if (id < count)\n"
    "    next[i] = 0.5f * now[i] + 0.125f * ((now[i - pitch] + now[i + pitch]) + (now[i - 1] + now[i + "
    "1]));\n"
    "}";

typedef struct {
  int row, column, rows, columns;
} box;

static void stop(const char *why) {
  fprintf(stderr, "halo: %s\n", why);
  MPI_Abort(MPI_COMM_WORLD, 1);
  exit(1);
}

static void check(ferry_status status) {
  if (status != FERRY_OK)
    stop(ferry_last_error());
}

/* A part of the plate as it starts, with a frame of one cell. Only at the plate's border, where it never
 * changes, is the frame filled in. */
static float *start(box part, box plate) {
  const int pitch = part.columns + 2;
  float *cells = calloc((size_t)(part.rows + 2) * pitch, sizeof *cells);
  if (!cells)
    stop("out of memory");
  for (int y = 0; y < part.rows + 2; ++y) {
    for (int x = 0; x < pitch; ++x) {
      const int row = part.row + y, column = part.column + x;
      if (row == 0 || row > plate.rows || column == 0 || column > plate.columns)
        cells[y * pitch + x] = 273;
      else if (y != 0 && y <= part.rows && x != 0 && x <= part.columns)
        cells[y * pitch + x] = (float)(300 + (row * row * 31 + column * 17) % 701);
    }
  }
  return cells;
}

static float *on_one_rank(box plate) {
  const int pitch = plate.columns + 2;
  float *now = start(plate, plate), *next = start(plate, plate);
  for (int step = 0; step < STEPS; ++step) {
    for (int y = 1; y <= plate.rows; ++y)
      for (int i = y * pitch + 1; i <= y * pitch + plate.columns; ++i)
        next[i] = 0.5f * now[i] + 0.125f * ((now[i - pitch] + now[i + pitch]) + (now[i - 1] + now[i + 1]));
    float *old = now;
    now = next, next = old;
  }
  free(next);
  return now;
}

/* Copies a box of a tile to packed memory, or back. */
static void copy_box(ferry_buffer *tile, int pitch, box part, ferry_buffer *packed, int unpack) {
  const int64_t size = sizeof(float), shape[] = {part.rows, part.columns}, strides[] = {size * pitch, size};
  const ferry_array spread = {tile, size * (part.row * pitch + part.column), FERRY_F32, 2, shape, strides, 0};
  const ferry_array dense = {packed, 0, FERRY_F32, 2, shape, NULL, 0};
  check(unpack ? ferry_array_copy_async(&spread, &dense, NULL)
               : ferry_array_copy_async(&dense, &spread, NULL));
}

static void compute(ferry_kernel *heat, ferry_buffer *next, ferry_buffer *now, uint64_t pitch, box part) {
  const uint64_t first = part.row * pitch + part.column, columns = part.columns, count = part.rows * columns;
  const ferry_grid grid = ferry_grid_for(count, 64);
  const ferry_arg args[] = {ferry_arg_inout(next),        ferry_arg_in(now),
                            ferry_arg_value(&pitch, 8),   ferry_arg_value(&first, 8),
                            ferry_arg_value(&columns, 8), ferry_arg_value(&count, 8)};
  check(ferry_kernel_launch(heat, &grid, args, 6, NULL));
}

static float *on_all_ranks(ferry_ctx *ctx, MPI_Comm ranks, box tile, box plate) {
  const int rows = tile.rows, columns = tile.columns, pitch = columns + 2;
  const box interior = {2, 2, rows - 2, columns - 2};
  const box edge[SIDES] = {{1, 1, 1, columns}, {rows, 1, 1, columns}, {1, 1, rows, 1}, {1, columns, rows, 1}};
  const box halo[SIDES] = {
      {0, 1, 1, columns}, {rows + 1, 1, 1, columns}, {1, 0, rows, 1}, {1, columns + 1, rows, 1}};
  int neighbour[SIDES];
  MPI_Cart_shift(ranks, 0, 1, &neighbour[NORTH], &neighbour[SOUTH]);
  MPI_Cart_shift(ranks, 1, 1, &neighbour[WEST], &neighbour[EAST]);

  const ferry_kernel_source source = ferry_source_portable(text, "heat");
  const size_t bytes = sizeof(float) * (rows + 2) * pitch;
  float *cells = start(tile, plate);
  ferry_mpi_comm *comm = NULL;
  ferry_kernel *heat = NULL;
  ferry_buffer *state[2], *outgoing[SIDES], *incoming[SIDES];
  ferry_stream *wire[SIDES];
  check(ferry_mpi_comm_make(ranks, &comm));
  check(ferry_kernel_make(ctx, &source, &heat));
  for (int i = 0; i < 2; ++i) {
    check(ferry_buffer_alloc(ctx, bytes, 0, &state[i]));
    check(ferry_buffer_write(state[i], 0, cells, bytes));
  }
  for (int side = 0; side < SIDES; ++side) {
    const size_t size = sizeof(float) * edge[side].rows * edge[side].columns;
    check(ferry_buffer_alloc(ctx, size, 0, &outgoing[side]));
    check(ferry_buffer_alloc(ctx, size, 0, &incoming[side]));
    check(ferry_stream_make(ctx, 0, &wire[side]));
  }

  for (int step = 0; step < STEPS; ++step) {
    ferry_buffer *now = state[step % 2], *next = state[1 - step % 2];
    for (int side = 0; side < SIDES; ++side) {
      if (neighbour[side] == MPI_PROC_NULL)
        continue;
      copy_box(now, pitch, edge[side], outgoing[side], 0);
      check(ferry_mpi_sendrecv_async(comm, ferry_mpi_range(incoming[side], 0, FERRY_WHOLE), neighbour[side],
                                     side ^ 1, ferry_mpi_range(outgoing[side], 0, FERRY_WHOLE),
                                     neighbour[side], side, wire[side]));
    }
    compute(heat, next, now, pitch, interior);
    for (int side = 0; side < SIDES; ++side)
      if (neighbour[side] != MPI_PROC_NULL)
        copy_box(now, pitch, halo[side], incoming[side], 1);
    for (int side = 0; side < SIDES; ++side)
      compute(heat, next, now, pitch, edge[side]);
  }
  check(ferry_buffer_read(cells, state[STEPS % 2], 0, bytes));

  for (int side = 0; side < SIDES; ++side)
    ferry_buffer_release(outgoing[side]), ferry_buffer_release(incoming[side]),
        ferry_stream_release(wire[side]);
  ferry_buffer_release(state[0]), ferry_buffer_release(state[1]), ferry_kernel_release(heat);
  ferry_mpi_comm_release(comm);
  return cells;
}

int main(int argc, char **argv) {
  int provided = 0, count = 0, rank = 0, tiles[2] = {0, 0}, place[2];
  const int wraps_around[2] = {0, 0};
  MPI_Comm ranks;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  MPI_Comm_size(MPI_COMM_WORLD, &count);
  MPI_Dims_create(count, 2, tiles);
  MPI_Cart_create(MPI_COMM_WORLD, 2, tiles, wraps_around, 0, &ranks);
  MPI_Comm_rank(ranks, &rank);
  MPI_Cart_coords(ranks, rank, 2, place);

  /* A tile has at least three rows and columns, so that it has an interior. */
  const box plate = {0, 0, tiles[0] > 25 ? 3 * tiles[0] : 75, tiles[1] > 33 ? 3 * tiles[1] : 101};
  box tile = {place[0] * plate.rows / tiles[0], place[1] * plate.columns / tiles[1], 0, 0};
  tile.rows = (place[0] + 1) * plate.rows / tiles[0] - tile.row;
  tile.columns = (place[1] + 1) * plate.columns / tiles[1] - tile.column;

  ferry_device_info device = {.struct_size = sizeof device};
  ferry_ctx *ctx = NULL;
  size_t devices = 0;
  check(ferry_device_count(&devices));
  check(ferry_device_get_info(rank % devices, &device));
  check(ferry_ctx_make(getenv("FERRY_DEVICE") ? NULL : device.name, 0, &ctx));
  check(ferry_ctx_get_device(ctx, &device));

  float *got = on_all_ranks(ctx, ranks, tile, plate), *expected = on_one_rank(plate);
  int wrong = 0;
  for (size_t y = 1; y <= (size_t)tile.rows; ++y)
    wrong += memcmp(&got[y * (tile.columns + 2) + 1],
                    &expected[(tile.row + y) * (plate.columns + 2) + tile.column + 1],
                    sizeof *got * tile.columns) != 0;
  printf("rank %d on %s: %d x %d cells, %d wrong rows\n", rank, device.name, tile.rows, tile.columns, wrong);
  fflush(stdout);
  MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, ranks);
  if (rank == 0)
    printf("%s to the result of one rank, after %d steps\n", wrong ? "NOT equal" : "equal", STEPS);

  free(got), free(expected), ferry_ctx_release(ctx);
  MPI_Finalize();
  return wrong != 0;
}
