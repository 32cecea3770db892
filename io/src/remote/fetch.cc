#include "remote/fetch.h"

#include <deque>
#include <utility>

#include "feedline/core/errors.h"
#include "remote/retried_request.h"

namespace feedline::io::remote {
namespace {

constexpr std::size_t kLongestBody = 64 << 20;
constexpr std::size_t kProbesAtOnce = 32;

class Fetch : public RetriedRequest {
 public:
  Fetch(Reactor& reactor, const NamedResource& target, std::size_t longest = kLongestBody)
      : RetriedRequest(reactor, target.resource), name_(target.name), longest_(longest) {}

  Response wait() {
    try {
      wait_until([] { return false; });
    } catch (const DataError& error) {
      throw error.at(name_);
    }
    return std::move(response_);
  }

 protected:
  void prepare(Request& /*request*/) override { response_ = {}; }

  Outcome accept(const Reply& reply) override {
    response_.reply = reply;
    return Outcome::kDone;
  }

 private:
  void on_start(const Reply& /*reply*/) override {}

  Flow on_bytes(std::string_view bytes) override {
    response_.body += bytes;
    return response_.body.size() <= longest_ ? Flow::kMore : Flow::kEnough;
  }

  std::string name_;
  std::size_t longest_;
  Response response_;
};

/// Uses HEAD where that works, and otherwise asks for the first byte.
class Probe final : public Fetch {
 public:
  Probe(Reactor& reactor, const NamedResource& target) : Fetch(reactor, target, 1) {}

 private:
  void prepare(Request& request) override {
    // A signature in the query holds for GET alone.
    if (request.url.find('?') != std::string::npos) head_only_ = false;
    request.head_only = head_only_;
    if (!head_only_) request.range = "0-0";
    Fetch::prepare(request);
  }

  Outcome accept(const Reply& reply) override {
    const bool settled = reply.status == 404 || (reply.ok() && reply.file_size);
    if (!settled && std::exchange(head_only_, false)) return Outcome::kAskDifferently;
    return Fetch::accept(reply);
  }

  bool head_only_ = true;
};

}  // namespace

Response fetch(const NamedResource& target) { return ScopedRequest<Fetch>(target)->wait(); }

std::vector<Reply> probe(const std::vector<NamedResource>& targets) {
  std::vector<Reply> replies;
  std::deque<ScopedRequest<Probe>> running;
  while (replies.size() < targets.size()) {
    const std::size_t next = replies.size() + running.size();
    if (next < targets.size() && running.size() < kProbesAtOnce) {
      running.emplace_back(targets[next]);
    } else {
      replies.push_back(running.front()->wait().reply);
      running.pop_front();
    }
  }
  return replies;
}

std::optional<FileInfo> file_in(const Reply& reply, const std::string& path) {
  if (reply.status == 404 || reply.status == 410) return std::nullopt;
  const bool has_no_first_byte = reply.status == 416;
  if (!reply.ok() && !has_no_first_byte) throw DataError(reply.complaint(), without_secrets(path));
  return FileInfo{path, without_secrets(path),
                  has_no_first_byte ? 0 : reply.file_size.value_or(FileInfo::kUnknownSize),
                  reply.etag.empty() ? reply.modified : reply.etag};
}

}  // namespace feedline::io::remote
