// What a loader and its workers send each other, with the loans of shared memory around it.

#include "feedline/pipes/sources.h"
#include "fuzz/target.h"
#include "workers/messages.h"
#include "workers/shared_memory_link.h"

namespace feedline::fuzz {
namespace {

enum MessageKind : std::uint8_t { kSpec, kEvent, kTask, kResult, kMessageKinds };

const engine::Plan& any_plan() {
  static const engine::Plan plan(range(3));
  return plan;
}

/// A worker's shared memory, which has one arena for messages to point into.
struct SharedMemory {
  workers::ControlBlock control{1, ""};
  workers::SharedPool pool{control, control.workers()[0].arenas};
  Buffer block = pool.allocate(workers::SharedPool::kSmallestShared);
};

SharedMemory& shared_memory() {
  static SharedMemory memory;
  return memory;
}

/// Whatever arrives can be shown and sent on.
void use(const engine::Samples& samples) {
  for (const engine::Sample& sample : samples) {
    if (sample.error) message_of(sample.error);
    any_plan().describe(sample.origin);
    to_string(sample.value);
    WireWriter().value(sample.value);
  }
}

void read_message(int kind, std::string_view message) {
  if (kind == kSpec) return static_cast<void>(workers::decode_spec(message));
  if (kind == kEvent) return static_cast<void>(workers::decode_event(message));
  // With mappings of its own, which go with it.
  const auto file = std::make_shared<workers::SharedFile>(
      workers::Descriptor(::dup(shared_memory().control.file()->descriptor())));
  workers::SharedMemoryLink(file, shared_memory().pool).unpack(message, [&](WireReader& in) {
    use(kind == kTask ? workers::read_task(in).samples : workers::read_result(in).samples);
  });
}

bool run_worker_messages(std::string_view input) {
  const int kind = take_byte(input) % kMessageKinds;
  try {
    read_message(kind, input);
    return true;
  } catch (const Error&) {
    return false;
  }
}

Seeds worker_message_seeds() {
  const Value value =
      Dict{{"numbers", Value::tuple({Value(), true, -5, 0.5})},
           {"bytes", List{Buffer::copy_of("abc"), shared_memory().block}},
           {"tensor", Tensor(Buffer::copy_of("12345678"), DType::kInt16, {2, 1, 2})}};
  engine::Samples samples{{.value = value, .occurrence = 9, .origin = {0, 1, 2}},
                          {.dropped = true}};
  for (const auto& error :
       {std::make_exception_ptr(DataError("cut", "a.tar")),
        std::make_exception_ptr(ForeignError("KeyError", nullptr, true)),
        std::make_exception_ptr(std::system_error(ENOENT, std::generic_category()))}) {
    samples.push_back({.error = error});
  }
  const engine::Task task{.refs = {{5, 6}},
                          .samples = samples,
                          .steps = {{7, 8}},
                          .expansion = engine::Expansion{1, 2, 3}};
  engine::Result result;
  result.samples = samples;
  result.counts = {1, 2};
  workers::SharedMemoryLink link(shared_memory().control.file(), shared_memory().pool);
  return {
      char{kSpec} + encode(workers::WorkerSpec{{"name", "/program", {"-x"}}, {}, "a", "b", "c"}),
      char{kEvent} +
          encode(workers::ProcessEvent{workers::ProcessEvent::Kind::kFailed, samples[2].error}),
      char{kTask} + link.pack([&](WireWriter& out) { workers::write_task(out, task, any_plan()); }),
      char{kResult} +
          link.pack([&](WireWriter& out) { workers::write_result(out, result, any_plan()); })};
}

const Target kWorkerMessages("worker_messages", run_worker_messages, worker_message_seeds);

}  // namespace
}  // namespace feedline::fuzz
