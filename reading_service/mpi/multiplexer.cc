#include "multiplexer.h"

#include <cstring>

#include "feedline/core/errors.h"
#include "lifetime.h"
#include "ranks/routes.h"

namespace feedline::mpi {
namespace {

/// MPI counts bytes in an int.
constexpr std::size_t kLongestPiece = std::size_t{1} << 30;
constexpr int kTag = 0;
constexpr double kSecondsToFinish = 10;

bool is_complete(MPI_Request& request) {
  int complete = 0;
  MPI_Test(&request, &complete, MPI_STATUS_IGNORE);
  return complete != 0;
}

}  // namespace

Multiplexer& Multiplexer::of(MPI_Comm parent) {
  const MpiLock lock;
  static int key = MPI_KEYVAL_INVALID;
  if (key == MPI_KEYVAL_INVALID) {
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, nullptr);
  }
  Multiplexer* multiplexer = nullptr;
  int found = 0;
  MPI_Comm_get_attr(parent, key, static_cast<void*>(&multiplexer), &found);
  if (found != 0) return *multiplexer;

  multiplexer = new Multiplexer(parent);
  MPI_Comm_set_attr(parent, key, multiplexer);
  before_the_end([multiplexer](bool finalising) { multiplexer->finish(finalising); });
  return *multiplexer;
}

Multiplexer::Multiplexer(MPI_Comm parent) {
  MPI_Comm_rank(parent, &rank_);
  MPI_Comm_size(parent, &size_);
  if (MPI_Comm_idup(parent, &comm_, &duplication_) != MPI_SUCCESS) {
    throw DistributedError("MPI cannot duplicate the loader's communicator.");
  }
}

bool Multiplexer::ready() {
  const MpiLock lock;
  if (!lock || !is_complete(duplication_)) return false;
  // After an error MPI's state is undefined, so it may as well report it and end the job.
  MPI_Comm_set_errhandler(comm_, MPI_ERRORS_ARE_FATAL);
  return true;
}

std::pair<std::uint64_t, std::shared_ptr<Inbox>> Multiplexer::open() {
  const MpiLock lock;
  return *inboxes_.try_emplace(opened_++, std::make_shared<Inbox>()).first;
}

void Multiplexer::close(std::uint64_t channel) {
  const MpiLock lock;
  if (inboxes_.erase(channel) == 0 || tcp_) return;
  for (const int rank : contacts_) transmit(channel, rank, Kind::kGoodbye, {});
}

void Multiplexer::post(std::uint64_t channel, const std::string& card) {
  for (const int to : ranks::tree_neighbours(rank_, size_))
    transmit(channel, to, Kind::kCard, card);
}

void Multiplexer::send(std::uint64_t channel, int to, std::string message) {
  const MpiLock lock;
  std::size_t sent = 0;
  for (; message.size() - sent > kLongestPiece; sent += kLongestPiece) {
    transmit(channel, to, Kind::kPiece, message.substr(sent, kLongestPiece));
  }
  transmit(channel, to, Kind::kMessage, std::move(message.erase(0, sent)));
}

void Multiplexer::transmit(std::uint64_t channel, int to, Kind kind, std::string text) {
  const MpiLock lock;
  if (!lock) return;
  contacts_.insert(to);
  text.append(reinterpret_cast<const char*>(&channel), sizeof channel);
  text.push_back(static_cast<char>(kind));
  Transfer& transfer = outgoing_.emplace_back(Transfer{std::move(text)});
  MPI_Isend(transfer.packet.data(), static_cast<int>(transfer.packet.size()), MPI_BYTE, to, kTag,
            comm_, &transfer.request);
}

bool Multiplexer::progress() {
  const MpiLock lock;
  if (!lock) return false;
  const auto sent = outgoing_.remove_if([](Transfer& out) { return is_complete(out.request); });
  begin_receiving();
  const bool busy = sent > 0 || !incoming_.empty();
  for (auto& [from, queue] : incoming_) {
    for (; !queue.empty() && is_complete(queue.front().request); queue.pop_front()) {
      dispatch(from, std::move(queue.front().packet));
    }
  }
  std::erase_if(incoming_, [](const auto& entry) { return entry.second.empty(); });
  return busy;
}

void Multiplexer::flush() {
  ranks::linger_until([this] {
    const MpiLock lock;
    if (!outgoing_.empty()) progress();
    return !lock || outgoing_.empty();
  });
}

/// MPI wants every message received before MPI_Finalize, so each rank tells its contacts when it
/// has sent its last. That call waits for all ranks anyway. The limit is for one that is late.
void Multiplexer::finish(bool finalising) {
  while (!inboxes_.empty()) close(inboxes_.begin()->first);
  if (!finalising || !ready()) return flush();
  finishing_ = true;
  for (const int rank : contacts_) transmit(0, rank, Kind::kLast, {});
  std::ignore = ranks::ConnectDeadline(kSecondsToFinish, {}).wait_until([this] {
    progress();
    return outgoing_.empty() && finished_.size() == contacts_.size();
  });
}

void Multiplexer::begin_receiving() {
  // A probe that finds nothing fetches new arrivals only afterwards, so it takes two to be sure.
  for (int misses = 0; misses < 2;) {
    int found = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;
    MPI_Improbe(MPI_ANY_SOURCE, kTag, comm_, &found, &message, &status);
    if (found == 0) {
      ++misses;
      continue;
    }
    int size = 0;
    MPI_Get_count(&status, MPI_BYTE, &size);
    Transfer& transfer = incoming_[status.MPI_SOURCE].emplace_back();
    transfer.packet.resize(static_cast<std::size_t>(size));
    MPI_Imrecv(transfer.packet.data(), size, MPI_BYTE, &message, &transfer.request);
  }
}

void Multiplexer::dispatch(int from, std::string packet) {
  const auto kind = static_cast<Kind>(packet.back());
  std::uint64_t channel = 0;
  const std::size_t length = packet.size() - sizeof channel - 1;
  std::memcpy(&channel, &packet[length], sizeof channel);
  packet.resize(length);

  const bool is_new = contacts_.insert(from).second;
  const bool is_closed = channel < opened_ && !inboxes_.contains(channel);
  const bool may_send = is_new || !finishing_;
  if (is_closed && kind == Kind::kMessage && may_send) transmit(channel, from, Kind::kGoodbye, {});
  if (is_new && finishing_) transmit(0, from, Kind::kLast, {});
  if (kind == Kind::kLast) finished_.insert(from);
  if (kind == Kind::kLast || is_closed) return;
  if (!inboxes_.contains(channel)) inboxes_[channel] = std::make_shared<Inbox>();
  Inbox& inbox = *inboxes_[channel];
  switch (kind) {
    case Kind::kCard:
      inbox.cards[from] = std::move(packet);
      break;
    case Kind::kPiece:
      inbox.unfinished[from] += packet;
      break;
    case Kind::kMessage:
      if (auto start = inbox.unfinished.extract(from)) packet = std::move(start.mapped()) + packet;
      inbox.mailbox.deliver(from, std::move(packet));
      break;
    default:
      inbox.mailbox.report_closed(from, ranks::kClosedItsLoader);
      break;
  }
}

}  // namespace feedline::mpi
