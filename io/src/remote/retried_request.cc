#include "remote/retried_request.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <optional>
#include <random>
#include <utility>

#include "feedline/core/errors.h"
#include "feedline/core/log.h"
#include "feedline/io/internal/interrupt.h"
#include "feedline/io/internal/storage_wait.h"

namespace feedline::io::remote {
namespace {

constexpr double kFirstBackoff = 0.1;
constexpr double kLongestBackoff = 10;
constexpr double kLongestRetryAfter = 60;
constexpr double kLongestQuotaWait = 3600;
constexpr double kNoteworthyQuotaWait = 10;
constexpr double kResourcePeriod = 0.005;
constexpr int kRetriesOfUnknownServer = 3;
constexpr std::chrono::milliseconds kInterruptPeriod{20};

/// S3 gives its own timeout the status 400.
bool is_transient(const Reply& reply) {
  const int status = reply.status;
  return status == 408 || status == 429 || (status >= 500 && status != 501) ||
         reply.error_code == "RequestTimeout";
}

bool is_unreachable(CURLcode result) {
  return result == CURLE_COULDNT_RESOLVE_HOST || result == CURLE_COULDNT_RESOLVE_PROXY ||
         result == CURLE_COULDNT_CONNECT || result == CURLE_SSL_CONNECT_ERROR;
}

/// Why trying again is no use, or nothing. libcurl's detailed messages may quote the URL.
std::string permanent_problem(CURLcode result) {
  switch (result) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      return "the server's TLS certificate cannot be verified. If a private authority issued it, "
             "name that authority's certificate file in SSL_CERT_FILE";
    case CURLE_UNSUPPORTED_PROTOCOL:
      return "the server does not speak HTTP, or redirects to a less secure or unknown protocol";
    case CURLE_URL_MALFORMAT:
    case CURLE_TOO_MANY_REDIRECTS:
    case CURLE_BAD_FUNCTION_ARGUMENT:
      return curl_easy_strerror(result);
    default:
      return {};
  }
}

/// Many requests wait at once, but the user needs to hear of it only once for each wait.
bool is_first_to_wait(double seconds) {
  static std::atomic<std::chrono::steady_clock::time_point> quiet_until{};
  const auto now = std::chrono::steady_clock::now();
  if (now < quiet_until.load()) return false;
  quiet_until = now + std::chrono::seconds(static_cast<std::int64_t>(seconds));
  return true;
}

}  // namespace

double pause_after(int failures) {
  std::random_device source;
  const double longest = std::min(kFirstBackoff * std::exp2(failures - 1), kLongestBackoff);
  return std::uniform_real_distribution(longest / 2, longest)(source);
}

DataError out_of_tries(const std::string& problem, int attempts) {
  return DataError(
             fmt::format(
                 "the download failed: {} (attempts: {}; FEEDLINE_DOWNLOAD_RETRIES allows more)",
                 problem, attempts))
      .unskippable();
}

RetriedRequest::RetriedRequest(Reactor& reactor, ResourcePtr resource)
    : reactor_(reactor), resource_(std::move(resource)), first_request_(resource_->request()) {}

void RetriedRequest::start() {
  self_ = shared_from_this();
  reactor_.post(guarded([this] {
    attempt();
    watch_for_stalls();
  }));
}

void RetriedRequest::cancel() {
  reactor_.post([self = shared_from_this()] { self->end(nullptr); });
}

void RetriedRequest::resume() {
  reactor_.post(guarded([this] {
    if (transfer_) transfer_->resume();
  }));
}

std::unique_lock<std::mutex> RetriedRequest::wait_until(const std::function<bool()>& ready) {
  const auto is_over = [&] { return ready() || ended_; };
  std::optional<StorageWait> waiting;
  while (true) {
    check_interrupt();
    std::unique_lock lock(mutex);
    if (!notice_.empty()) {
      const std::string notice = std::exchange(notice_, {});
      lock.unlock();
      warn(notice);
    } else if (is_over() == waiting.has_value()) {
      // The wait begins or ends, which must happen without the lock.
      lock.unlock();
      waiting ? waiting.reset() : static_cast<void>(waiting.emplace());
    } else if (waiting) {
      changed.wait_for(lock, kInterruptPeriod, is_over);
    } else {
      if (failure_ && !ready()) std::rethrow_exception(failure_);
      return lock;
    }
  }
}

Reactor::Action RetriedRequest::guarded(std::function<void()> step) {
  return [weak = weak_from_this(), step = std::move(step)] {
    const std::shared_ptr<RetriedRequest> self = weak.lock();
    if (!self || self->ended_) return;
    try {
      step();
    } catch (...) {
      self->end(std::current_exception());
    }
  };
}

void RetriedRequest::attempt() {
  transfer_.reset();
  std::optional<Request> next =
      first_request_ ? std::exchange(first_request_, {}) : resource_->request();
  if (!next) return reactor_.after(kResourcePeriod, guarded([this] { attempt(); }));
  Request& request = *next;
  if (request.certificates.empty()) request.certificates = settings_.certificates;
  request.connect_seconds = settings_.stall_seconds;
  renewable_ = request.renewable;
  prepare(request);
  transfer_.emplace(reactor_, request, static_cast<Transfer::Receiver&>(*this));
}

void RetriedRequest::on_end(CURLcode result, std::exception_ptr thrown) {
  if (thrown) return end(std::move(thrown));
  guarded([this, result] { judge(result); })();
}

void RetriedRequest::judge(CURLcode result) {
  if (satisfied()) return end(nullptr);
  Reply reply = transfer_->reply();
  if (resource_->learn(reply)) return attempt();
  if (!reply.ok()) reply.advice = resource_->advice(reply);
  if (wait_out_quota(reply)) return;
  if (result != CURLE_OK && reply.status < 400) {
    if (std::string problem = permanent_problem(result); !problem.empty()) {
      throw DataError(problem).unskippable();
    }
    // A name that was never reached is more likely mistyped than down.
    const bool doubtful = is_unreachable(result) && !server_is_known();
    return retry(
        curl_easy_strerror(result),
        doubtful ? std::min(settings_.retries, kRetriesOfUnknownServer) : settings_.retries, 0);
  }
  if (is_transient(reply) || (renewable_ && server_is_known() && reply.doubts_credentials())) {
    return retry(reply.complaint(), settings_.retries,
                 std::clamp(transfer_->retry_after(), 0.0, kLongestRetryAfter));
  }
  switch (accept(reply)) {
    case Outcome::kDone:
      return end(nullptr);
    case Outcome::kIncomplete:
      return retry("the reply ended early", settings_.retries, 0);
    case Outcome::kAskDifferently:
      return attempt();
  }
}

void RetriedRequest::retry(const std::string& problem, int retries, double least_pause) {
  transfer_.reset();
  if (++failures_ > retries) throw out_of_tries(problem, failures_);
  reactor_.after(least_pause + pause_after(failures_), guarded([this] { attempt(); }));
}

/// A server that says when it will answer again has not failed, so this uses up no retry.
bool RetriedRequest::wait_out_quota(const Reply& reply) {
  const auto seconds = static_cast<double>(reply.quota_seconds);
  if (reply.status != 429 || seconds == 0) return false;
  quota_waits_ += seconds;
  if (quota_waits_ > kLongestQuotaWait) {
    throw DataError(fmt::format("the rate limit would last over an hour: {}", reply.complaint()))
        .unskippable();
  }
  if (seconds >= kNoteworthyQuotaWait && is_first_to_wait(seconds)) {
    const std::lock_guard lock(mutex);
    notice_ = fmt::format("a server's rate limit is used up, so downloads wait for {} s. {}",
                          seconds, reply.advice);
  }
  transfer_.reset();
  // The server rounds its seconds, perhaps down.
  reactor_.after(seconds + 0.5 + pause_after(4), guarded([this] { attempt(); }));
  return true;
}

void RetriedRequest::watch_for_stalls() {
  const double limit = settings_.stall_seconds;
  if (transfer_ && transfer_->silent_seconds() >= limit) {
    if (satisfied()) return end(nullptr);
    retry(fmt::format("the server stalled for {} s, the limit in FEEDLINE_DOWNLOAD_TIMEOUT", limit),
          settings_.retries, 0);
  }
  reactor_.after(limit / 8, guarded([this] { watch_for_stalls(); }));
}

void RetriedRequest::end(std::exception_ptr failure) {
  const std::shared_ptr<RetriedRequest> self = std::move(self_);
  transfer_.reset();
  first_request_.reset();
  const std::lock_guard lock(mutex);
  if (std::exchange(ended_, true)) return;
  failure_ = std::move(failure);
  changed.notify_all();
}

}  // namespace feedline::io::remote
