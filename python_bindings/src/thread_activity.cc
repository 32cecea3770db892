#include "thread_activity.h"

#include <nanobind/nanobind.h>
#include <pthread.h>

#include <algorithm>
#include <optional>
#include <utility>

namespace feedline::python {
namespace {

/// What is known of a thread that has been in the engine.
struct ThreadRecord {
  /// The number of its Python state.
  std::uint64_t thread = 0;
  bool parked = false;
  const void* owner = nullptr;
};

thread_local const void* own_owner = nullptr;

/// The owner of the thread that last began to run, and how often that has changed.
const void* latest_owner = nullptr;
std::uint64_t handovers = 0;

std::vector<ThreadRecord>& thread_records() {
  static auto* const all = new std::vector<ThreadRecord>;
  return *all;
}

std::vector<PyThreadState*> python_threads() {
  std::vector<PyThreadState*> threads;
  PyThreadState* thread = PyInterpreterState_ThreadHead(PyInterpreterState_Get());
  for (; thread != nullptr; thread = PyThreadState_Next(thread)) threads.push_back(thread);
  return threads;
}

void forget_ended_threads() {
  const std::vector<PyThreadState*> threads = python_threads();
  std::erase_if(thread_records(), [&](const ThreadRecord& known) {
    return std::ranges::count(threads, known.thread, PyThreadState_GetID) == 0;
  });
}

void record_thread(bool parked) {
  // Only a number is kept for each thread, as one that is ending may still release the GIL.
  thread_local std::size_t place = 0;
  std::vector<ThreadRecord>& all = thread_records();
  const std::uint64_t thread = PyThreadState_GetID(PyThreadState_Get());
  if (place >= all.size() || all[place].thread != thread) {
    forget_ended_threads();
    const auto found = std::ranges::find(all, thread, &ThreadRecord::thread);
    place = static_cast<std::size_t>(found - all.begin());
    if (found == all.end()) all.emplace_back();
  }
  all[place] = {thread, parked, own_owner};
}

bool is_accounted_for(PyThreadState* thread) {
  return std::ranges::any_of(thread_records(), [&](const ThreadRecord& known) {
    return known.thread == PyThreadState_GetID(thread) &&
           (known.parked || (own_owner != nullptr && known.owner == own_owner));
  });
}

/// The clock of a thread's processor time. A state may outlive its thread, and so its `pthread_t`.
std::optional<clockid_t> clock_of(const PyThreadState& thread) {
#if PY_VERSION_HEX >= 0x030B0000
  // Linux numbers these clocks by the thread's id.
  return static_cast<clockid_t>(~thread.native_thread_id << 3U | 6U);
#else
  clockid_t clock = 0;
  if (thread.frame == nullptr || pthread_getcpuclockid(thread.thread_id, &clock) != 0) return {};
  return clock;
#endif
}

/// -1 for a thread that has ended.
std::int64_t read_clock(clockid_t clock) {
  timespec time{};
  return clock_gettime(clock, &time) == 0 ? time.tv_sec * 1'000'000'000 + time.tv_nsec : -1;
}

}  // namespace

void note_running() {
  record_thread(false);
  if (std::exchange(latest_owner, own_owner) != own_owner) ++handovers;
}

void note_parked() { record_thread(true); }

RunningFor::RunningFor(const void* owner) noexcept : outer_(own_owner) {
  if (outer_ == nullptr) own_owner = owner;
}

RunningFor::~RunningFor() { own_owner = outer_; }

const void* RunningFor::current() noexcept { return own_owner; }

InterferenceCheck::InterferenceCheck() : handovers_(handovers) {
  latest_owner = own_owner;
  PyThreadState* const self = PyThreadState_Get();
  for (PyThreadState* thread : python_threads()) {
    if (thread == self || is_accounted_for(thread)) continue;
    if (const auto clock = clock_of(*thread))
      other_threads_.push_back({*clock, read_clock(*clock)});
  }
}

bool InterferenceCheck::ruled_out() const {
  if (handovers != handovers_) return false;
  // Some sandboxes count processor time in coarse ticks, between which a thread runs unseen.
  const std::int64_t first = read_clock(CLOCK_THREAD_CPUTIME_ID);
  const bool precise = read_clock(CLOCK_THREAD_CPUTIME_ID) != first;
  return std::ranges::all_of(other_threads_, [&](const OtherThread& other) {
    return precise && read_clock(other.clock) == other.nanoseconds;
  });
}

}  // namespace feedline::python
