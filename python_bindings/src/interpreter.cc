#include "interpreter.h"

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "exiting.h"
#include "feedline/core/internal/fork.h"
#include "thread_activity.h"

namespace feedline::python {
namespace {

/// The references that were dropped without the GIL.
struct PendingDecrefs {
  ForkSafeMutex mutex;  // guards objects
  std::vector<PyObject*> objects;
  std::atomic<bool> any{false};
};

PendingDecrefs& pending_decrefs() {
  static auto* const instance = new PendingDecrefs;
  return *instance;
}

void run_pending_decrefs() {
  PendingDecrefs& all = pending_decrefs();
  if (!all.any.load(std::memory_order_relaxed)) return;
  std::vector<PyObject*> objects;
  {
    const std::lock_guard lock(all.mutex);
    objects.swap(all.objects);
    all.any = false;
  }
  for (PyObject* object : objects) Py_DECREF(object);
}

/// Keeps a Python thread state for a thread that Python did not start.
class ThreadState {
 public:
  ThreadState() noexcept {
    if (PyGILState_GetThisThreadState() != nullptr) return;
    or_sleep_forever([] { PyGILState_Ensure(); });
    state_ = PyEval_SaveThread();
  }

  ~ThreadState() {
    if (state_ == nullptr || Py_IsInitialized() == 0) return;
    or_sleep_forever([&] { PyEval_RestoreThread(state_); });
    PyGILState_Release(PyGILState_UNLOCKED);
  }

  ThreadState(const ThreadState&) = delete;
  ThreadState& operator=(const ThreadState&) = delete;

 private:
  PyThreadState* state_ = nullptr;
};

thread_local int engine_calls = 0;

/// Guarded by the GIL.
std::vector<std::shared_ptr<void>>& pending_disposals() {
  static auto* const owners = new std::vector<std::shared_ptr<void>>;
  return *owners;
}

}  // namespace

Reference::~Reference() {
  if (Py_IsInitialized() == 0) return;
  if (PyGILState_Check() != 0) {
    Py_DECREF(object_);
    return;
  }
  PendingDecrefs& all = pending_decrefs();
  const std::lock_guard lock(all.mutex);
  all.objects.push_back(object_);
  all.any = true;
}

WithGil::WithGil(Thread thread) : thread_(thread), state_(PyGILState_LOCKED) {
  if (thread == Thread::kOwn) {
    thread_local const ThreadState kept;
  }
  or_sleep_forever([&] { state_ = PyGILState_Ensure(); });
  ++engine_calls;
  if (thread == Thread::kOwn) note_running();
  run_pending_decrefs();
}

WithGil::~WithGil() {
  --engine_calls;
  if (thread_ == Thread::kOwn && state_ == PyGILState_UNLOCKED) note_parked();
  PyGILState_Release(state_);
}

bool WithGil::active() noexcept { return engine_calls > 0; }

WithoutGil::WithoutGil() noexcept {
  note_parked();
  state_ = PyEval_SaveThread();
}

WithoutGil::~WithoutGil() {
  or_sleep_forever([&] { PyEval_RestoreThread(state_); });
  note_running();
  run_pending_decrefs();
}

void dispose(std::shared_ptr<void> owner) noexcept {
  pending_disposals().push_back(std::move(owner));
  if (!WithGil::active()) return dispose_pending();
  Py_AddPendingCall(
      [](void* /*unused*/) {
        if (!WithGil::active()) dispose_pending();
        return 0;
      },
      nullptr);
}

void dispose_pending() noexcept {
  auto owners = std::exchange(pending_disposals(), {});
  const WithoutGil released;
  owners.clear();
}

nb::object package_attribute(const char* module, const char* name) {
  return nb::module_::import_((std::string("feedline.") + module).c_str()).attr(name);
}

void check_signals() {
  call_python([] {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  });
}

}  // namespace feedline::python
