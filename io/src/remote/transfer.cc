#include "remote/transfer.h"

#include <fmt/core.h>
#include <sys/socket.h>

#include <algorithm>
#include <utility>

#include "feedline/core/errors.h"

namespace feedline::io::remote {
namespace {

constexpr std::size_t kLongestErrorBody = 16 << 10;
constexpr long kReceiveBuffer = 256 << 10;
constexpr long kMostRedirects = 10;

curl_socket_t open_socket(void* /*data*/, curlsocktype /*purpose*/, curl_sockaddr* address) {
  return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

/// Sets an option that a request must not go without. Builds of libcurl may leave some out.
template <class T>
void insist_on(CURL* handle, CURLoption option, T value, const char* purpose) {
  if (const CURLcode code = curl_easy_setopt(handle, option, value); code != CURLE_OK) {
    throw DataError(
        fmt::format("{} cannot {}: {}", curl_version(), purpose, curl_easy_strerror(code)))
        .unskippable();
  }
}

/// Keeps a redirect from reaching local files or other services, and from giving up TLS.
void limit_protocols(CURL* handle, bool secure) {
#if CURL_AT_LEAST_VERSION(7, 85, 0)
  insist_on(handle, CURLOPT_PROTOCOLS_STR, secure ? "https" : "http,https", "limit its protocols");
#else
  insist_on(handle, CURLOPT_PROTOCOLS, long{CURLPROTO_HTTPS | (secure ? 0 : CURLPROTO_HTTP)},
            "limit its protocols");
#endif
}

}  // namespace

Transfer::Transfer(Reactor& reactor, const Request& request, Receiver& receiver)
    : reactor_(reactor), receiver_(receiver), claim_(request.claim) {
  CURL* handle = handle_.get();
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle, CURLOPT_USERAGENT, "feedline");
  // With HTTP/2, libcurl would have to buffer a paused transfer to let the others go on.
  curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, kReceiveBuffer);
  curl_easy_setopt(handle, CURLOPT_MAXREDIRS, kMostRedirects);
  curl_easy_setopt(handle, CURLOPT_OPENSOCKETFUNCTION, open_socket);
  curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, on_header);
  curl_easy_setopt(handle, CURLOPT_HEADERDATA, this);
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_body);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, this);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
  curl_easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L);  // Cancelling does not wait for a name server.
#endif
  describe(request);
  reactor_.add(handle, [this](CURLcode result) {
    if (result == CURLE_OK && !started_) deliver({});
    reply_.add_error_body(error_body_);
    char* location = nullptr;
    curl_easy_getinfo(handle_.get(), CURLINFO_REDIRECT_URL, &location);
    if (location != nullptr) reply_.location = location;
    receiver_.on_end(flow_ == Flow::kEnough ? CURLE_OK : result, thrown_);
  });
}

Transfer::~Transfer() { reactor_.remove(handle_.get()); }

void Transfer::describe(const Request& request) {
  CURL* handle = handle_.get();
  curl_easy_setopt(handle, CURLOPT_URL, request.url.c_str());
  limit_protocols(handle, request.url.starts_with("https:"));
  // libcurl goes on to a host's next address only after half of this.
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS,
                   static_cast<long>(std::min(request.connect_seconds, 300.0) * 1000));
  curl_easy_setopt(handle, CURLOPT_NOBODY, long{request.head_only});
  curl_easy_setopt(handle, CURLOPT_FOLLOWLOCATION, long{request.follow_redirects});
  if (!request.range.empty()) curl_easy_setopt(handle, CURLOPT_RANGE, request.range.c_str());
  for (const std::string& header : request.headers) {
    headers_.reset(curl_slist_append(headers_.release(), header.c_str()));
  }
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers_.get());
  if (!request.certificates.empty()) {
    curl_easy_setopt(handle, CURLOPT_CAINFO, request.certificates.c_str());
  }
  curl_easy_setopt(handle, CURLOPT_PATH_AS_IS, long{request.literal_path});
  if (const auto& signature = request.signature) {
    // Without it, the secret would be sent as a password.
    insist_on(handle, CURLOPT_AWS_SIGV4, ("aws:amz:" + signature->region + ":s3").c_str(),
              "sign requests for S3");
    curl_easy_setopt(handle, CURLOPT_USERNAME, signature->key_id.c_str());
    curl_easy_setopt(handle, CURLOPT_PASSWORD, signature->secret.c_str());
  }
}

void Transfer::resume() {
  if (flow_ != Flow::kPause) return;
  flow_ = Flow::kMore;
  last_heard_ = Clock::now();
  // This delivers the bytes that were held back, and may leave it to us to notice a refusal.
  const CURLcode result = curl_easy_pause(handle_.get(), CURLPAUSE_CONT);
  if (result != CURLE_OK) receiver_.on_end(flow_ == Flow::kEnough ? CURLE_OK : result, thrown_);
}

double Transfer::retry_after() const {
  curl_off_t seconds = 0;
  curl_easy_getinfo(handle_.get(), CURLINFO_RETRY_AFTER, &seconds);
  return static_cast<double>(seconds);
}

double Transfer::silent_seconds() const {
  if (flow_ == Flow::kPause) return 0;
  return std::chrono::duration<double>(Clock::now() - last_heard_).count();
}

std::size_t Transfer::on_header(char* data, std::size_t /*one*/, std::size_t size, void* self) {
  auto& transfer = *static_cast<Transfer*>(self);
  transfer.last_heard_ = Clock::now();
  transfer.reply_.add_header({data, size});
  return size;
}

std::size_t Transfer::on_body(char* data, std::size_t /*one*/, std::size_t size, void* self) {
  auto& transfer = *static_cast<Transfer*>(self);
  transfer.last_heard_ = Clock::now();
  transfer.flow_ = transfer.deliver({data, size});
  if (transfer.flow_ == Flow::kPause) return CURL_WRITEFUNC_PAUSE;
  return transfer.flow_ == Flow::kMore ? size : 0;
}

Flow Transfer::deliver(std::string_view bytes) {
  try {
    if (!reply_.ok()) {
      error_body_ += bytes;
      return error_body_.size() < kLongestErrorBody ? Flow::kMore : Flow::kEnough;
    }
    claim_.reset();
    if (!std::exchange(started_, true)) receiver_.on_start(reply_);
    return receiver_.on_bytes(bytes);
  } catch (...) {
    thrown_ = std::current_exception();
    return Flow::kEnough;
  }
}

}  // namespace feedline::io::remote
