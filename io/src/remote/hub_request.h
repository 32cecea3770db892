#pragma once

#include <string>

#include "remote/http.h"

namespace feedline::io::remote {

/// The Hugging Face Hub's URL, without a final slash.
std::string hub_endpoint();

/// Requests for a URL of the Hub. They follow redirects, and carry the user's token only as far as
/// those stay on the Hub.
///
/// Each request that the Hub sees counts against a quota. So if `url` always stands for the same
/// bytes, all requests of the process share the signed URL that it leads to, until that is refused.
ResourcePtr hub_resource(std::string url, bool is_constant);

}  // namespace feedline::io::remote
