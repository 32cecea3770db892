#include "workers/process.h"

#include <fmt/core.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <iostream>
#include <thread>

#include "lines_in.h"

namespace feedline::workers {
namespace {

// For signal handlers.
std::atomic<pid_t> bound_parent{0};
std::atomic<int> child_events{-1};

void exit_if_orphaned(int /*signal*/) {
  if (getppid() != bound_parent) _exit(EXIT_FAILURE);
}

void note_child_event(int /*signal*/) {
  const int saved = errno;
  eventfd_write(child_events, 1);
  errno = saved;
}

void bind_by_signal(int signal, pid_t parent, const char* title) {
  bound_parent = parent;
  prctl(PR_SET_PDEATHSIG, signal);
  exit_if_orphaned(signal);
  prctl(PR_SET_NAME, title);
  std::signal(SIGINT, SIG_IGN);
  // A process group in the background may be stopped for writing to the terminal.
  std::signal(SIGTTOU, SIG_IGN);
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
}

void flush_output() {
  std::cout.flush();
  std::fflush(nullptr);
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

void bind_to_parent(pid_t parent, const char* title) { bind_by_signal(SIGKILL, parent, title); }

void bind_to_parent_process(pid_t parent, const char* title) {
  // The kernel sends the signal whenever the parent thread ends, also if another adopts this child.
  std::signal(SIGRTMAX, exit_if_orphaned);
  bind_by_signal(SIGRTMAX, parent, title);
}

ChildWatch::ChildWatch() : events_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!events_) fail_to("watch the workers");
  child_events = events_.get();
  std::signal(SIGCHLD, note_child_event);
}

ChildWatch::~ChildWatch() { std::signal(SIGCHLD, SIG_DFL); }

bool ChildWatch::take() const noexcept {
  eventfd_t count = 0;
  return eventfd_read(events_.get(), &count) == 0;
}

bool can_fork(const std::function<bool(int)>& is_own) {
  std::error_code error;
  int threads = 0;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task", error)) {
    // Importing pyarrow starts this one. jemalloc's own fork handlers let a child do without it.
    if (std::ranges::count(lines_in(thread.path() / "comm"), "jemalloc_bg_thd") == 0) ++threads;
  }
  if (threads != 1) return false;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    if (is_own(std::stoi(entry.path().filename()))) continue;
    if (entry.is_regular_file(error) || entry.is_socket(error)) return false;
  }
  return true;
}

pid_t fork_with(const std::function<pid_t()>& hook) {
  flush_output();
  const pid_t child = hook ? hook() : fork();
  if (child < 0) fail_to("fork a worker");
  return child;
}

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

std::optional<int> status_of(pid_t child) {
  siginfo_t info{};
  waitid(P_PID, static_cast<id_t>(child), &info, WEXITED | WNOHANG | WNOWAIT);
  if (info.si_pid == 0) return std::nullopt;
  return info.si_code == CLD_EXITED ? W_EXITCODE(info.si_status, 0) : W_EXITCODE(0, info.si_status);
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
  flush_output();
  _exit(code);
}

}  // namespace feedline::workers
