#pragma once

#include <dlfcn.h>

#include <filesystem>

namespace feedline::io {

/// The shared library that holds `function`.
template <class Function>
std::filesystem::path library_of(Function* function) {
  Dl_info found{};
  return dladdr(reinterpret_cast<void*>(function), &found) != 0 ? found.dli_fname : "";
}

/// Loads `file` for good, from the folder of the library that holds `neighbor`. If it gives null,
/// `dlerror` says why.
template <class Function>
void* load_beside(Function* neighbor, const char* file) {
  return dlopen(library_of(neighbor).replace_filename(file).c_str(), RTLD_NOW | RTLD_LOCAL);
}

}  // namespace feedline::io
