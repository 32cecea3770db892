#pragma once

#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "feedline/reading_service/communicator.h"

namespace feedline::ranks {

/// Passes a transport's messages to its listener, and keeps those that arrive before there is one.
/// It reports each rank's closing only once. Thread-safe. It does not own the listener, which must
/// live until `close`.
class Mailbox {
 public:
  void deliver(int from, std::string text) { put({from, false, std::move(text)}); }
  void report_closed(int from, std::string reason) { put({from, true, std::move(reason)}); }

  void open(Communicator::Listener& listener) {
    const std::lock_guard lock(mutex_);
    listener_ = &listener;
    for (Message& message : std::exchange(early_, {})) hand_over(std::move(message));
  }

  /// Drops everything from now on. Once it has returned, the listener is not being called.
  void close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    early_.clear();
  }

 private:
  struct Message {
    int from;
    bool closes;
    std::string text;
  };

  void put(Message message) {
    const std::lock_guard lock(mutex_);
    if (closed_ || (message.closes && !ended_.insert(message.from).second)) return;
    listener_ ? hand_over(std::move(message)) : early_.push_back(std::move(message));
  }

  void hand_over(Message message) {
    if (message.closes) return listener_->on_closed(message.from, message.text);
    listener_->on_message(message.from, std::move(message.text));
  }

  std::mutex mutex_;  // guards the rest, and is held while the listener runs
  Communicator::Listener* listener_ = nullptr;
  bool closed_ = false;
  std::vector<Message> early_;
  std::set<int> ended_;
};

/// The reason given when a rank's end of a channel was destroyed in good order.
inline constexpr const char* kClosedItsLoader = "it closed its loader";

}  // namespace feedline::ranks
