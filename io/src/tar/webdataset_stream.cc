#include <fmt/core.h>

#include <deque>
#include <unordered_set>
#include <variant>

#include "feedline/core/internal/digest.h"
#include "feedline/io/internal/webdataset.h"
#include "tar/fields.h"
#include "tar/link_targets.h"
#include "tar/members.h"

namespace feedline::io {
namespace {

/// A sample is held back until this much has been read after it, each sample counting a page more
/// than its size. Members that are not adjacent are then mostly found before half a sample is out.
constexpr std::size_t kHeldBytes = std::size_t{1} << 20U;

std::size_t weight_of(const Record& record) {
  return record.error ? kHeldBytes : footprint(record.value) + 4096;
}

MemberNames names_in(const List& parts) {
  MemberNames names{std::string(parts.front().as_str()), {}};
  names.extensions.reserve(parts.size() / 2);
  for (std::size_t i = 1; i < parts.size(); i += 2)
    names.extensions.emplace_back(parts[i].as_str());
  return names;
}

/// A record's value is a list: the key, and then each member's extension and contents. The
/// contents are None for a member that no field needs.
class WebDatasetReader final : public RecordReader {
 public:
  WebDatasetReader(FileInfo file, const WebDatasetOptions& options, NamesObserver observer)
      : file_(std::move(file)),
        options_(options),
        observer_(std::move(observer)),
        tar_(BufferedInput(file_, {})),
        links_(file_) {}

  /// Reads all earlier headers, since a key that comes again must be noticed.
  void seek(RecordPosition position) override {
    while (count_ < position.count) {
      if (!start_sample()) throw DataError("the file ends before the saved position");
    }
  }

  std::optional<Record> next() override {
    while (!ended_ && !first_may_leave()) hold_another();
    if (held_.empty() && damage_) std::rethrow_exception(damage_);
    if (held_.empty()) return std::nullopt;
    Record record = std::move(held_.front());
    held_.pop_front();
    held_weight_ -= weight_of(record);
    return record;
  }

  std::string place() const override { return tar_.place(); }

  Value parse(const Record& record) const override {
    const List& parts = record.value.as_list();
    SampleBuilder sample(file_, parts.front().as_str(), options_);
    const auto add = [&](std::size_t member, const std::string* field) {
      sample.add(
          parts[2 * member + 1].as_str(), [&] { return parts[2 * member + 2].as_bytes(); }, field);
    };
    if (options_.fields.empty()) {
      for (std::size_t member = 0; member < parts.size() / 2; ++member) add(member, nullptr);
    } else {
      const auto members = members_of_fields(file_, names_in(parts), options_);
      for (std::size_t i = 0; i < members.size(); ++i) add(members[i], &options_.fields[i].first);
    }
    return std::move(sample).finish();
  }

 private:
  bool first_may_leave() const {
    if (held_.empty()) return false;
    return held_.front().error || held_weight_ - weight_of(held_.front()) >= kHeldBytes;
  }

  void hold_another() {
    try {
      auto record = read_sample();
      ended_ = !record;
      if (record) held_weight_ += weight_of(held_.emplace_back(std::move(*record)));
    } catch (const DataError&) {
      damage_ = std::current_exception();
      ended_ = true;
    }
  }

  std::optional<Record> read_sample() {
    if (!start_sample()) return std::nullopt;
    Record record{.number = count_, .end = {.count = count_}};
    List parts{key_};
    SampleBudget budget(options_.max_record_bytes);
    for (; name_ && name_->key == key_; advance()) {
      parts.emplace_back(name_->extension);
      if (!may_give_a_field(name_->extension, options_)) {
        parts.emplace_back();
        continue;
      }
      auto contents = read_member(budget);
      if (const auto* problem = std::get_if<DataError>(&contents)) {
        record.error = std::make_exception_ptr(*problem);
        return record;
      }
      parts.emplace_back(std::get<Buffer>(std::move(contents)));
    }
    if (observer_) observer_(count_, names_in(parts));
    record.value = std::move(parts);
    return record;
  }

  /// Moves to the next member that is part of a sample.
  void advance() {
    name_.reset();
    while (!name_ && (member_ = tar_.next())) name_ = sample_part(*member_);
    if (name_ && name_->key != key_ &&
        !seen_.insert(Digest().add_text(name_->key).value()).second) {
      held_.clear();
      // Incomplete samples may have been delivered already, so this error must not be skipped.
      throw DataError(
          fmt::format("the members of sample {} are not adjacent, which a compressed or remote tar "
                      "needs. Repack it with `tar --sort=name`, or read it as a plain local tar",
                      name_->key))
          .unskippable();
    }
  }

  /// Passes over what is left of the last sample. Returns false at the end.
  bool start_sample() {
    if (count_ == 0) advance();
    while (name_ && name_->key == key_) advance();
    if (!name_) return false;
    key_ = name_->key;
    ++count_;
    return true;
  }

  /// The member's contents, or a problem that spoils only its sample.
  std::variant<Buffer, DataError> read_member(SampleBudget& budget) {
    TarMember member = *member_;
    const bool linked = member.kind == TarMember::Kind::kHardLink;
    const Buffer* known = linked ? links_.kept(member.link) : nullptr;
    if (known != nullptr) {
      member = {.kind = TarMember::Kind::kFile, .size = known->size()};
    } else if (linked) {
      member = links_.find(member).value_or(member);
    }
    const auto place = [&] { return member_place(file_, key_, name_->extension); };
    if (member.kind != TarMember::Kind::kFile) return DataError(link_problem(*member_), place());
    if (member.size > options_.max_record_bytes) {
      return too_large("the member", options_.max_record_bytes).at(place());
    }
    try {
      budget.add_read(member.size);
    } catch (const DataError& error) {
      return error.at(sample_place(file_, key_));
    }
    if (known != nullptr) return Buffer::copy_of(known->view());
    return linked ? links_.read(member_->link) : tar_.read();
  }

  FileInfo file_;
  WebDatasetOptions options_;
  NamesObserver observer_;
  TarReader tar_;
  LinkTargets links_;
  std::optional<TarMember> member_;
  std::optional<MemberName> name_;
  std::string key_;
  std::unordered_set<std::uint64_t> seen_;
  std::uint64_t count_ = 0;

  std::deque<Record> held_;
  std::size_t held_weight_ = 0;
  bool ended_ = false;
  std::exception_ptr damage_;
};

}  // namespace

RecordReaderPtr read_webdataset(const FileInfo& file, const WebDatasetOptions& options,
                                NamesObserver observer) {
  return std::make_unique<WebDatasetReader>(file, options, std::move(observer));
}

}  // namespace feedline::io
