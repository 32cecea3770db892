#include "remote/http.h"

#include <curl/curl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <memory>
#include <new>
#include <ranges>
#include <stdexcept>

namespace feedline::io::remote {
namespace {

bool is_letter_or_digit(char c) {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

std::string_view between(std::string_view text, std::string_view before, std::string_view after) {
  const std::size_t start = text.find(before);
  if (start == std::string_view::npos) return {};
  text.remove_prefix(start + before.size());
  return text.substr(0, text.find_first_of(after));
}

/// `text` if it is a short name, and so safe to show and to build a host name from.
std::string if_plain(std::string_view text) {
  const auto plain = [](char c) { return is_letter_or_digit(c) || c == '-'; };
  return std::string(text.size() <= 40 && std::ranges::all_of(text, plain) ? text : "");
}

/// Owns a string that libcurl has made.
std::unique_ptr<char, void (*)(void*)> owned(char* text) {
  if (text == nullptr) throw std::bad_alloc();
  return {text, curl_free};
}

/// From the policies in `"api";r=7;t=30, "resolvers";r=0;t=120`, where `r` is what remains.
std::uint64_t wait_for_quota(std::string_view policies) {
  std::uint64_t longest = 0;
  for (const auto piece : std::views::split(policies, ',')) {
    std::string policy(piece.begin(), piece.end());
    std::erase(policy, ' ');
    if (whole_number(between(policy, ";r=", ";")) != 0U) continue;
    longest = std::max(longest, whole_number(between(policy, ";t=", ";")).value_or(0));
  }
  return longest;
}

/// From `<first>; rel="prev", <second>; rel="next"`.
std::string_view next_link(std::string_view links) {
  const std::size_t relation = std::min(links.find("rel=\"next\""), links.find("rel=next"));
  if (relation == links.npos) return {};
  return between(links.substr(std::min(links.rfind('<', relation), links.size())), "<", ">");
}

std::string_view remedy_for(int status) {
  if (status == 401 || status == 403) {
    return ": access is denied. Check the credentials, or whether a signed URL has expired";
  }
  if (status == 404 || status == 410) return ": the file is not there";
  if (status == 429 || status == 503) return ": it is overloaded";
  return "";
}

}  // namespace

void Reply::add_header(std::string_view line) {
  if (line.starts_with("HTTP/")) {  // Each redirect starts afresh.
    *this = {.status = static_cast<int>(whole_number(between(line, " ", " \r\n")).value_or(0))};
    return;
  }
  const std::string name = lower_case(line.substr(0, line.find(':')));
  const std::string_view value = trim(between(line, ":", "\r\n"));
  if (name == "etag") etag = value;
  if (name == "last-modified") modified = value;
  if (name == "x-goog-generation") generation = if_plain(value);
  if (name == "x-error-code") error_code = if_plain(value);
  if (name == "ratelimit") quota_seconds = std::max(quota_seconds, wait_for_quota(value));
  if (name == "link" && next_page.empty()) next_page = next_link(value);
  if (name == "x-amz-bucket-region") region = if_plain(value);
  if (name == "content-length" ||
      (name == "transfer-encoding" && lower_case(value).ends_with("chunked"))) {
    delimited = true;
  }
  if (name == "content-length" && status == 200) file_size = whole_number(value);
  if (name == "content-range" && status != 200) {
    offset = whole_number(between(value, " ", "-")).value_or(0);
    file_size = whole_number(between(value, "/", " "));
  }
}

void Reply::add_error_body(std::string_view body) {
  // The rest of the body is left out, as S3 repeats keys and tokens there.
  if (error_code.empty()) error_code = if_plain(between(body, "<Code>", "<"));
}

std::string Reply::complaint() const {
  return fmt::format("the server answered HTTP {}{}{}{}", status,
                     error_code.empty() ? "" : " (" + error_code + ")", remedy_for(status),
                     advice.empty() ? "" : ". " + std::string(trim(advice, ". \n")));
}

std::string query_string(const Query& query) {
  std::string text;
  for (const auto& [name, value] : query) {
    if (value.empty()) continue;
    text += fmt::format("{}{}={}", text.empty() ? '?' : '&', name, percent_encode(value));
  }
  return text;
}

std::string bearer_header(std::string_view token, std::string_view source) {
  if (std::ranges::any_of(token, [](char c) { return c <= ' ' || c > '~'; })) {
    throw std::invalid_argument(
        fmt::format("the token in {} has a space or another character that no token has", source));
  }
  return fmt::format("Authorization: Bearer {}", token);
}

std::string percent_encode(std::string_view text, std::string_view keep) {
  std::string encoded;
  while (!text.empty()) {
    const std::string run(text.substr(0, text.find_first_of(keep)));
    encoded += owned(curl_easy_escape(nullptr, run.c_str(), static_cast<int>(run.size()))).get();
    text.remove_prefix(run.size());
    if (text.empty()) break;
    encoded += text.front();
    text.remove_prefix(1);
  }
  return encoded;
}

std::string form_decode(std::string text) {
  std::ranges::replace(text, '+', ' ');
  return percent_decode(text);
}

std::string percent_decode(const std::string& text) {
  int size = 0;
  const auto decoded =
      owned(curl_easy_unescape(nullptr, text.c_str(), static_cast<int>(text.size()), &size));
  return {decoded.get(), static_cast<std::size_t>(size)};
}

std::optional<std::uint64_t> whole_number(std::string_view text) {
  return whole_text_as<std::uint64_t>(text);
}

}  // namespace feedline::io::remote
