#pragma once

#include <functional>
#include <mutex>

#include "ranks/connect_deadline.h"

namespace feedline::mpi {

/// Stands for whoever is missing from a collective call.
inline constexpr const char* kUnknownRank = "another rank (MPI cannot tell which)";

/// A recursive lock that every call to MPI needs. It converts to false once MPI is being finalised
/// or the process is exiting, and then no call may be made.
class MpiLock {
 public:
  MpiLock();
  explicit operator bool() const noexcept;

 private:
  std::unique_lock<std::recursive_mutex> lock_;
};

/// Whether MPI is initialised and not yet finalised.
bool is_running();

/// Initialises MPI unless the program has, and in that case also finalises it when the process
/// exits with status 0. Throws DistributedError.
void start(const ranks::ConnectDeadline& deadline);

/// Whether threads other than the program's may call MPI. Throws DistributedError if even the
/// calling thread may not.
bool allows_threads();

/// Runs `action` just before calls end, telling it whether MPI_Finalize follows. Needs an MpiLock.
void before_the_end(std::function<void(bool finalising)> action);

}  // namespace feedline::mpi
