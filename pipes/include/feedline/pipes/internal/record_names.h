// How users name records: by source, file and number, whatever the stages of the plan.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "feedline/pipes/internal/cursor.h"

namespace feedline::engine {

struct RecordName {
  /// Throws `std::invalid_argument` unless `value` is a dict such as `to_dict` gives.
  static RecordName from_dict(const Value& value);
  Value to_dict() const;

  friend auto operator<=>(const RecordName&, const RecordName&) = default;

  std::optional<std::string> source{};
  std::optional<std::string> file{};
  /// Tells apart sources that have no files and the same name. A dict leaves out 0.
  std::uint64_t input = 0;
  /// Whose share it is in, for a source that shards itself. A dict leaves out 0.
  std::uint64_t rank = 0;
  std::uint64_t record = 0;
};

/// A record's source stage, and a number that is unique there: for an indexed source, its index.
struct RecordKey {
  friend auto operator<=>(const RecordKey&, const RecordKey&) = default;

  StageId stage = kNoStage;
  std::uint64_t number = 0;
};

/// In a stream of files, the bits of `Origin::record` below this one count the file's records from
/// 1. Those above count the lines before it that are no records, for messages.
inline constexpr unsigned kRecordBits = 40;
inline constexpr std::uint64_t kRecordMask = (std::uint64_t{1} << kRecordBits) - 1;
inline constexpr std::uint64_t kTooManyOtherLines = (Origin::kGrouped >> kRecordBits) - 1;

/// Translates between one plan's origins and their names. Immutable.
class RecordNames {
 public:
  /// What `find` knows of a name.
  struct Found {
    /// Several sources may read the same record.
    std::vector<RecordKey> keys{};
    /// Why there are none.
    std::string problem{};
  };

  /// It keeps the plan's nodes alive, and does not need the plan.
  explicit RecordNames(const Plan& plan);

  /// A dict for each record of `sample`.
  List list(const Provenance& sample) const;

  RecordKey key_of(const Origin& origin) const;

  /// With `probe`, it may read a stream's file to see whether that has the record.
  std::vector<Found> find(std::span<const RecordName> names, bool probe) const;

  /// The name that the stage's samples go by, or the first of several.
  const std::optional<std::string>& label_of(StageId stage) const {
    return labels_.at(stage).at(0);
  }

  /// `cursor`, which reads an input of the mix at `context`. If a source behind it goes by other
  /// names too, its samples are marked with this one.
  static CursorPtr name_branch(const Context& context, std::size_t input, CursorPtr cursor);

 private:
  using Label = std::optional<std::string>;

  struct Source {
    std::uint64_t number_of(std::uint64_t file, std::uint64_t record) const;
    std::optional<std::uint64_t> records_in(std::uint64_t file, bool probe) const;

    NodePtr node{};
    const IndexedSource* indexed = nullptr;
    FileNames files{};
    /// The index at which each named file starts. Empty for a stream, or if each sample is a file.
    std::span<const std::uint64_t> starts{};
    /// What its files' locations have in common with those of other sources of its name.
    std::size_t folder_size = 0;
    std::uint64_t input = 0;
  };

  void add_labels(const Plan& plan, StageId id, const Label& label);
  void tell_sources_apart(const Plan& plan);
  RecordName name_of(const Origin& origin) const;
  void find_in(StageId stage, std::span<const RecordName> names, bool probe,
               std::vector<Found>& found) const;
  std::string explain_missing(const RecordName& name) const;

  /// All by stage. Only a source has a node.
  std::vector<Source> sources_;
  std::vector<std::vector<Label>> labels_;
  /// For a mix: the name of each input.
  std::vector<std::vector<std::string>> branches_;
};

}  // namespace feedline::engine
