#include <gmock/gmock.h>
#include <unistd.h>

#include <cstdlib>
#include <sstream>

#include "feedline/core/errors.h"
#include "feedline/reading_service/distributed.h"

namespace feedline {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// Replaces the whole environment with "A=1 B=2" while it exists.
class Environment {
 public:
  explicit Environment(const std::string& assignments) {
    std::istringstream words(assignments);
    for (std::string word; words >> word;) entries_.push_back(word);
    for (std::string& entry : entries_) pointers_.push_back(entry.data());
    pointers_.push_back(nullptr);
    environ = pointers_.data();
  }
  ~Environment() { environ = before_; }

 private:
  char** before_ = environ;
  std::vector<std::string> entries_;
  std::vector<char*> pointers_;
};

std::string found_under(const std::string& variables, const DistributedOptions& options = {}) {
  const Environment environment(variables);
  const Ranks ranks = DistributedReadingService(options).ranks().value();
  std::ostringstream text;
  text << ranks.rank << " of " << ranks.world_size << ", " << ranks.local_size << " here"
       << (ranks.connect ? ", talking" : "");
  return text.str();
}

const std::string kMpirun =
    " OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=2";
const std::string kSrun = " SLURM_JOB_ID=9 SLURM_STEP_ID=0 SLURM_PROCID=0 SLURM_NTASKS=7";

TEST(Launcher, AProcessOnItsOwnIsAWorldOfOne) {
  EXPECT_EQ(found_under(""), "0 of 1, 1 here");
  EXPECT_EQ(found_under("WORLD_SIZE=4"), "0 of 1, 1 here");
  EXPECT_EQ(found_under("", {.backend = Backend::kMpi}), "0 of 1, 1 here");
}

TEST(Launcher, MpirunGivesRanksThatTalk) {
  EXPECT_EQ(found_under(kMpirun), "1 of 4, 2 here, talking");
  EXPECT_EQ(found_under(kMpirun + kSrun), "1 of 4, 2 here, talking");
  EXPECT_EQ(found_under(kMpirun + " RANK=1 WORLD_SIZE=4"), "1 of 4, 2 here, talking");
}

TEST(Launcher, DeepSpeedAndALoopbackMasterTellHowManyRanksAreHere) {
  EXPECT_EQ(found_under("RANK=5 WORLD_SIZE=8 LOCAL_SIZE=4"), "5 of 8, 4 here");
  EXPECT_EQ(found_under("RANK=5 WORLD_SIZE=8 MASTER_ADDR=localhost"), "5 of 8, 8 here");
  EXPECT_EQ(found_under("RANK=5 WORLD_SIZE=8 MASTER_ADDR=node0"), "5 of 8, 1 here");
}

TEST(Launcher, TorchrunWinsOverWhatStartedIt) {
  const std::string torchrun = " RANK=11 WORLD_SIZE=32 LOCAL_WORLD_SIZE=8";
  EXPECT_EQ(found_under(torchrun + kMpirun), "11 of 32, 8 here");
  EXPECT_EQ(found_under(torchrun + kSrun + " PMIX_RANK=0"), "11 of 32, 8 here");
}

TEST(Launcher, SrunTalksOnlyWithPmix) {
  EXPECT_EQ(found_under(kSrun), "0 of 7, 1 here");
  EXPECT_EQ(found_under(kSrun + " PMIX_RANK=0"), "0 of 7, 1 here, talking");
  EXPECT_EQ(found_under(kSrun + " SLURM_STEP_NUM_TASKS=3"), "0 of 3, 1 here");
  EXPECT_EQ(found_under("SLURM_PROCID=0 SLURM_NTASKS=2"), "0 of 2, 1 here");
}

TEST(Launcher, SrunListsTheTasksOfEachNode) {
  const std::string nodes = kSrun + " SLURM_STEP_TASKS_PER_NODE=2(x2),3 SLURM_NODEID=";
  EXPECT_EQ(found_under(nodes + "1"), "0 of 7, 2 here");
  EXPECT_EQ(found_under(nodes + "2"), "0 of 7, 3 here");
}

TEST(Launcher, ABatchScriptIsOneProcess) {
  const std::string sbatch = "SLURM_JOB_ID=9 SLURM_PROCID=0 SLURM_NTASKS=8 SLURM_TASKS_PER_NODE=8";
  EXPECT_EQ(found_under(sbatch), "0 of 1, 1 here");
  EXPECT_EQ(found_under(sbatch + " SLURM_STEP_ID=4294967290"), "0 of 1, 1 here");
}

TEST(Launcher, ABatchScriptIsOneProcessAlsoIfATaskSubmittedIt) {
  const std::string step = kSrun + " SLURM_STEP_NUM_TASKS=3 SLURM_STEP_TASKS_PER_NODE=3";
  EXPECT_EQ(found_under(step + " SLURM_GTIDS=0"), "0 of 1, 1 here");
  EXPECT_EQ(found_under(step + " SLURM_GTIDS=0,1,2"), "0 of 3, 3 here");
  EXPECT_EQ(found_under(kSrun + " SLURM_STEP_TASKS_PER_NODE=1(x7) SLURM_GTIDS=0"),
            "0 of 7, 1 here");
}

const std::string kPty = kSrun + " SLURM_TASKS_PER_NODE=7 SLURM_PTY_PORT=40000";

TEST(Launcher, ACommandInTheShellOfSrunPtyIsOneProcess) {
  EXPECT_EQ(found_under(kPty), "0 of 1, 1 here");
  EXPECT_EQ(found_under(kPty + " PMIX_RANK=0"), "0 of 1, 1 here");
}

TEST(Launcher, ALauncherInTheShellOfSrunPtyStartsRanks) {
  EXPECT_EQ(found_under(kPty + kMpirun), "1 of 4, 2 here, talking");
  EXPECT_EQ(found_under(kPty + " RANK=0 WORLD_SIZE=2 LOCAL_WORLD_SIZE=2"), "0 of 2, 2 here");
  EXPECT_EQ(found_under("SLURM_PROCID=3" + kPty), "3 of 7, 7 here");
  EXPECT_EQ(found_under(kPty + " SLURM_TASK_PID=" + std::to_string(getpid())), "0 of 7, 7 here");
}

TEST(Launcher, AProcessThatMayOrMayNotBeAloneIsRefused) {
  const Environment environment(kPty + " SLURM_TASK_PID=2147483647");
  const Ranks ranks = DistributedReadingService().ranks().value();
  EXPECT_THAT([&] { ranks.connect({}); },
              ThrowsMessage<DistributedError>(HasSubstr("unset SLURM_PROCID")));
}

TEST(Launcher, AnExplicitPlaceMeansNoCommunication) {
  EXPECT_EQ(found_under(kMpirun, {.rank = 2, .world_size = 3}), "2 of 3, 2 here");
  EXPECT_EQ(found_under("RANK=x WORLD_SIZE=y", {.rank = 0, .world_size = 1}), "0 of 1, 1 here");
}

TEST(Launcher, NonsenseInTheVariablesIsNamed) {
  EXPECT_THAT([] { found_under("RANK=2 WORLD_SIZE=2"); },
              ThrowsMessage<DistributedError>(HasSubstr("RANK=2 and WORLD_SIZE=2")));
  EXPECT_THROW(found_under("RANK=1x WORLD_SIZE=2"), DistributedError);
}

TEST(Launcher, ABackendThatCannotServeTheJobSaysSo) {
  EXPECT_THAT([] { found_under("RANK=0 WORLD_SIZE=2", {.backend = Backend::kMpi}); },
              ThrowsMessage<DistributedError>(HasSubstr("MPI would see it alone")));
  const Environment environment(kMpirun);
  const Ranks ranks = DistributedReadingService({.backend = Backend::kTorch}).ranks().value();
  EXPECT_THAT([&] { ranks.connect({}); },
              ThrowsMessage<DistributedError>(HasSubstr("init_process_group")));
}

TEST(Launcher, BadOptionsAreRefused) {
  EXPECT_THROW(DistributedReadingService({.timeout = 0}), std::invalid_argument);
  EXPECT_THROW(DistributedReadingService({.rank = 0}), std::invalid_argument);
  EXPECT_THROW(DistributedReadingService({.rank = 2, .world_size = 2}), std::invalid_argument);
  EXPECT_THROW(DistributedReadingService({.rank = -1, .world_size = 2}), std::invalid_argument);
}

}  // namespace
}  // namespace feedline
