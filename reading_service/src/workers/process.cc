#include "workers/process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <thread>

namespace feedline::workers {
namespace {

constexpr const char* kStartVariable = "FEEDLINE_WORKER";

/// With a launcher's variables, a worker that starts MPI would pose as its rank and hang the job.
/// With OpenMP's, every worker would bind itself to the same core.
constexpr std::array kRemovedPrefixes{"OMPI_",
                                      "PMIX_",
                                      "PMI_",
                                      "OMP_PLACES=",
                                      "OMP_PROC_BIND=",
                                      "KMP_AFFINITY=",
                                      "GOMP_CPU_AFFINITY=",
                                      "FEEDLINE_WORKER="};

constexpr std::array kThreadVariables{
    "OMP_NUM_THREADS",     "MKL_NUM_THREADS",   "OPENBLAS_NUM_THREADS", "BLIS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS", "NUMBA_NUM_THREADS", "RAYON_NUM_THREADS",    "OPENCV_FOR_THREADS_NUM"};

bool is_inherited(std::string_view entry) {
  const std::string_view name = entry.substr(0, entry.find('='));
  return std::ranges::none_of(kRemovedPrefixes,
                              [&](auto start) { return entry.starts_with(start); }) &&
         std::ranges::find(kThreadVariables, name) == kThreadVariables.end();
}

std::vector<char*> pointers_to(const std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(),
                         [](const std::string& text) { return const_cast<char*>(text.c_str()); });
  return pointers;
}

/// A copy that the child's own descriptors will not overwrite.
Descriptor out_of_the_way(int descriptor) {
  Descriptor copy(fcntl(descriptor, F_DUPFD_CLOEXEC, kFirstFree));
  if (!copy) fail_to("start a worker (see ulimit -n)");
  return copy;
}

sigset_t interrupt_only() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  return signals;
}

/// Whether the child has ended, or is not this process's any more. It is left to be reaped.
bool await_end(pid_t child, std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (true) {
    siginfo_t info{};
    const int failed = waitid(P_PID, static_cast<id_t>(child), &info, WEXITED | WNOHANG | WNOWAIT);
    if (failed != 0 || info.si_pid != 0) return true;
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

std::vector<std::string> lines_in(const std::string& path) {
  std::vector<std::string> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

/// A frozen process looks like one that sleeps, so its cgroup is asked, in either version.
bool is_frozen(pid_t process) {
  constexpr std::string_view kUnified = "0::";
  constexpr std::string_view kFreezer = ":freezer:";
  const auto says = [](const std::string& path, const char* line) {
    return std::ranges::count(lines_in("/sys/fs/cgroup" + path), line) > 0;
  };
  return std::ranges::any_of(
      lines_in(fmt::format("/proc/{}/cgroup", process)), [&](const std::string& group) {
        if (group.starts_with(kUnified)) {
          return says(group.substr(kUnified.size()) + "/cgroup.events", "frozen 1");
        }
        const std::size_t at = group.find(kFreezer);
        return at != std::string::npos &&
               says("/freezer" + group.substr(at + kFreezer.size()) + "/freezer.state", "FROZEN");
      });
}

}  // namespace

std::optional<StartInfo> StartInfo::find() {
  const char* text = std::getenv(kStartVariable);
  if (text == nullptr) return std::nullopt;
  char* rest = nullptr;
  StartInfo start{.parent = static_cast<pid_t>(std::strtol(text, &rest, 10))};
  if (const long id = std::strtol(rest, &rest, 10); id >= 0) start.id = id;
  if (*rest != ' ') return std::nullopt;
  start.name = rest + 1;
  return start;
}

void StartInfo::erase() { unsetenv(kStartVariable); }

Spawner::Spawner(Command command) : command_(std::move(command)) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (is_inherited(*entry)) environment_.emplace_back(*entry);
  }
  for (const char* name : kThreadVariables) environment_.push_back(fmt::format("{}=1", name));
  // Python would otherwise order a set of strings differently in each process that it starts.
  if (std::getenv("PYTHONHASHSEED") == nullptr) environment_.emplace_back("PYTHONHASHSEED=0");
  std::error_code deleted;
  folder_ = std::filesystem::current_path(deleted);
}

pid_t Spawner::spawn(std::optional<std::size_t> id, int socket, int control, int store) const {
  std::vector<std::string> environment = environment_;
  environment.push_back(fmt::format("{}={} {} {}", kStartVariable, getpid(),
                                    id ? static_cast<long>(*id) : -1, command_.name));
  const std::vector<char*> arguments = pointers_to(command_.arguments);
  const std::vector<char*> variables = pointers_to(environment);
  const std::array copies{out_of_the_way(socket), out_of_the_way(control), out_of_the_way(store)};

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  for (int target = kSocketDescriptor; const Descriptor& copy : copies) {
    posix_spawn_file_actions_adddup2(&actions, copy.get(), target++);
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, kFirstFree);
  if (access(folder_.c_str(), X_OK) == 0) {
    posix_spawn_file_actions_addchdir_np(&actions, folder_.c_str());
  }

  // SIGINT stays blocked until the process has arranged to ignore it.
  const sigset_t blocked = interrupt_only();
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(
      &attributes, id ? POSIX_SPAWN_SETSIGMASK : POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);

  pid_t child = 0;
  const int code = posix_spawn(&child, command_.executable.c_str(), &actions, &attributes,
                               arguments.data(), variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) fail_to("start " + command_.executable + " as a worker", code);
  return child;
}

void bind_to_parent(pid_t parent, const char* title) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(EXIT_FAILURE);
  prctl(PR_SET_NAME, title);
  std::signal(SIGINT, SIG_IGN);
  // A process group in the background may be stopped for writing to the terminal.
  std::signal(SIGTTOU, SIG_IGN);
  const sigset_t blocked = interrupt_only();
  pthread_sigmask(SIG_UNBLOCK, &blocked, nullptr);
}

std::optional<int> end_group(pid_t leader, std::chrono::milliseconds grace) {
  constexpr std::chrono::milliseconds kTimeToDie{500};
  await_end(leader, grace);
  kill(-leader, SIGKILL);
  await_end(leader, kTimeToDie);
  int status = 0;
  if (waitpid(leader, &status, WNOHANG) != leader) return std::nullopt;
  return status;
}

std::string describe_end(std::optional<int> status) {
  if (!status) return "ended";
  if (!WIFSIGNALED(*status)) return fmt::format("exited with code {}", WEXITSTATUS(*status));
  const int number = WTERMSIG(*status);
  const char* name = sigabbrev_np(number);
  if (name == nullptr) return fmt::format("was killed by signal {}", number);
  return fmt::format("was killed by SIG{}{}", name,
                     number == SIGKILL ? " (perhaps for lack of memory)" : "");
}

std::string describe_halt(pid_t process) {
  for (const std::string& line : lines_in(fmt::format("/proc/{}/status", process))) {
    if (line.starts_with("State:\tT")) {
      return fmt::format("is stopped by a signal such as SIGSTOP (`kill -CONT {}` resumes it)",
                         process);
    }
    if (line.starts_with("State:\tt")) return "is stopped by a debugger";
  }
  return is_frozen(process) ? "is stopped, as its cgroup is frozen" : "";
}

void exit_now(int code) {
  std::cout.flush();
  std::fflush(nullptr);
  _exit(code);
}

}  // namespace feedline::workers
