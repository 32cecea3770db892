#include "remote/hub_request.h"

#include <deque>
#include <fstream>
#include <map>
#include <mutex>
#include <utility>

#include "feedline/core/errors.h"
#include "feedline/core/internal/fork.h"
#include "remote/process_wide.h"
#include "remote/settings.h"

namespace feedline::io::remote {
namespace {

constexpr int kMostHops = 10;
constexpr int kMostRefusals = 2;

/// The token in the variables, or else the one that `hf auth login` has saved.
std::string hub_token() {
  std::string token = first_variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (!token.empty()) return std::string(trim(token));
  const std::string home =
      variable_or("HF_HOME", variable_or("XDG_CACHE_HOME", "~/.cache") + "/huggingface");
  std::ifstream(with_home(variable_or("HF_TOKEN_PATH", home + "/token"))) >> token;
  return token;
}

/// Where the Hub has sent requests for files. Thread-safe.
class Redirects {
 public:
  /// What a request is to do: go to `target`, or ask the Hub and hold `claim` meanwhile. With
  /// neither, another request is asking.
  struct Route {
    std::string target{};
    std::shared_ptr<void> claim{};
  };

  Route route(const std::string& key) {
    const std::lock_guard lock(mutex_);
    const auto [place, is_new] = entries_.try_emplace(key);
    Entry& entry = place->second;
    if (is_new) order_.push_back(place);
    if (order_.size() > kMostEntries) {
      entries_.erase(order_.front());
      order_.pop_front();
    }
    if (!entry.target.empty()) return {entry.target};
    if (!entry.claim.expired() && entry.claimant.here()) return {};
    const auto claim = std::make_shared<bool>();
    entry = {{}, claim, {}};
    return {{}, claim};
  }

  /// Does nothing if another request has replaced `stale` already.
  void replace(const std::string& key, const std::string& stale, std::string target) {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(key);
    if (found != entries_.end() && found->second.target == stale) {
      found->second.target = std::move(target);
    }
  }

 private:
  /// A signed URL takes about a kilobyte.
  static constexpr std::size_t kMostEntries = 16384;

  struct Entry {
    std::string target;
    std::weak_ptr<void> claim;
    Birthplace claimant;
  };

  ForkSafeMutex mutex_;  // guards all below
  std::map<std::string, Entry> entries_;
  std::deque<std::map<std::string, Entry>::iterator> order_;
};

class HubResource final : public Resource {
 public:
  HubResource(std::string url, bool is_constant)
      : url_(std::move(url)), is_constant_(is_constant) {}

  std::optional<Request> request() override {
    Request request{.url = {}, .follow_redirects = false};
    if (is_constant_) {
      Redirects::Route route = process_wide<Redirects>().route(key());
      if (route.target.empty() && !route.claim) return std::nullopt;
      target_ = std::move(route.target);
      request.claim = std::move(route.claim);
    }
    request.url = asked();
    if (!token_.empty() && is_on_hub(request.url)) {
      request.headers.push_back(bearer_header(token_, "HF_TOKEN"));
    }
    return request;
  }

  bool learn(const Reply& reply) override {
    if (reply.ok()) hops_ = refusals_ = 0;
    if (!reply.location.empty() && ++hops_ <= kMostHops) {
      if (asked().starts_with("https:") && !reply.location.starts_with("https:")) {
        throw DataError("the server redirects to a less secure or unknown protocol").unskippable();
      }
      go_to(reply.location);
      return true;
    }
    // Stores differ in how they say that a signature has expired.
    const bool refused = reply.status / 100 == 4 && reply.status != 408 && reply.status != 416 &&
                         reply.status != 429;
    if (!refused || target_.empty() || ++refusals_ > kMostRefusals) return false;
    go_to({});
    return true;
  }

  std::string advice(const Reply& reply) const override {
    if (!is_on_hub(asked())) return {};
    if (reply.status == 429) return token_.empty() ? "With HF_TOKEN set, the limit is higher." : "";
    if (reply.error_code == "GatedRepo") {
      return "The repository is gated. Accept its terms on its page, and set HF_TOKEN to a token "
             "of that account.";
    }
    if (!reply.doubts_credentials()) return {};
    return token_.empty() ? "Check the repository's name. If it is private or gated, set HF_TOKEN."
                          : "Check the repository's name, and that HF_TOKEN may read it.";
  }

  /// A commit's files cannot change, and the stores behind the Hub have ETags of their own.
  std::string version_in(const Reply& /*reply*/, std::string_view /*known*/) const override {
    return {};
  }

 private:
  const std::string& asked() const { return target_.empty() ? url_ : target_; }
  std::string key() const { return url_ + ' ' + token_; }

  void go_to(std::string target) {
    if (is_constant_) process_wide<Redirects>().replace(key(), target_, target);
    target_ = std::move(target);
  }

  /// A mirror may serve signed URLs from its own host, outside the Hub's routes.
  bool is_on_hub(std::string_view url) const {
    if (!url.starts_with(endpoint_ + '/')) return false;
    const std::string_view route = url.substr(endpoint_.size());
    const std::size_t query = route.find('?');
    return query == route.npos || route.starts_with("/api/") || route.find("/resolve/") < query;
  }

  const std::string url_;
  const bool is_constant_;
  const std::string endpoint_ = hub_endpoint();
  const std::string token_ = hub_token();
  /// Where `url_` leads, if that is known.
  std::string target_;
  int hops_ = 0;
  int refusals_ = 0;
};

}  // namespace

std::string hub_endpoint() {
  const std::string named = as_endpoint(first_variable({"HF_ENDPOINT"}), "https://");
  return named.empty() ? "https://huggingface.co" : named;
}

ResourcePtr hub_resource(std::string url, bool is_constant) {
  return std::make_unique<HubResource>(std::move(url), is_constant);
}

}  // namespace feedline::io::remote
