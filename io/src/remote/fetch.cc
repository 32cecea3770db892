#include "remote/fetch.h"

#include <fmt/core.h>

#include <deque>
#include <exception>
#include <utility>

#include "feedline/core/errors.h"
#include "feedline/core/json.h"
#include "remote/retried_request.h"

namespace feedline::io::remote {
namespace {

constexpr std::size_t kLongestBody = 64 << 20;
constexpr std::size_t kRequestsAtOnce = 32;

class Fetch : public RetriedRequest {
 public:
  Fetch(Reactor& reactor, NamedResource target, std::size_t longest = kLongestBody)
      : RetriedRequest(reactor, std::move(target.resource)),
        name_(std::move(target.name)),
        longest_(longest) {}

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
    response_.body += bytes.substr(0, longest_);
    return response_.body.size() <= longest_ ? Flow::kMore : Flow::kEnough;
  }

  std::string name_;
  std::size_t longest_;
  Response response_;
};

/// Uses HEAD where that works, and otherwise asks for the first byte.
class Probe final : public Fetch {
 public:
  Probe(Reactor& reactor, NamedResource target) : Fetch(reactor, std::move(target), 1) {}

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

template <class Kind>
std::vector<Response> ask_all(std::vector<NamedResource> targets) {
  std::vector<Response> responses;
  std::deque<ScopedRequest<Kind>> running;
  while (responses.size() < targets.size()) {
    const std::size_t next = responses.size() + running.size();
    if (next < targets.size() && running.size() < kRequestsAtOnce) {
      running.emplace_back(std::move(targets[next]));
    } else {
      responses.push_back(running.front()->wait());
      running.pop_front();
    }
  }
  return responses;
}

}  // namespace

Response fetch(NamedResource target) { return ScopedRequest<Fetch>(std::move(target))->wait(); }

std::vector<Response> fetch_all(std::vector<NamedResource> targets) {
  return ask_all<Fetch>(std::move(targets));
}

std::vector<Response> probe(std::vector<NamedResource> targets) {
  return ask_all<Probe>(std::move(targets));
}

void read_json(const Response& response, const std::string& name, std::string_view setting,
               const std::function<void(const Value&)>& read) {
  if (!response.reply.ok()) throw DataError(response.reply.complaint(), name).unskippable();
  try {
    read(parse_json(response.body));
  } catch (const std::exception&) {
    throw DataError(fmt::format("the server's answer is no listing of files. Check {}", setting),
                    name)
        .unskippable();
  }
}

std::optional<FileInfo> file_in(const Reply& reply, const std::string& path) {
  if (reply.status == 404 || reply.status == 410) return std::nullopt;
  const bool has_no_first_byte = reply.status == 416;
  if (!reply.ok() && !has_no_first_byte) throw DataError(reply.complaint(), without_secrets(path));
  return FileInfo{{},
                  {},
                  has_no_first_byte ? 0 : reply.file_size.value_or(FileInfo::kUnknownSize),
                  reply.etag.empty() ? reply.modified : reply.etag};
}

}  // namespace feedline::io::remote
