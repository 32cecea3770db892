#include "workers/spawner.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "lines_in.h"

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

/// The lines of /proc/self/status that describe what a child inherits.
constexpr std::array kInheritedStatus{
    "Umask:", "Uid:", "Gid:", "Groups:", "Cpus_allowed:", "Mems_allowed:"};

}  // namespace

std::optional<StartInfo> StartInfo::find() {
  const char* text = std::getenv(kStartVariable);
  if (text == nullptr) return std::nullopt;
  char* rest = nullptr;
  StartInfo start{.parent = static_cast<pid_t>(std::strtol(text, &rest, 10))};
  start.role = std::strtol(rest, &rest, 10);
  if (*rest != ' ') return std::nullopt;
  start.name = rest + 1;
  return start;
}

void StartInfo::erase() { unsetenv(kStartVariable); }

std::vector<std::string> worker_environment() {
  std::vector<std::string> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (is_inherited(*entry)) environment.emplace_back(*entry);
  }
  for (const char* name : kThreadVariables) environment.push_back(fmt::format("{}=1", name));
  // Python would otherwise order a set of strings differently in each process that it starts.
  if (std::getenv("PYTHONHASHSEED") == nullptr) environment.emplace_back("PYTHONHASHSEED=0");
  return environment;
}

std::vector<char*> pointers_to(const std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(),
                         [](const std::string& text) { return const_cast<char*>(text.c_str()); });
  return pointers;
}

Descriptor out_of_the_way(int descriptor) {
  Descriptor copy(fcntl(descriptor, F_DUPFD_CLOEXEC, kFirstFree));
  if (!copy) fail_to("start a worker (see ulimit -n)");
  return copy;
}

Spawner::Spawner(Command command)
    : command_(std::move(command)), environment_(worker_environment()) {
  std::error_code deleted;
  folder_ = std::filesystem::current_path(deleted);
}

pid_t Spawner::spawn(long role, std::array<int, 3> inherited) const {
  std::vector<std::string> environment = environment_;
  environment.push_back(fmt::format("{}={} {} {}", kStartVariable, getpid(), role, command_.name));
  const std::vector<char*> arguments = pointers_to(command_.arguments);
  const std::vector<char*> variables = pointers_to(environment);
  const std::array copies{out_of_the_way(inherited[0]), out_of_the_way(inherited[1]),
                          out_of_the_way(inherited[2])};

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
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGINT);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes, role >= 0 ? POSIX_SPAWN_SETSIGMASK
                                                  : POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);

  pid_t child = 0;
  const int code = posix_spawn(&child, command_.executable.c_str(), &actions, &attributes,
                               arguments.data(), variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) fail_to("start " + command_.executable + " as a worker", code);
  return child;
}

std::string Spawner::fingerprint() const {
  std::vector<std::string> facts = lines_in("/proc/self/limits");
  for (const std::string& line : lines_in("/proc/thread-self/status")) {
    const auto starts_line = [&](const char* name) { return line.starts_with(name); };
    if (std::ranges::any_of(kInheritedStatus, starts_line)) facts.push_back(line);
  }
  for (const std::string& path :
       {folder_, std::string("/proc/self/fd/1"), std::string("/proc/self/fd/2")}) {
    struct stat file{};
    stat(path.c_str(), &file);
    facts.push_back(fmt::format("{} {} {}", path, file.st_dev, file.st_ino));
  }
  return fmt::format("{}\n{}\n{}\n{}\n{}", command_.executable, fmt::join(command_.arguments, "\n"),
                     fmt::join(environment_, "\n"), fmt::join(facts, "\n"),
                     getpriority(PRIO_PROCESS, 0));
}

}  // namespace feedline::workers
