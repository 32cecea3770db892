#include "workers/messages.h"

#include <gtest/gtest.h>

#include <system_error>

#include "feedline/core/errors.h"
#include "feedline/core/object.h"
#include "feedline/pipes/sources.h"

namespace feedline::workers {
namespace {

class Stubborn final : public Object {
 public:
  std::string type_name() const override { return "Stubborn"; }
};

template <class Sent>
std::exception_ptr carried(const Sent& error) {
  WireWriter out;
  write_error(out, std::make_exception_ptr(error));
  const std::string message = std::move(out).finish();
  WireReader in(message);
  return read_error(in);
}

template <class Arrives, class Sent>
Arrives carry(const Sent& error) {
  try {
    std::rethrow_exception(carried(error));
  } catch (const Arrives& arrived) {
    return arrived;
  }
}

template <class... Errors>
void expect_text_and_type_kept() {
  ([] { EXPECT_STREQ(carry<Errors>(Errors("the text")).what(), "the text"); }(), ...);
}

TEST(WorkerMessages, ErrorsKeepTheirTypeAndText) {
  expect_text_and_type_kept<Error, DataError, WorkerError, DistributedError, StateError,
                            UnevenError, TypeError, std::invalid_argument, std::out_of_range,
                            std::domain_error, std::length_error, std::logic_error,
                            std::overflow_error, std::underflow_error, std::range_error,
                            std::runtime_error>();
  const std::system_error missing(ENOENT, std::generic_category(), "open");
  EXPECT_EQ(message_of(carried(missing)), missing.what());
  EXPECT_EQ(carry<std::system_error>(missing).code(), missing.code());
}

TEST(WorkerMessages, ADataErrorKeepsItsPlace) {
  const DataError unplaced("cut short", "a.tar");
  EXPECT_EQ(carry<DataError>(unplaced).where(), "a.tar");
  const DataError placed = unplaced.place("sample 3", "stage Decode");
  EXPECT_STREQ(carry<DataError>(placed).place("elsewhere", "again").what(), placed.what());
}

TEST(WorkerMessages, AnUnknownErrorArrivesAsItsNearestBase) {
  struct Own : std::out_of_range {
    using std::out_of_range::out_of_range;
  };
  EXPECT_STREQ(carry<std::out_of_range>(Own("mine")).what(), "mine");
  EXPECT_STREQ(carry<std::runtime_error>(42).what(), "an exception of unknown type");
}

TEST(WorkerMessages, AForeignErrorThatCannotTravelKeepsItsText) {
  ForeignError error("KeyError: 'x'", std::make_shared<Stubborn>(), true);
  error.set_context("sample 3");
  EXPECT_STREQ(carry<Error>(error).what(), "sample 3: KeyError: 'x'");
}

TEST(WorkerMessages, ATaskArrivesWholeAndEveryCutOfItIsAnError) {
  const engine::Plan plan(range(3));
  const engine::Task task{.top = 2,
                          .key = ~std::uint64_t{0},
                          .rank = 3,
                          .epoch = 4,
                          .refs = {{5, 6}},
                          .samples = {{.value = "x", .occurrence = 9, .origin = {0, 1, 2}}},
                          .steps = {{7, 8}},
                          .expansion = engine::Expansion{1, 2, 3}};
  const auto encoded = [&](const engine::Task& which) {
    WireWriter out;
    write_task(out, which, plan);
    return std::move(out).finish();
  };
  const std::string message = encoded(task);
  WireReader whole(message);
  EXPECT_EQ(encoded(read_task(whole)), message);
  WireReader again(message);
  EXPECT_EQ(read_task(again).epoch, 4U);
  for (std::size_t size = 0; size < message.size(); ++size) {
    WireReader cut(std::string_view(message).substr(0, size));
    EXPECT_THROW(read_task(cut), Error) << size;
  }
}

}  // namespace
}  // namespace feedline::workers
