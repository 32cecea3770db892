#pragma once

#include <sndfile.h>

namespace feedline::io {

/// The functions of libsndfile that are used.
struct SndfileLibrary {
  decltype(&sf_open_virtual) open = sf_open_virtual;
  decltype(&sf_close) close = sf_close;
  decltype(&sf_seek) seek = sf_seek;
  decltype(&sf_readf_float) read = sf_readf_float;
  decltype(&sf_error) error = sf_error;
  decltype(&sf_error_number) error_text = sf_error_number;
};

/// The installed library, whatever the program has loaded before.
const SndfileLibrary& sndfile_library();

}  // namespace feedline::io
