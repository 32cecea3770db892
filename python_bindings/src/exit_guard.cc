#include "exit_guard.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "bindings.h"
#include "feedline/core/errors.h"
#include "interpreter.h"

namespace feedline::python {
namespace {

std::atomic<int> exit_guards{0};
std::atomic<bool> exiting{false};
thread_local bool exits_here = false;

void refuse_at_exit() {
  if (exiting && !exits_here) throw Error("the interpreter is exiting");
}

void await_exit_guards() {
  exiting = exits_here = true;
  while (exit_guards > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

const Binding exit_guard_binding([](nb::module_& module) {
  pthread_atfork(nullptr, nullptr, [] { exit_guards = 0; });
  module.def("await_exit_guards", await_exit_guards, nb::call_guard<WithoutGil>());
});

}  // namespace

ExitGuard::ExitGuard() : scope_(refuse_at_exit) {
  ++exit_guards;
  try {
    refuse_at_exit();
  } catch (const Error&) {
    --exit_guards;
    throw;
  }
}

ExitGuard::~ExitGuard() { --exit_guards; }

}  // namespace feedline::python
