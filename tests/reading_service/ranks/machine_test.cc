#include "threads/machine.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <sstream>

namespace {

/// How many cores this process and all others seem to have. 0 leaves that to the kernel.
std::atomic<int> own_cores{0};
std::atomic<int> others_cores{0};

}  // namespace

extern "C" int sched_getaffinity(pid_t pid, size_t size, cpu_set_t* cpuset) noexcept {
  CPU_ZERO_S(size, cpuset);
  const int count = pid == 0 || pid == getpid() ? own_cores : others_cores;
  for (int cpu = 0; cpu < count; ++cpu) CPU_SET_S(cpu, size, cpuset);
  return count > 0 || syscall(SYS_sched_getaffinity, pid, size, cpuset) > 0 ? 0 : -1;
}

namespace feedline::threads {
namespace {

std::size_t share_of(int own, int launchers, int ranks) {
  own_cores = own;
  others_cores = launchers;
  setenv("LOCAL_RANK", "1", 1);
  const std::size_t share = cores_for_rank(ranks);
  unsetenv("LOCAL_RANK");
  own_cores = others_cores = 0;
  return share;
}

TEST(Machine, RanksDivideTheirLaunchersCoresAndKeepTheirOwn) {
  const std::size_t most = share_of(128, 128, 1);  // A control group may have fewer.
  if (most < 2) GTEST_SKIP() << "needs two cores";
  EXPECT_EQ(share_of(2, 2, 2), 1);
  EXPECT_EQ(share_of(2, 4, 2), std::min<std::size_t>((most + 1) / 2, 2));
  EXPECT_EQ(share_of(32, 32, 4), (std::min<std::size_t>(most, 32) + 3) / 4);
  EXPECT_EQ(share_of(32, 128, 4), (most + 3) / 4);
}

TEST(Machine, AControllerIsFoundAmongOthersOnItsLine) {
  std::istringstream groups("5:cpuset:/other\n4:cpu,cpuacct:/job/step\n0::/all\n");
  const std::vector<std::filesystem::path> expected{"/sys/fs/cgroup", "/sys/fs/cgroup/cpu",
                                                    "/sys/fs/cgroup/cpu/job/step",
                                                    "/sys/fs/cgroup/cpu/job", "/sys/fs/cgroup/all"};
  EXPECT_EQ(control_groups_in(groups, "cpu"), expected);
}

}  // namespace
}  // namespace feedline::threads
