// What files, their buffers and their flushes mean. To other operations a file is like device memory, but
// its poison expires as an arena's does.
#include "model/model.hpp"

#include <algorithm>

namespace ferry::test::model {

void Model::apply(const MakeFile &op) {
  require(op.length != 0 && op.length <= op.size);
  const Operand all = allocate(op.id, {}, op.size, false, {});
  Memory &memory = *all.memory;
  memory.on_host = false;
  memory.poison_expires = true;
  memory.file = op.id;
  memory.length = memory.first_length = op.length;
  all.store({0});
  Operand{&memory, {0, op.length, true}, false}.store(pattern(op.length, op.seed));
}

void Model::apply(const WrapFile &op) {
  get(op.context);
  Memory &memory = *bounded(op.file).memory;
  const size_t end = op.file.offset + op.file.size;
  const bool read_only = !op.writable || (op.flags & FERRY_BUFFER_READ_ONLY) != 0;
  // Within a section, the thread that extends the file may not have done so yet.
  require(!read_only || end <= (caller_.section == 0 ? memory.length : memory.first_length));
  memory.length = std::max(memory.length, end);
  add_view(op.id, op.file, op.context, read_only ? FERRY_BUFFER_READ_ONLY : 0);
  live_.at(op.id).wrap = op.id;
  memory.wraps.insert(
      {op.id, {0, memory.cells.size(), caller_, false}}); // It keeps all of the file's poison.
}

void Model::apply(const Flush &op) {
  const Object &buffer = get(op.buffer);
  require(buffer.memory->file && stream(op.stream).context == buffer.context);
  const Operand all = operand({{op.buffer, 0, buffer.size}, FERRY_IN});
  run({all}, op.stream);
  if (op.inspected) {
    apply(Sync{op.stream});
    inspect(all);
  }
}

/// The caller reads those bytes of a file by itself.
void Model::inspect(const Operand &bytes) {
  expectation_.inspected = {bytes.memory->file, bytes.use.begin, bytes.cells().size()};
  expectation_.seen = {bytes.snapshot()};
}

} // namespace ferry::test::model
