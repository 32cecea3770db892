#include "remote/hub_path.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "feedline/io/internal/file.h"
#include "remote/http.h"

namespace feedline::io::remote {
namespace {

/// Removes what comes before the first slash from `rest`, along with the slash.
std::string take_part(std::string_view& rest) {
  std::string part(rest.substr(0, rest.find('/')));
  rest.remove_prefix(std::min(part.size() + 1, rest.size()));
  return part;
}

/// A server would take "." and ".." to lead elsewhere.
bool is_dots(std::string_view part) { return part == "." || part == ".."; }

bool is_hub_name(const std::string& part) {
  return !part.empty() && !is_dots(part) && percent_encode(part) == part;
}

}  // namespace

HubPath HubPath::parse(std::string_view path) {
  std::string_view rest = path.substr(std::string_view("hf://").size());
  HubPath parts{"models", {}};
  for (const std::string_view kind : {"datasets/", "spaces/", "models/"}) {
    if (!rest.starts_with(kind)) continue;
    parts.kind = take_part(rest);
    break;
  }
  const std::string owner = take_part(rest);
  std::string name = take_part(rest);
  if (const std::size_t at = name.find('@'); at != name.npos) {
    parts.revision = name.substr(at + 1);
    name.resize(at);
    // The Hub's own references may be written with their slashes.
    if (parts.revision == "refs" && (rest.starts_with("convert/") || rest.starts_with("pr/"))) {
      for (int i = 0; i < 2; ++i) parts.revision += '/' + take_part(rest);
    }
    parts.revision = percent_decode(parts.revision);
  }
  parts.repository = owner + '/' + name;
  parts.file = rest;
  bool sound = is_hub_name(owner) && is_hub_name(name) && owner != "buckets" &&
               !parts.revision.empty() && parts.revision.find('\0') == path.npos &&
               !is_dots(parts.revision);
  while (sound && !rest.empty()) {
    const std::string part = take_part(rest);
    sound = !part.empty() && !is_dots(part);
  }
  if (!sound) {
    throw std::invalid_argument(fmt::format(
        "{} is no path in a repository of the Hub. Write hf://datasets/OWNER/NAME/PATH, "
        "or NAME@REVISION for a branch, tag or commit",
        without_secrets(path)));
  }
  return parts;
}

std::string HubPath::text() const {
  // A branch that is called "refs" must not pass for the start of a reference.
  return fmt::format("hf://{}/{}@{}/{}", kind, repository,
                     revision == "refs" ? "%72efs" : percent_encode(revision), file);
}

bool HubPath::is_pinned() const {
  return revision.size() == 40 && revision.find_first_not_of("0123456789abcdef") == revision.npos;
}

}  // namespace feedline::io::remote
