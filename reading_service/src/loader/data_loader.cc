#include "feedline/reading_service/data_loader.h"

#include "loader/loader.h"
#include "loader/options.h"

namespace feedline {

Epoch& Epoch::operator=(Epoch&& other) noexcept {
  if (this == &other) return *this;
  const Epoch replaced(std::move(*this));
  loader_ = std::move(other.loader_);
  ticket_ = other.ticket_;
  current_ = std::move(other.current_);
  return *this;
}

Epoch::~Epoch() {
  if (loader_ && ticket_ != 0) loader_->drop(ticket_);
}

std::optional<Value> Epoch::next() { return loader_->next(ticket_, Loader::Reading::kTake); }
std::optional<Value> Epoch::peek() { return loader_->next(ticket_, Loader::Reading::kPeek); }

Epoch& Epoch::operator++() {
  // Let go of the old batch first, so that its memory can serve a coming one.
  current_.reset();
  current_ = next();
  return *this;
}

DataLoader::DataLoader(const Pipe& pipe, LoaderOptions options)
    : loader_(std::make_shared<Loader>(pipe, std::move(options))) {}

std::uint64_t DataLoader::epoch() const { return loader_->epoch(); }
int DataLoader::rank() const { return loader_->ranks().rank; }
int DataLoader::world_size() const { return loader_->ranks().world_size; }
std::uint64_t DataLoader::size() const { return loader_->size(); }
void DataLoader::set_epoch(std::uint64_t epoch) { loader_->set_epoch(epoch); }
void DataLoader::seed(std::uint64_t seed) { loader_->seed(seed); }
void DataLoader::set_pipe(const Pipe& pipe) { loader_->set_pipe(pipe); }
void DataLoader::skip(std::uint64_t steps) { loader_->skip(steps); }
Value DataLoader::state_dict() const { return loader_->state(); }
void DataLoader::load_state_dict(const Value& state, const LoadOptions& options) {
  loader_->load_state(state, options);
}
Value DataLoader::origins() const { return loader_->origins(); }
Value DataLoader::gather(const Value& outputs) { return loader_->gather(outputs); }
Stats DataLoader::stats() const { return loader_->stats(); }
void DataLoader::start_trace(const std::string& path) {
  loader_->recorder().start_trace(path, rank());
}
void DataLoader::stop_trace() { loader_->recorder().stop_trace(); }
std::string DataLoader::explain() const { return loader_->explain(); }
void DataLoader::shutdown() { loader_->shutdown(); }

Epoch iterate(const Pipe& pipe, Framework tensors, Poll poll) {
  return DataLoader(pipe, {.reading_service = loading::CallerService(Ranks{}),
                           .tensors = tensors,
                           .poll = std::move(poll)})
      .iterate();
}

}  // namespace feedline
