#include "gpu/driver.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include "feedline/core/errors.h"

namespace feedline::gpu {

Driver::Symbol Driver::find(const char* name) {
  static void* const library = [] {
    if (void* opened = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL)) return opened;
    throw Error(fmt::format("the CUDA driver is not installed ({})", dlerror()));
  }();
  return {dlsym(library, name)};
}

Driver::Symbol Driver::need(const char* name) {
  if (const Symbol symbol = find(name); symbol.address != nullptr) return symbol;
  throw Error(fmt::format("the CUDA driver is too old to have {}", name));
}

const Driver& Driver::get() {
  static const Driver driver;
  return driver;
}

void Driver::check(int result, std::string_view action) const {
  if (result == 0) return;
  const char* name = nullptr;
  get_error_name(result, &name);
  const char* remedy =
      result == kOutOfMemory
          ? ". It is out of memory: lower prefetch or the batch size, or keep fewer batches."
      : result == kCaptureUnsupported
          ? ". A CUDA graph was being captured: ask for no batch until that has ended."
          : "";
  throw Error(fmt::format("CUDA could not {}: {}{}", action,
                          name != nullptr ? name : "unknown error", remedy));
}

}  // namespace feedline::gpu
