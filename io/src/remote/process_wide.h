#pragma once

namespace feedline::io::remote {

/// The process's one `T`. It is never destroyed, as threads may still read while the process exits.
template <class T>
T& process_wide() {
  static T* const instance = new T;
  return *instance;
}

}  // namespace feedline::io::remote
