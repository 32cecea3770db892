#pragma once

#include <curl/curl.h>

#include <chrono>
#include <exception>
#include <functional>
#include <memory>

#include "remote/http.h"
#include "remote/reactor.h"

namespace feedline::io::remote {

enum class Flow : std::uint8_t {
  kMore,
  kPause,   ///< Nothing was taken. The same bytes come again after `Transfer::resume`.
  kEnough,  ///< The rest of the body is not wanted.
};

/// One attempt at a request. It lives on the reactor's thread, and destroying it cancels it.
class Transfer {
 public:
  class Receiver {
   public:
    virtual ~Receiver() = default;

    /// Called for a successful reply only, and `on_start` first. Both may throw.
    virtual void on_start(const Reply& reply) = 0;
    virtual Flow on_bytes(std::string_view bytes) = 0;

    /// `thrown` is what the two above threw, if anything. It may destroy the transfer.
    virtual void on_end(CURLcode result, std::exception_ptr thrown) = 0;
  };

  Transfer(Reactor& reactor, const Request& request, Receiver& receiver);
  ~Transfer();
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  void resume();

  const Reply& reply() const { return reply_; }

  /// The seconds for which the server asked to be left alone.
  double retry_after() const;

  /// For how long the server has sent nothing while bytes were welcome.
  double silent_seconds() const;

 private:
  using Clock = std::chrono::steady_clock;

  void describe(const Request& request);
  static std::size_t on_header(char* data, std::size_t one, std::size_t size, void* self);
  static std::size_t on_body(char* data, std::size_t one, std::size_t size, void* self);
  Flow deliver(std::string_view bytes);

  Reactor& reactor_;
  Receiver& receiver_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> handle_{curl_easy_init(), curl_easy_cleanup};
  std::shared_ptr<void> claim_;
  Reply reply_;
  std::string error_body_;
  std::exception_ptr thrown_;
  bool started_ = false;
  Flow flow_ = Flow::kMore;
  Clock::time_point last_heard_ = Clock::now();
};

}  // namespace feedline::io::remote
