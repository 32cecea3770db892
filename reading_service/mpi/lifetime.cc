#include "lifetime.h"

#include <mpi.h>

#include <atomic>
#include <cstdlib>
#include <future>
#include <thread>
#include <vector>

#include "feedline/core/errors.h"
#include "feedline/core/internal/fork.h"

namespace feedline::mpi {
namespace {

struct Lifetime {
  Birthplace birthplace;
  std::atomic<bool> ours{false};  // whether this module began to initialise MPI
  std::atomic<bool> initialised{false};
  std::promise<void> may_finalise;
  std::promise<void> finalised;

  std::recursive_mutex mutex;  // guards all below, and every call to MPI
  bool ended = false;
  std::vector<std::function<void(bool)>> last_actions;
};

/// Never destroyed, since a static loader may outlive any other static object.
Lifetime& lifetime() {
  static auto* const instance = new Lifetime;
  return *instance;
}

void end_all_calls(bool finalising) {
  const MpiLock lock;
  if (!lock) return;
  for (const auto& action : lifetime().last_actions) action(finalising);
  lifetime().ended = true;
}

/// MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF.
int on_finalize(MPI_Comm /*comm*/, int /*key*/, void* /*value*/, void* /*state*/) {
  end_all_calls(true);
  return MPI_SUCCESS;
}

void at_exit(int status, void* /*argument*/) {
  if (!lifetime().birthplace.here()) return;
  // MPI_Finalize waits for every rank. Leaving without it has mpirun end the job instead.
  if (status == 0 && lifetime().ours && is_running()) {
    lifetime().may_finalise.set_value();
    lifetime().finalised.get_future().wait();
  }
  end_all_calls(false);
}

void watch_for_the_end() {
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
  on_exit(at_exit, nullptr);
}

/// MPI_Init waits for every rank and cannot be interrupted, so it gets a thread that can be left.
/// That thread stays, since no other may call MPI_Finalize.
void initialise_in_background() {
  lifetime().ours = true;
  std::thread([] {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
    watch_for_the_end();
    lifetime().initialised = true;
    lifetime().may_finalise.get_future().wait();
    MPI_Finalize();
    lifetime().finalised.set_value();
  }).detach();
}

}  // namespace

MpiLock::MpiLock() : lock_(lifetime().mutex) {}

MpiLock::operator bool() const noexcept { return !lifetime().ended; }

bool is_running() {
  int initialised = 0;
  int finalised = 0;
  MPI_Initialized(&initialised);
  MPI_Finalized(&finalised);
  return initialised != 0 && finalised == 0;
}

void start(const ranks::ConnectDeadline& deadline) {
  if (!lifetime().birthplace.here()) {
    throw DistributedError(
        "MPI does not work in a process that a rank has forked. For a loader that runs alone here, "
        "pass rank=0 and world_size=1 to DistributedReadingService.");
  }
  static std::once_flag once;
  std::call_once(once, [] {
    int initialised = 0;
    MPI_Initialized(&initialised);
    if (initialised == 0) return initialise_in_background();
    if (is_running()) watch_for_the_end();
    lifetime().initialised = true;
  });
  if (!deadline.wait_until([] { return lifetime().initialised.load(); })) {
    deadline.give_up(kUnknownRank);
  }
  if (!is_running()) {
    throw DistributedError(
        "MPI has been finalised. Call MPI_Finalize after the last loader's end.");
  }
}

bool allows_threads() {
  int level = MPI_THREAD_SINGLE;
  int is_main = 0;
  MPI_Query_thread(&level);
  MPI_Is_thread_main(&is_main);
  if (level < MPI_THREAD_SERIALIZED && is_main == 0 && !lifetime().ours) {
    throw DistributedError(
        "MPI was initialised for one thread only. Start the loader on that thread, or ask "
        "MPI_Init_thread for MPI_THREAD_MULTIPLE.");
  }
  return level == MPI_THREAD_MULTIPLE;
}

void before_the_end(std::function<void(bool)> action) {
  lifetime().last_actions.push_back(std::move(action));
}

}  // namespace feedline::mpi
