// The heads of HTTP replies, and paths on the Hub.

#include <stdexcept>

#include "fuzz/target.h"
#include "remote/http.h"
#include "remote/hub_path.h"

namespace feedline::fuzz {
namespace {

bool run_reply(std::string_view input) {
  io::remote::Reply reply;
  for (const std::string_view line : split(input)) reply.add_header(line);
  reply.add_error_body(input);
  require(reply.complaint().size() < 200, "a complaint repeats little of a reply");
  return reply.status != 0;
}

Seeds reply_seeds() {
  return {join({"HTTP/1.1 206 Partial", "Content-Range: bytes 2-3/9", "ETag: \"a\""}),
          join({"HTTP/1.1 429 ", R"(RateLimit: "api";r=1;t=5, "resolvers";r=0;t=120)"}),
          join({"HTTP/1.1 200 OK", R"(Link: <a>; rel="prev", <b?c=d>; rel="next")"}),
          join({"HTTP/1.1 403 ", "X-Error-Code: GatedRepo", "<Code>AccessDenied</Code>"})};
}

bool run_hub_path(std::string_view input) {
  using io::remote::HubPath;
  HubPath path;
  try {
    path = HubPath::parse("hf://" + std::string(input));
  } catch (const std::invalid_argument&) {
    return false;
  }
  const HubPath again = HubPath::parse(path.text());
  require(again.kind == path.kind && again.repository == path.repository &&
              again.revision == path.revision && again.file == path.file,
          "a path's text has the same parts");
  return true;
}

Seeds hub_path_seeds() {
  return {"datasets/a/b", "a/b@v%2F1/c/*.txt", "spaces/a/b@refs/pr/1/c/", "a/b@%72efs/pr/1/c"};
}

const Target kReply("reply", run_reply, reply_seeds);
const Target kHubPath("hub_path", run_hub_path, hub_path_seeds);

}  // namespace
}  // namespace feedline::fuzz
