#include <algorithm>

#include "operators/columns.h"
#include "operators/eras.h"
#include "operators/operator.h"
#include "operators/packing/pack.h"
#include "operators/packing/packed_columns.h"

namespace feedline {
namespace {

using namespace engine;

std::string pack_signature(std::string_view length, const PackOptions& options) {
  const bool fits = options.mode == PackMode::kBestFit;
  const char* overlong = options.overlong == Overlong::kTruncate ? ", truncate"
                         : options.overlong == Overlong::kDrop   ? ", drop"
                                                                 : "";
  return fmt::format("pack({}{}{}{})", length, options.eos ? ", eos" : "",
                     fits ? fmt::format(", best fit of {}", options.buffer_size) : "", overlong);
}

class PackNode final : public Node, public Streamed, public Resizable, public Reforming {
 public:
  PackNode(const NodePtr& input, std::uint64_t seq_len, const PackOptions& options)
      : Node({.name = "pack",
              .relation = Relation::kOpaque,
              .signature = pack_signature(std::to_string(seq_len), options),
              .length = input->length().blurred()},
             {input}),
        Resizable(seq_len, "seq_len of pack", true),
        packing_{seq_len, options} {}

  CursorPtr open(const Context& context) const override { return open_packing(context, packing_); }

  std::string fixed_signature() const override { return pack_signature("n", packing_.options); }

  void adjust(const Value& old_settings, SavedLanes& saved) const override {
    if (saved.afresh) {
      for (SavedLanes::Lane& lane : saved.lanes) lane.state = {};
    } else if (old_settings != settings()) {
      Eras::retire(saved, [&](const Dict&) { return old_settings; }, "row lengths of pack");
    }
  }

  /// Where the text does not say, it tries powers of two, and one more for a shifted target.
  std::vector<Builder> forerunners(std::string_view text, bool cut_off) const override {
    std::vector<std::uint64_t> lengths = sizes_after("pack(", text, packing_.seq_len);
    for (std::uint64_t length = 8; cut_off && length <= (1U << 17U); length *= 2) {
      lengths.insert(lengths.end(), {length, length + 1});
    }
    std::vector<Builder> builders;
    builders.reserve(lengths.size());
    for (const std::uint64_t length : lengths) {
      builders.emplace_back([this, length](const Inputs& over) {
        return std::make_shared<PackNode>(over[0], length, packing_.options);
      });
    }
    return builders;
  }

  bool works_ahead() const override { return packing_.options.mode == PackMode::kBestFit; }

  Value reformed(const Mark& mark) const override {
    return repacking_position(mark, packing_.seq_len);
  }

  CursorPtr reform(const Context& context, CursorPtr lane) const override {
    return open_repacking(context, packing_, std::move(lane));
  }

 private:
  Packing packing_;
};

}  // namespace

Pipe Pipe::pack(std::int64_t seq_len, const PackOptions& options) const {
  const std::uint64_t length = at_least(1, seq_len, "seq_len");
  if (at_least(1, options.buffer_size, "buffer_size") > Length::kMax / 8 / length) {
    throw std::invalid_argument("seq_len times buffer_size is more tokens than memory can hold");
  }
  if (Columns(options.input_col).several()) throw std::invalid_argument("pack takes one input_col");
  check_packed_columns(options);
  return make_operator<PackNode>({node_}, length, options);
}

}  // namespace feedline
