#include "kernel/host_source.hpp"

#include "kernel/outline.hpp"
#include "support/error.hpp"

#include <algorithm>

namespace ferry::host_source {
namespace {

// A frame that could overrun its stack is refused when it is compiled, since the stacks have no guards:
// a guard for each would use up the process's mappings on a machine with many cores.
constexpr std::string_view head = R"(
#define FERRY_KERNEL static inline
#define FERRY_FUNCTION static inline
#ifdef __clang__
#pragma clang diagnostic error "-Wframe-larger-than"
#else
#pragma GCC diagnostic error "-Wframe-larger-than=262144"
#endif
static void ferry_barrier(void);
)";

// Without barriers, a block is a loop over its threads, which the compiler can vectorise, and a row of
// blocks is one loop if the kernel cannot tell them apart. With barriers, each thread has a stack, and runs
// to its next barrier in turn.
constexpr std::string_view runner = R"(
struct ferry_job { uint64_t blocks[3], threads[3]; const void *const *arguments; };

static inline void ferry_begin(const struct ferry_job *job, uint64_t first) {
  for (int d = 0; d < 3; first /= job->blocks[d++]) {
    ferry_count[d] = job->blocks[d];
    ferry_size[d] = job->threads[d];
    ferry_block[d] = first % job->blocks[d];
  }
}
static inline void ferry_advance(uint64_t blocks) {
  if ((ferry_block[0] += blocks) == ferry_count[0] && (ferry_block[0] = 0, ++ferry_block[1] == ferry_count[1]))
    ferry_block[1] = 0, ++ferry_block[2];
}
#define FERRY_EACH(d, i, blocks) \
  for (uint64_t i##0 = ferry_block[d] * ferry_size[d], i##1 = i##0 + blocks * ferry_size[d], i = i##0; \
       i < i##1 && (ferry_global[d] = i, ferry_local[d] = i - i##0, 1); ++i)
#define FERRY_EACH_THREAD(blocks) \
  FERRY_EACH(2, ferry_z, 1) FERRY_EACH(1, ferry_y, 1) FERRY_EACH(0, ferry_x, blocks)

#if !FERRY_BARRIERS
#define FERRY_STACK_BYTES 0
static void ferry_barrier(void) {}
__attribute__((flatten)) static void ferry_run(const struct ferry_job *ferry_job, uint64_t ferry_first,
                                               uint64_t ferry_end, void *ferry_stacks) {
  FERRY_LOAD(ferry_job->arguments)
  for (ferry_begin(ferry_job, ferry_first); ferry_first != ferry_end;) {
    const uint64_t ferry_left = ferry_end - ferry_first, ferry_row = ferry_count[0] - ferry_block[0];
    const uint64_t ferry_blocks = FERRY_SEES_BLOCKS ? 1 : ferry_left < ferry_row ? ferry_left : ferry_row;
    FERRY_EACH_THREAD(ferry_blocks) FERRY_CALL;
    ferry_advance(ferry_blocks);
    ferry_first += ferry_blocks;
  }
}
#else
/* Not a multiple of a page, so that the tops of the stacks do not share a cache set. */
#define FERRY_STACK_BYTES (320 * 1024 + 320)
#if defined __x86_64__ && !defined FERRY_UCONTEXT
typedef void *ferry_context;
__attribute__((visibility("hidden"))) void ferry_switch(ferry_context *from, ferry_context *to);
__asm__(".pushsection .text\nferry_switch:\n"
        "push %rbp\npush %rbx\npush %r12\npush %r13\npush %r14\npush %r15\n"
        "mov %rsp, (%rdi)\nmov (%rsi), %rsp\n"
        "pop %r15\npop %r14\npop %r13\npop %r12\npop %rbx\npop %rbp\nret\n.popsection");
static void ferry_prepare(ferry_context *context, char *stack, char *top, void (*start)(void)) {
  void **slots = (void **)top;
  slots[-2] = (void *)start;
  *context = slots - 8;
}
#else
#include <ucontext.h>
typedef ucontext_t ferry_context;
#define ferry_switch swapcontext
static void ferry_prepare(ferry_context *context, char *stack, char *top, void (*start)(void)) {
  getcontext(context);
  context->uc_stack.ss_sp = stack;
  context->uc_stack.ss_size = top - stack;
  makecontext(context, start, 0);
}
#endif

struct __attribute__((aligned(64))) ferry_fiber { ferry_context context; int done; };
static __thread ferry_context ferry_scheduler;
static __thread struct ferry_fiber *ferry_running;
static __thread const void *const *ferry_arguments;

static void ferry_barrier(void) { ferry_switch(&ferry_running->context, &ferry_scheduler); }
__attribute__((flatten)) static void ferry_thread(void) {
  FERRY_LOAD(ferry_arguments)
  for (;; ferry_running->done = 1, ferry_barrier())
    FERRY_CALL;
}
static struct ferry_fiber *ferry_fiber(char *stacks, uint64_t index) {
  return (struct ferry_fiber *)(stacks + (index + 1) * FERRY_STACK_BYTES) - 1;
}
static void ferry_run(const struct ferry_job *job, uint64_t first, uint64_t end, void *stacks) {
  const uint64_t threads = job->threads[0] * job->threads[1] * job->threads[2];
  ferry_arguments = job->arguments;
  for (uint64_t index = 0; index < threads; ++index) {
    struct ferry_fiber *fiber = ferry_fiber(stacks, index);
    ferry_prepare(&fiber->context, (char *)stacks + index * FERRY_STACK_BYTES, (char *)fiber, ferry_thread);
  }
  for (ferry_begin(job, first); first != end; ++first, ferry_advance(1)) {
    for (uint64_t done = 0, turn = 0; done != threads; ++turn) {
      uint64_t index = 0;
      FERRY_EACH_THREAD(1) {
        struct ferry_fiber *fiber = ferry_running = ferry_fiber(stacks, index++);
        if (turn != 0 && fiber->done)
          continue;
        fiber->done = 0;
        ferry_switch(&ferry_scheduler, &fiber->context);
        done += fiber->done;
      }
    }
  }
}
#endif

#define FERRY_PARAMETER(T) {sizeof(T), __builtin_classify_type(*(T *)0) == __builtin_classify_type((void *)0)},
static const uint32_t ferry_parameters[][2] = {FERRY_PARAMETERS {0, 0}};
const struct {
  void (*run)(const struct ferry_job *, uint64_t, uint64_t, void *);
  uint64_t stack_bytes, parameter_count;
  const void *parameters;
} ferry_module = {ferry_run, FERRY_STACK_BYTES, sizeof ferry_parameters / 8 - 1, ferry_parameters};
)";

/// The macros that tell the runner about this kernel.
std::string describe(const Routine &entry, bool barriers, bool sees_blocks) {
  std::string types;
  std::string load;
  std::string call;
  std::string table;
  const std::vector<Declaration> parameters = entry.parameters();
  for (size_t index = 0; index < parameters.size(); ++index) {
    if (!parameters[index].name)
      fail(FERRY_ERR_COMPILE, "cannot read parameter ", index, " of the kernel \"", entry.name->text,
           "\"; give it a name, and a plain type or a typedef");
    const std::string type = concat("ferry_type_", index);
    const std::string value = concat("ferry_value_", index);
    types += concat("typedef ", parameters[index].renamed(type), ";\n");
    load += concat(type, " ", value, " = ((const struct __attribute__((packed, may_alias)) { ", type,
                   " value; } *)(from)[", index, "])->value; ");
    join(call, ", ", value);
    table += concat("FERRY_PARAMETER(", type, ") ");
  }
  return concat("\n#line 1 \"runner\"\n", types, "#define FERRY_BARRIERS ", barriers ? 1 : 0,
                "\n#define FERRY_SEES_BLOCKS ", sees_blocks ? 1 : 0, "\n#define FERRY_LOAD(from) ", load,
                "\n#define FERRY_CALL ", entry.name->text, "(", call, ")\n#define FERRY_PARAMETERS ", table,
                "\n");
}

bool sees_blocks(const Outline &outline) {
  const auto asks = [](const Token &token) { return token == "ferry_local_id" || token == "ferry_block_id"; };
  return std::count_if(outline.tokens().begin(), outline.tokens().end(), asks) >
         2; // The prelude has each once.
}

/// Line markers can fall inside a list of parameters.
std::string without_directives(std::string_view text) {
  std::string rest;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    rest += line.starts_with('#') ? "" : line;
    text.remove_prefix(line.size());
  }
  return rest;
}

} // namespace

Wrapped wrap(std::string_view preprocessed, std::string_view entry) {
  const std::string code = without_directives(preprocessed);
  const Outline outline(code);
  Wrapped result;
  result.text = concat(head, preprocessed);
  for (const Routine &routine : outline.routines())
    if (routine.is_kernel && routine.name && !routine.body.empty())
      join(result.kernels, ", ", routine.name->text);
  if (const Routine *kernel = outline.kernel(entry)) {
    const Outline::Names waiting = outline.users_of("ferry_barrier");
    result.text += concat(
        describe(*kernel, waiting.contains(entry) || outline.used_elsewhere(waiting), sees_blocks(outline)),
        runner);
    result.has_entry = true;
  }
  return result;
}

std::string fixed_text() { return concat(head, runner); }

} // namespace ferry::host_source
