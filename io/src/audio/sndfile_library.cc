// Python's soundfile brings a libsndfile of its own, under the same name for the linker. If it is
// imported first, Feedline is bound to that copy, whose Vorbis and Opus round differently. A worker
// process, or a script with other imports, would then give other bits.

#include "audio/sndfile_library.h"

#include <dlfcn.h>
#include <mpg123.h>

#include "feedline/io/internal/libraries.h"

namespace feedline::io {
namespace {

SndfileLibrary find_sndfile() {
  constexpr const char* kName = "libsndfile.so.1";
  SndfileLibrary calls;
  if (library_of(calls.open).filename() == kName) return calls;
  // Only a path leads past the copy. The installed one lies beside the other decoder.
  void* const library = load_beside(mpg123_new, kName);
  if (library == nullptr) return calls;
  const auto bind = [&]<class Pointer>(Pointer& call, const char* name) {
    call = reinterpret_cast<Pointer>(dlsym(library, name));
  };
  bind(calls.open, "sf_open_virtual");
  bind(calls.close, "sf_close");
  bind(calls.seek, "sf_seek");
  bind(calls.read, "sf_readf_float");
  bind(calls.error, "sf_error");
  bind(calls.error_text, "sf_error_number");
  return calls;
}

}  // namespace

const SndfileLibrary& sndfile_library() {
  static const SndfileLibrary library = find_sndfile();
  return library;
}

}  // namespace feedline::io
