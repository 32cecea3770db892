#include "ranks/mpi_module.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include "feedline/core/errors.h"
#include "feedline/io/internal/libraries.h"

namespace feedline {
namespace ranks {
namespace {

const MpiModule& load_module() {
  void* library = io::load_beside(load_module, "libfeedline_mpi.so");
  const void* module = library ? dlsym(library, "feedline_mpi_module") : nullptr;
  if (!module) {
    throw DistributedError(fmt::format(
        "Feedline's MPI module cannot be loaded ({}). Install Open MPI (sudo apt-get install "
        "libopenmpi-dev), and then Feedline again if you built it from source; or use the torch "
        "backend.",
        dlerror()));
  }
  // Open MPI's own plug-ins may expect to see its symbols. Only MPI becomes global, since the
  // module's codecs would then replace those that other packages bring along.
  if (Dl_info mpi{}; dladdr(dlsym(library, "PMPI_Init"), &mpi) != 0) {
    dlopen(mpi.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
  }
  return *static_cast<const MpiModule*>(module);
}

}  // namespace

const MpiModule& mpi_module() {
  static const MpiModule& module = load_module();
  return module;
}

}  // namespace ranks

GroupPtr mpi_group(int handle) { return ranks::mpi_module().group(handle); }

}  // namespace feedline
