#include <fmt/format.h>
#include <mpi.h>

#include <stdexcept>

#include "communicator.h"
#include "feedline/core/errors.h"
#include "lifetime.h"
#include "ranks/mpi_module.h"

namespace feedline::mpi {
namespace {

class MpiGroup final : public Group {
 public:
  explicit MpiGroup(int handle) : handle_(handle) {
    const MpiLock lock;
    MPI_Comm comm = communicator();
    int is_inter = 0;
    MPI_Comm_test_inter(comm, &is_inter);
    if (is_inter != 0) throw std::invalid_argument("group must not be an intercommunicator");
    MPI_Comm_rank(comm, &rank_);
    MPI_Comm_size(comm, &size_);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  std::unique_ptr<Communicator> connect(double timeout, const Poll& poll) const override {
    const ranks::ConnectDeadline deadline(timeout, poll);
    start(deadline);
    return open_channel(communicator(), deadline);
  }

 private:
  MPI_Comm communicator() const {
    MPI_Comm comm = MPI_Comm_f2c(handle_);
    if (comm == MPI_Comm{} || comm == MPI_COMM_NULL) {
      throw std::invalid_argument(
          "group is a null or freed MPI communicator. Only its members can make this loader.");
    }
    return comm;
  }

  int handle_;
  int rank_ = 0;
  int size_ = 1;
};

GroupPtr group(int handle) {
  if (!is_running()) {
    throw std::invalid_argument(
        "group is an MPI communicator, but the Open MPI that Feedline was built with is not "
        "running. Initialise MPI first, and build the program or mpi4py with that same library.");
  }
  return std::make_shared<MpiGroup>(handle);
}

std::unique_ptr<Communicator> connect_world(int rank, int size, double timeout, const Poll& poll) {
  const ranks::ConnectDeadline deadline(timeout, poll);
  start(deadline);
  const MpiGroup world(MPI_Comm_c2f(MPI_COMM_WORLD));
  if (world.rank() != rank || world.size() != size) {
    throw DistributedError(fmt::format(
        "the launcher made this process rank {} of {}, but MPI sees it as rank {} of {}. Start the "
        "job with the mpirun of the Open MPI that Feedline was built with.",
        rank, size, world.rank(), world.size()));
  }
  return open_channel(MPI_COMM_WORLD, deadline);
}

}  // namespace
}  // namespace feedline::mpi

extern "C" [[gnu::visibility("default")]] const feedline::ranks::MpiModule feedline_mpi_module{
    feedline::mpi::connect_world, feedline::mpi::group};
