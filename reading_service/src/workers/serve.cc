#include <fcntl.h>
#include <fmt/core.h>

#include <atomic>

#include "workers/messages.h"
#include "workers/worker.h"

namespace feedline::workers {
namespace {

std::atomic<bool> building{false};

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
  if (plan->data() + plan->versions() != spec.data) {
    throw WorkerError(
        fmt::format("a worker sees other data than the loader: [{}] instead of [{}]. If the data "
                    "has changed since the pipe was built, build it again.",
                    plan->data() + plan->versions(), spec.data));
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
  if (start->role == StartInfo::kZygote) {
    bind_to_parent_process(start->parent, "feedline-zygote");
  } else {
    bind_to_parent(start->parent, start->role >= 0 ? "feedline-worker" : "feedline-helper");
  }
  StartInfo::erase();
  for (const int inherited : {kSocketDescriptor, kControlDescriptor, kStoreDescriptor}) {
    fcntl(inherited, F_SETFD, FD_CLOEXEC);
  }

  building = true;
  // Nobody reads the zygote's socket, so an error there ends the process by escaping.
  const bool is_sound = start->role != StartInfo::kZygote || run_zygote(hooks);
  try {
    const ControlBlock control{Descriptor(kControlDescriptor)};
    if (start->role < 0) control.server_pid() = getpid();
    const WorkerSpec spec = decode_spec(control.spec());
    const Spawner spawner(spec.command);
    const WorkerContext context{hooks, control, is_sound ? build_plan(hooks, spec) : nullptr};
    if (start->role >= 0)
      run_worker(context, static_cast<std::size_t>(start->role), kSocketDescriptor);
    const bool forks = is_sound && can_fork([](int descriptor) { return descriptor < kFirstFree; });
    run_fork_server(context, kSocketDescriptor, forks ? nullptr : &spawner);
  } catch (...) {
    exit_with_error(kSocketDescriptor, std::current_exception());
  }
}

}  // namespace feedline::workers
