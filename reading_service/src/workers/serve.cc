#include <fcntl.h>
#include <fmt/core.h>

#include <atomic>
#include <filesystem>

#include "workers/messages.h"
#include "workers/worker.h"

namespace feedline::workers {
namespace {

namespace fs = std::filesystem;

std::atomic<bool> building{false};

/// Whether this process has no other thread, which a child would lack, and no open file or socket,
/// which children would share.
bool can_fork() {
  std::error_code error;
  if (std::distance(fs::directory_iterator("/proc/self/task", error), {}) != 1) return false;
  for (const auto& entry : fs::directory_iterator("/proc/self/fd", error)) {
    if (std::stoi(entry.path().filename()) < kFirstFree) continue;
    if (entry.is_regular_file(error) || entry.is_socket(error)) return false;
  }
  return true;
}

}  // namespace

engine::PlanPtr build_plan(const WorkerHooks& hooks, const WorkerSpec& spec) {
  building = true;
  auto plan = std::make_shared<const engine::Plan>(hooks.build(spec.recipe), spec.options);
  building = false;
  if (plan->outline() != spec.outline) {
    throw WorkerError(
        fmt::format("a worker built another pipe than the loader's: it has [{}] instead of [{}]. "
                    "The pipe must depend on nothing that differs between processes.",
                    plan->outline(), spec.outline));
  }
  if (plan->data() + plan->recalls() != spec.data) {
    throw WorkerError(
        fmt::format("a worker sees other data than the loader: [{}] instead of [{}]. If the data "
                    "has changed since the pipe was built, build it again.",
                    plan->data() + plan->recalls(), spec.data));
  }
  return plan;
}

std::optional<std::string> started_for() {
  const auto start = StartInfo::find();
  return start ? std::optional(start->name) : std::nullopt;
}

bool is_starting() { return building || StartInfo::find(); }

void serve(const WorkerHooks& hooks) {
  const std::optional<StartInfo> start = StartInfo::find();
  if (!start) throw WorkerError("this process was not started by a loader, so it cannot serve one");
  bind_to_parent(start->parent, start->id ? "feedline-worker" : "feedline-helper");
  StartInfo::erase();
  for (const int inherited : {kSocketDescriptor, kControlDescriptor, kStoreDescriptor}) {
    fcntl(inherited, F_SETFD, FD_CLOEXEC);
  }

  try {
    const ControlBlock control{Descriptor(kControlDescriptor)};
    const WorkerSpec spec = decode_spec(control.spec());
    const Spawner spawner(spec.command);
    const WorkerContext context{hooks, control, build_plan(hooks, spec)};
    if (start->id) run_worker(context, *start->id, kSocketDescriptor);
    run_fork_server(context, can_fork() ? nullptr : &spawner);
  } catch (...) {
    exit_with_error(kSocketDescriptor, std::current_exception());
  }
}

}  // namespace feedline::workers
