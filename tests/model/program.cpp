#include "model/program.hpp"

#include <ostream>
#include <utility>

namespace ferry::test::model {
namespace {

std::ostream &operator<<(std::ostream &out, const Span &span) {
  return out << span.object << '[' << span.offset << ".." << span.offset + span.size << ')';
}

std::ostream &operator<<(std::ostream &out, const Argument &argument) {
  return out << (argument.reads() ? "in" : "") << (argument.writes() ? "out" : "") << ' ' << argument.span;
}

/// Prints one operation.
class Printer {
public:
  explicit Printer(std::ostream &out) : out_(out) {}

  void operator()(const MakeContext &op) {
    out_ << op.id << " = " << (op.shared ? "shared" : "private") << " context on " << op.device;
  }
  void operator()(const MakeStream &op) {
    out_ << op.id << " = " << (op.is_default ? "default " : "") << "stream of " << op.context;
  }
  void operator()(const MakeMemory &op) {
    out_ << op.id << " = " << op.size << " bytes of the caller's, holding pattern " << op.seed;
    if (op.boundary != 0)
      out_ << ", with a 2 MiB boundary at " << op.boundary;
    if (op.pin)
      out_ << ", the first " << op.pin->size << " pinned by the caller on " << op.pin->device
           << (op.pin->portable ? " for all contexts" : "");
  }
  void operator()(const Alloc &op) {
    out_ << op.id << " = alloc " << op.size << " bytes in " << op.context;
    buffer_flags(op.flags);
    on(op.stream);
  }
  void operator()(const Wrap &op) {
    out_ << op.id << " = wrap " << op.arena << " in " << op.context;
    buffer_flags(op.flags);
    out_ << (op.has_release_function ? ", with a release function" : "");
  }
  void operator()(const MakeFile &op) {
    out_ << op.id << " = " << op.size << " bytes from " << op.start << " of a file "
         << (op.on_disk ? "on disk" : "in memory") << ", which ends after " << op.length << " of pattern "
         << op.seed;
  }
  void operator()(const WrapFile &op) {
    out_ << op.id << " = wrap " << op.file << " in " << op.context << ", opened with "
         << (op.writable ? "O_RDWR" : "O_RDONLY") << (op.direct ? " | O_DIRECT" : "");
    buffer_flags(op.flags);
  }
  void operator()(const View &op) {
    out_ << op.id << " = view " << op.of;
    buffer_flags(op.flags);
  }
  void operator()(const Transfer &op) {
    out_ << op.id << " = transfer " << op.src << " to " << op.context << (op.flags ? ", MAY_SHARE" : "");
    on(op.stream);
  }
  void operator()(const MakeKernel &op) {
    static constexpr const char *names[] = {"bytes", "words", "bytes that can fail"};
    out_ << op.id << " = kernel in " << op.context << ", on " << names[static_cast<size_t>(op.code)];
  }
  void operator()(const Release &op) {
    out_ << "release " << op.object << (op.awaited ? ", and await any release function" : "");
  }
  void operator()(const Trim &op) { out_ << "trim " << op.context; }
  void operator()(const Write &op) {
    out_ << "write " << op.dst << " <- pattern " << op.seed;
    on(op.stream);
    helper(op.producer, "stored");
  }
  void operator()(const Read &op) {
    out_ << "read " << op.src;
    on(op.stream);
    helper(op.consumer, "loaded");
  }
  void operator()(const Copy &op) {
    copy(op.dst, op.src, op.raw);
    on(op.stream);
  }
  void operator()(const ArrayCopy &op) {
    out_ << "copy " << op.dst << " (" << op.to << ") <- " << op.src << " (" << op.from << ')';
    if (op.indices) {
      out_ << ", " << op.indices->count << " positions along axis " << op.indices->axis << ':';
      positions(op.indices->to);
      out_ << " <-";
      positions(op.indices->from);
    }
    on(op.stream);
  }
  void operator()(const Batch &op) {
    const char *separator = "batch (";
    for (const auto &[dst, src] : op.entries)
      out_ << std::exchange(separator, ", ") << dst << " <- " << src;
    out_ << ')';
    on(op.stream);
  }
  void operator()(const Fill &op) {
    out_ << "fill " << op.dst << " <- " << op.pattern_size << " bytes of pattern " << op.seed;
    on(op.stream);
  }
  void operator()(const Flush &op) {
    out_ << "flush " << op.buffer;
    on(op.stream);
    out_ << (op.inspected ? ", sync that, and read the file" : "");
  }
  void operator()(const Burst &op) {
    out_ << "rotate " << op.span << " with " << op.count << " copies";
    on(op.stream);
  }
  void operator()(const Launch &op) {
    out_ << "launch " << op.kernel;
    const char *separator = " (";
    for (const auto &[argument, host] : op.memory) {
      out_ << std::exchange(separator, ", ");
      if (argument.span.object)
        out_ << (host ? "host " : "") << argument;
      else
        out_ << "null";
    }
    out_ << ") with salt " << op.seed << " and " << op.threads << " threads";
    if (op.failure != 0)
      out_ << ", failing with " << op.failure;
    on(op.stream);
  }
  void operator()(const Call &op) {
    out_ << "call ";
    arguments(op.arguments);
    out_ << " with pattern " << op.seed << ", returning " << ferry_status_name(op.result);
    on(op.stream);
  }
  void operator()(const Task &op) {
    out_ << "task ";
    arguments(op.parts);
    out_ << " { ";
    for (const auto &[dst, src, raw, queued] : op.copies) {
      copy(dst, src, raw);
      out_ << (queued ? ", queued; " : "; ");
    }
    out_ << "}, returning " << ferry_status_name(op.result);
    on(op.stream);
  }
  void operator()(const HostAccess &op) {
    out_ << "sync and use " << op.argument << " with pattern " << op.seed;
  }
  void operator()(const Verify &op) { out_ << "read all of " << op.buffer; }
  void operator()(const Hold &op) { out_ << op.id << " = gate that holds " << op.stream; }
  void operator()(const Open &op) { out_ << "open " << op.gate; }
  void operator()(const Record &op) {
    out_ << op.id << " = " << (op.flags ? "timed " : "") << "event of " << op.stream;
  }
  void operator()(const StreamWait &op) { out_ << "make " << op.stream << " wait for " << op.event; }
  void operator()(const Sync &op) { out_ << "sync " << op.object << (op.polls ? " by polling" : ""); }
  void operator()(const Poll &op) { out_ << "poll " << op.stream; }

private:
  void copy(const Span &dst, const Span &src, Copy::Raw raw) {
    const auto form = [&](Copy::Raw side) { return raw == side ? "pointer to " : ""; };
    out_ << "copy " << form(Copy::Raw::dst) << dst << " <- " << form(Copy::Raw::src) << src;
  }
  void arguments(const std::vector<Argument> &all) {
    out_ << '(';
    for (const Argument &argument : all)
      out_ << (&argument == all.data() ? "" : ", ") << argument;
    out_ << ')';
  }
  void positions(const Shape &all) {
    out_ << (all.empty() ? " NULL" : "");
    for (const int64_t position : all)
      out_ << ' ' << position;
  }
  void helper(const Helper &given, const char *verb) {
    if (given.stream)
      out_ << ", " << verb << " by a " << (given.is_task ? "task" : "host function") << " on " << given.stream
           << (given.through_bytes ? ", which then fills the destination" : "");
  }
  void on(Id stream) {
    if (stream)
      out_ << ", on " << stream;
  }
  void buffer_flags(uint32_t flags) {
    out_ << (flags & FERRY_BUFFER_PINNED ? ", PINNED" : "") << (flags & FERRY_BUFFER_ZERO ? ", ZERO" : "")
         << (flags & FERRY_BUFFER_READ_ONLY ? ", READ_ONLY" : "");
  }

  std::ostream &out_;
};

} // namespace

std::ostream &operator<<(std::ostream &out, Id id) {
  static constexpr const char *names[] = {"none",   "ctx", "stream", "event", "gate",
                                          "kernel", "buf", "arena",  "file",  "part"};
  return out << names[static_cast<size_t>(id.kind)] << id.number;
}

std::ostream &operator<<(std::ostream &out, const Step &step) {
  if (step.caller.section != 0)
    out << "[section " << step.caller.section << ", thread " << step.caller.thread << "] ";
  else if (step.caller.thread != 0)
    out << "[thread " << step.caller.thread << "] ";
  std::visit(Printer(out), step.operation);
  return out;
}

} // namespace ferry::test::model
