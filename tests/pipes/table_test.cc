#include "feedline/pipes/table.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <numeric>
#include <thread>

#include "feedline/core/errors.h"
#include "feedline/io/internal/arrow.h"
#include "feedline/reading_service/data_loader.h"

namespace feedline {
namespace {

/// A stream of batches of 100 rows, whose one column "n" counts from 0 as int32.
class CountingStream {
 public:
  static constexpr int kRows = 100;

  explicit CountingStream(int batches, const char* format = "i") : batches_(batches) {
    field_.format = format;
  }

  ArrowArrayStream* get() { return &stream_; }

  /// A batch that fails to come.
  int fails_at = -1;
  std::atomic<int> alive{0};

 private:
  struct Batch {
    CountingStream* stream;
    std::array<std::int32_t, kRows> numbers{};
    std::array<const void*, 2> buffers{nullptr, numbers.data()};
    ArrowArray column{kRows, 0, 0, 2, 0, buffers.data(), nullptr, nullptr, nullptr, nullptr};
    ArrowArray* columns = &column;
  };

  static CountingStream& self(ArrowArrayStream* stream) {
    return *static_cast<CountingStream*>(stream->private_data);
  }

  static int schema(ArrowArrayStream* stream, ArrowSchema* out) {
    *out = {"+s", "", nullptr, 0, 1, &self(stream).fields_, nullptr, nullptr, nullptr};
    return 0;
  }

  static int next(ArrowArrayStream* stream, ArrowArray* out) {
    CountingStream& source = self(stream);
    if (source.made_ == source.fails_at) return EIO;
    if (source.made_ == source.batches_) return 0;
    auto* batch = new Batch{&source};
    std::iota(batch->numbers.begin(), batch->numbers.end(), kRows * source.made_++);
    ++source.alive;
    *out = {kRows, 0, 0, 1, 1, batch->buffers.data(), &batch->columns, nullptr, release, batch};
    return 0;
  }

  static void release(ArrowArray* array) {
    const std::unique_ptr<Batch> batch(static_cast<Batch*>(array->private_data));
    --batch->stream->alive;
    array->release = nullptr;
  }

  int batches_;
  int made_ = 0;
  ArrowSchema field_{"i", "n", nullptr, 0, 0, nullptr, nullptr, nullptr, nullptr};
  ArrowSchema* fields_ = &field_;
  ArrowArrayStream stream_{schema, next, [](ArrowArrayStream*) { return "the disk is gone"; },
                           [](ArrowArrayStream* stream) { stream->release = nullptr; }, this};
};

List steps_of(const Pipe& pipe) {
  List steps;
  // A thread of the pool might let go of the pipe only later.
  DataLoader loader(pipe, {.reading_service = InProcessReadingService(0)});
  for (const Value& step : loader) steps.push_back(step);
  return steps;
}

TEST(Table, AStreamOfBatchesGivesRowsAndTypedColumns) {
  CountingStream plain(3);
  CountingStream typed(3);
  const Pipe rows = table(plain.get());
  EXPECT_EQ(plain.get()->release, nullptr);
  EXPECT_EQ(rows.size(), 300U);
  EXPECT_EQ(rows[217], Value(Dict{{"n", 217}}));
  EXPECT_EQ(rows.batch(2).collate()[50]["n"], Value(Tensor::of<std::int64_t>({100, 101})));
  EXPECT_EQ(table(typed.get(), {.typed = true}).batch(3).collate()[33]["n"],
            Value(Tensor::of<std::int32_t>({99, 100, 101})));
}

TEST(Table, DatesAreTheirIntegersAndUnionsAreRefused) {
  CountingStream dates(1, "tdD");
  EXPECT_EQ(table(dates.get())[7]["n"], Value(7));
  CountingStream unions(1, "+us:0");
  EXPECT_THAT([&] { table(unions.get()); }, ::testing::ThrowsMessage<DataError>(
                                                ::testing::HasSubstr("column 'n' holds a union")));
  EXPECT_EQ(unions.alive, 0);
}

TEST(Table, AStreamThatFailsSaysWhyAndKeepsNothing) {
  CountingStream stream(3);
  stream.fails_at = 2;
  EXPECT_THAT([&] { table(stream.get()); },
              ::testing::ThrowsMessage<DataError>(::testing::HasSubstr("the disk is gone")));
  EXPECT_EQ(stream.alive, 0);
  EXPECT_THROW(table(stream.get()), std::invalid_argument);
}

TEST(Table, ARowKeepsItsBatchUntilSomeoneLooksIntoIt) {
  CountingStream stream(3);
  const Value row = table(stream.get())[150];
  const std::size_t bytes = footprint(row);
  EXPECT_EQ(stream.alive, 1);
  EXPECT_EQ(bytes, footprint(row.as_dict()));
  EXPECT_EQ(stream.alive, 0);
  EXPECT_EQ(row["n"], Value(150));
}

TEST(Table, OnlyStagesThatKeepFewRowsHaveThemLetGoOfTheirBatches) {
  const auto batches_kept_by = [](const auto& stage) {
    CountingStream stream(3);
    const List rows = steps_of(stage(table(stream.get()).batch(7).unbatch()));
    EXPECT_FALSE(rows.empty());
    return stream.alive.load();
  };
  const auto part = [](std::size_t index) {
    return [=](const Pipe& rows) { return rows.random_split({0.02, 0.98}, 1, 300)[index]; };
  };
  const auto blind_filter = [](const Pipe& rows) {
    return rows.enumerate().filter([](Value /*number*/) { return Value(true); }, 0);
  };
  EXPECT_EQ(batches_kept_by(part(1)), 3);
  EXPECT_EQ(batches_kept_by(part(0)), 0);
  EXPECT_EQ(batches_kept_by(blind_filter), 0);
}

TEST(Table, ThreadsMayLookIntoRowsThatOthersGather) {
  CountingStream stream(20);
  const List rows = table(stream.get()).batch(2000)[0].as_list();
  const std::jthread looker([&] {
    for (std::size_t i = 0; i < rows.size(); ++i) EXPECT_EQ(rows[i]["n"], Value(i));
  });
  for (std::int64_t i = 0; i < std::ssize(rows); ++i) {
    const auto selection = RowSelection::of({rows[i]});
    EXPECT_EQ(selection ? selection->cells(0)[0] : rows[i]["n"], Value(i));
  }
}

}  // namespace
}  // namespace feedline
