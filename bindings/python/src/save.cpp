// Saves: a header and arrays, one after another, in a file that replaces another. The formats are Python's.
//
// A save is a task that reads the arrays, so it opens nothing until its stream reaches it. Once the values
// are written, the task ends, and a thread flushes and renames the file.
#include "copy_steps.hpp"
#include "replacement.hpp"
#include "save_log.hpp"

#include <system_error>
#include <thread>

namespace ferry::python {
namespace {

/// An array within its argument of the task, without any Python object. It is written in C order.
struct Source {
  size_t offset, size;
  ferry_dtype dtype = 0; // 0 if it is one range of bytes.
  Dims shape{}, strides{};
};

/// Makes big-endian numbers rows of bytes that are read backwards.
void reverse_bytes(Array &array) {
  const int64_t size = array.type.size;
  const int64_t parts = text("{}", array.type.dtype.attr("kind")) == "c" ? 2 : 1;
  squeeze(array);
  array.shape.insert(array.shape.end(), {parts, size / parts});
  array.strides.insert(array.strides.end(), {size / parts, -1});
  array.type = Type::byte();
}

Source source_of(const Array &array, bool little_endian) {
  const bool swapped =
      little_endian && array.type.code == 0 && text("{}", array.type.dtype.attr("byteorder")) == ">";
  if (!swapped && array.contiguous(Order::c))
    return {0, static_cast<size_t>(array.nbytes())};
  Array known = array;
  if (swapped)
    reverse_bytes(known);
  else if (known.type.code == 0)
    split_into_words(known);
  return {static_cast<size_t>(-known.span().begin), static_cast<size_t>(known.nbytes()), known.type.code,
          known.shape, known.strides};
}

void succeed(ferry_status status) {
  if (status != FERRY_OK)
    throw Outcome::of(status);
}

/// What a save does once it has been queued. It needs no GIL.
struct Job {
  std::string path, folder, name; // The first is for messages.
  std::string header;
  std::vector<Source> sources{};
  ferry_ctx *context = nullptr;
  SaveEntry entry{};
  std::unique_ptr<Replacement> file{};

  /// The failure of `step`, with a message that names the file.
  Outcome attempt(const auto &step) const {
    const auto failure = [&](ferry_status status, const std::string &cause) {
      return Outcome{status, "could not save \"" + path + "\": " + cause};
    };
    try {
      step();
      return {};
    } catch (const Outcome &outcome) {
      return failure(outcome.status, outcome.message);
    } catch (const std::bad_alloc &) {
      return failure(FERRY_ERR_OUT_OF_MEMORY, "out of host memory");
    } catch (const std::exception &error) {
      return failure(FERRY_ERR_IO, error.what());
    }
  }

  /// Neighbours that are contiguous and of one context are one batch, which the library merges into large
  /// writes.
  void queue_sources(ferry_buffer *out, ferry_buffer *const *parts, ferry_stream *stream) const {
    std::vector<ferry_copy> batch;
    const auto queue_batch = [&] {
      if (!batch.empty())
        succeed(ferry_buffer_copy_batch_async(batch.data(), batch.size(), stream));
      batch.clear();
    };
    size_t offset = header.size();
    for (const Source &source : sources) {
      ferry_buffer *const part = *parts++;
      if (source.dtype != 0 ||
          (!batch.empty() && ferry_buffer_ctx(part) != ferry_buffer_ctx(batch.back().src)))
        queue_batch();
      if (source.dtype == 0) {
        batch.push_back({out, offset, part, 0, source.size});
      } else {
        const auto rank = static_cast<uint32_t>(source.shape.size());
        const ferry_array to{out, offset, source.dtype, rank, source.shape.data(), nullptr, 0};
        const ferry_array from{
            part, source.offset, source.dtype, rank, source.shape.data(), source.strides.data(), 0};
        succeed(ferry_array_copy_async(&to, &from, stream));
      }
      offset += source.size;
    }
    queue_batch();
  }

  void write(ferry_buffer *const *parts) {
    size_t size = header.size();
    for (const Source &source : sources)
      if (__builtin_add_overflow(size, source.size, &size))
        throw std::system_error(EFBIG, std::generic_category(), "adding up its arrays");
    file = std::make_unique<Replacement>(folder, name);
    BufferHandle out;
    StreamHandle stream;
    succeed(ferry_buffer_wrap_file(context, file->descriptor(), 0, size, 0, out.out()));
    succeed(ferry_buffer_write(out, 0, header.data(), header.size()));
    succeed(ferry_stream_make(context, 0, stream.out()));
    try {
      queue_sources(out, parts, stream);
    } catch (...) {
      ferry_stream_sync(stream); // Or the context's next sync could report a failure of this stream too.
      throw;
    }
    succeed(ferry_stream_sync(stream));
  }
};

/// Deletes the job first, so that whoever waits for the save finds no descriptor or temporary file left.
void finish(Job *job, Outcome outcome) {
  const SaveEntry entry = job->entry;
  delete job;
  entry.finish(std::move(outcome));
}

void commit(Job *job) {
  finish(job, job->attempt([&] {
    Replacement &file = *job->file;
    file.flush();
    job->entry.rename_in_order([&] { file.rename(); });
    file.flush_folder();
  }));
}

ferry_status run_save(void *user, ferry_buffer *const *parts, ferry_status of_inputs) {
  auto *const job = static_cast<Job *>(user);
  const Outcome written = job->attempt([&] {
    succeed(of_inputs);
    job->entry.start();
    job->write(parts);
  });
  if (written.status != FERRY_OK) {
    finish(job, written);
    return ferry_set_error(written.status, written.message.c_str());
  }
  try {
    std::thread(commit, job).detach();
  } catch (const std::exception &) { // With no thread to be had, the stream waits for the disk.
    commit(job);
  }
  return FERRY_OK;
}

SaveEntry queue_save(std::unique_ptr<Job> job, std::string place, std::vector<Array> &arrays,
                     const Stream &stream) {
  std::vector<ferry_arg> arguments;
  arguments.reserve(arrays.size());
  for (Array &array : arrays) {
    array.wrap_for_call(stream.context);
    arguments.push_back(array.argument(FERRY_IN));
  }
  job->context = stream.context;
  const SaveEntry entry = job->entry = SaveEntry(stream, std::move(place));
  Job *const queued = job.release();
  const Outcome outcome = Outcome::of(without_gil([&] {
    return ferry_stream_task(stream.handle, run_save, queued, arguments.data(), arguments.size());
  }));
  if (outcome.status != FERRY_OK) {
    finish(queued, {});
    fail(outcome.status, outcome.message);
  }
  for (const Array &array : arrays)
    array.lend(stream, FERRY_IN);
  return entry;
}

/// That of the first array on a device.
Context context_of_save(const std::vector<Array> &arrays) {
  for (const Array &array : arrays)
    if (array.memory && !array.memory->file)
      return array.memory->context;
  return nb::cast<Context>(nb::type<Context>()("host"));
}

void save_and_wait(std::unique_ptr<Job> job, std::string place, std::vector<Array> &arrays) {
  const Context context = context_of_save(arrays);
  check(check_may_wait(context));
  for (const Array &array : arrays)
    if (array.memory && array.memory->shared)
      static_cast<void>(array.outcome(FERRY_IN));
  const Stream stream = context.make_stream();
  const SaveEntry entry = queue_save(std::move(job), std::move(place), arrays, stream);
  try {
    stream.synchronize();
  } catch (...) { // After Ctrl-C the caller may change its arrays, which must not reach the file.
    entry.cancel();
    throw;
  }
}

std::string bytes_of(nb::handle object) {
  const auto bytes = nb::cast<nb::bytes>(object);
  return {bytes.c_str(), bytes.size()};
}

void save(nb::handle target, const nb::bytes &header, const nb::list &objects, bool little_endian,
          nb::handle given) {
  const Stream *const stream = to_stream(given);
  std::unique_ptr<Job> job(new Job{bytes_of(target.attr("path")), bytes_of(target.attr("folder")),
                                   bytes_of(target.attr("name")), bytes_of(header)});
  std::vector<Array> arrays;
  arrays.reserve(objects.size());
  for (const nb::handle object : objects) {
    if (Array array = std::move(Operand(object, Use::read).array); array.nbytes() != 0) {
      job->sources.push_back(source_of(array, little_endian));
      arrays.push_back(std::move(array));
    }
  }
  std::string place = bytes_of(target.attr("place"));
  if (!stream)
    return save_and_wait(std::move(job), std::move(place), arrays);
  make_room_for_save(stream->context);
  stream->make_room();
  queue_save(std::move(job), std::move(place), arrays, *stream);
  finish_writes_if_exiting();
}

} // namespace

void bind_saves(nb::module_ &module) {
  module.def("_save", save, "target"_a, "header"_a, "arrays"_a, "little_endian"_a, "stream"_a.none(),
             nb::sig("def _save(target: gpuferry._files.Target, header: bytes, arrays: list[typing.Any], "
                     "little_endian: bool, stream: Stream | None) -> None"));
}

} // namespace ferry::python
