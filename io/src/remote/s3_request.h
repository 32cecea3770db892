#pragma once

#include <string>

#include "remote/http.h"
#include "remote/object_store.h"

namespace feedline::io::remote {

/// The URL of an object, or with an empty key that of its bucket.
std::string s3_address(const ObjectPath& path);

/// Requests for that URL, signed if there are credentials. If the server names another region for
/// the bucket, the next attempt goes there.
ResourcePtr s3_resource(ObjectPath path, const Query& query = {});

}  // namespace feedline::io::remote
