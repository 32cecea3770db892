#include <dlfcn.h>
#include <dlpack/dlpack.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <deque>
#include <numeric>
#include <optional>
#include <set>
#include <thread>

#include "double/double.h"
#include "feedline/core/dlpack.h"
#include "feedline/core/errors.h"
#include "feedline/pipes/sources.h"
#include "feedline/pipes/vision.h"
#include "feedline/reading_service/cuda.h"
#include "feedline/reading_service/data_loader.h"
#include "feedline/reading_service/multi_processing.h"

namespace feedline {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::int64_t kBatchSize = 4;
constexpr std::int64_t kSteps = 60;
/// Makes a batch of 1 MiB.
constexpr std::int64_t kWidth = 32768;

Value make_sample(const Value& index) {
  Tensor row = Tensor::empty(DType::kInt64, {kWidth});
  std::ranges::fill(row.values<std::int64_t>(), index.as_int());
  return Dict{{"x", row}, {"more", Value::tuple({index, "text"})}};
}

const PipeFactory kBatches("prefetcher_test", [](const Value& steps) {
  return range(steps.as_int() * kBatchSize).map(make_sample).batch(kBatchSize).collate();
});

const PipeFactory kImages("prefetcher_test_images", [](const Value& /*unused*/) {
  const auto image = [](const Value& /*index*/) {
    Tensor pixels = Tensor::empty(DType::kUInt8, {3, 2, 5});
    std::iota(pixels.data<std::uint8_t>(), pixels.data<std::uint8_t>() + 30, 0);
    return pixels;
  };
  const FunctionPtr levels = vision::normalize({0}, {1.0 / 255}, {.channels_last = true});
  return range(8).map(image).map(levels).batch(kBatchSize).collate();
});

DoubleReport report() {
  DoubleReport result{};
  double_report(&result);
  return result;
}

bool fences_all_streams() { return dlsym(RTLD_DEFAULT, "cuCtxRecordEvent") != nullptr; }

bool is_pinned(const Tensor& tensor) {
  return double_is_pinned(tensor.storage().data(), tensor.nbytes());
}

/// Stands for a trainer, whose kernels read each batch long after the host has dropped it.
class Trainer {
 public:
  explicit Trainer(int delay_us) : delay_us_(delay_us) {}

  void step(const Value& batch, CudaStream stream) {
    const Buffer& bytes = batch["x"].as_tensor().storage();
    double_read(stream, delay_us_, &seen_.emplace_back(-1), bytes.data(), sizeof(std::int64_t));
    streams_.insert(stream);
  }

  /// How many of an epoch's steps did not see their own batch.
  std::int64_t mistakes() const {
    for (CudaStream stream : streams_) double_finish(stream);
    std::int64_t right = 0;
    for (std::int64_t step = 0; const std::int64_t first : seen_) {
      if (first == kBatchSize * step++) ++right;
    }
    return kSteps - right;
  }

 private:
  int delay_us_;
  std::deque<std::int64_t> seen_;
  std::set<CudaStream> streams_;
};

struct Setting {
  const char* name;
  Service service;
};

class Prefetcher : public testing::TestWithParam<Setting> {
 protected:
  Prefetcher() { double_reset(nullptr); }
  ~Prefetcher() override {
    EXPECT_EQ(report().faults, 0);
    EXPECT_EQ(report().live_objects, 0);
  }

  static void set(const DoubleSettings& settings) { double_reset(&settings); }

  DataLoader loader(LoaderOptions options, std::int64_t steps = kSteps) const {
    options.reading_service = GetParam().service;
    options.consumer_stream = [this](int /*device*/) { return stream; };
    return DataLoader(kBatches(steps), options);
  }

  std::int64_t mistakes(const LoaderOptions& options, int delay_us) const {
    Trainer trainer(delay_us);
    for (const Value& batch : loader(options)) trainer.step(batch, stream);
    return trainer.mistakes();
  }

  CudaStream stream = double_make_stream();
};

TEST_P(Prefetcher, PinsEveryTensorInMemoryThatIsRegisteredOnce) {
  const DataLoader pinning = loader({.pin_memory = true});
  for (int epoch = 0; epoch < 5; ++epoch) {
    for (const Value& batch : pinning) {
      ASSERT_TRUE(is_pinned(batch["x"].as_tensor()));
      ASSERT_TRUE(is_pinned(batch["more"][0].as_tensor()));
    }
  }
  EXPECT_LT(report().registrations, 3 * kSteps);
}

TEST_P(Prefetcher, KeepsAHostBufferUntilTheUsersOwnCopyHasRun) {
  // The slow copies hold few enough batches for all of them to be pinned.
  Trainer trainer(2000);
  for (int step = 0; const Value& batch : loader({.pin_memory = true})) {
    trainer.step(batch, stream);
    if (++step % 4 == 0) double_finish(stream);
  }
  EXPECT_EQ(trainer.mistakes(), 0);
}

TEST_P(Prefetcher, KeepsAHostBufferUntilACopyToAnotherDeviceHasRun) {
  CudaStream elsewhere = double_use_second_device();
  Trainer trainer(3000);
  for (int step = 0; const Value& batch : loader({.pin_memory = true})) {
    trainer.step(batch, elsewhere);
    if (++step % 6 == 0) double_finish(elsewhere);
  }
  EXPECT_EQ(trainer.mistakes(), 0);
  double_leave_second_device();
}

TEST_P(Prefetcher, GivesPageableBatchesToAUserWhoHoldsMany) {
  const DataLoader pinning = loader({.pin_memory = true}, 300);
  List held;
  for (const Value& batch : pinning) held.push_back(batch);
  EXPECT_TRUE(is_pinned(held.front()["x"].as_tensor()));
  // A worker's block that was registered early may come again at any step.
  const auto pinned = [](const Value& batch) { return is_pinned(batch["x"].as_tensor()); };
  EXPECT_LT(std::ranges::count_if(held, pinned), 100);
  for (std::int64_t step = 0; step < std::ssize(held); ++step) {
    EXPECT_EQ(*held[step]["x"].as_tensor().data<std::int64_t>(), step * kBatchSize);
  }

  held.clear();
  bool pinned_again = false;
  for (const Value& batch : pinning) pinned_again = is_pinned(batch["x"].as_tensor());
  EXPECT_TRUE(pinned_again);
}

TEST_P(Prefetcher, DeliversDeviceTensorsAndPassesTheRestThrough) {
  const Value batch = *loader({.device = "cuda:1"}).begin();
  const Tensor& tensor = batch["x"].as_tensor();
  EXPECT_EQ(batch["more"][0].as_tensor().device(), 1);
  EXPECT_EQ(batch["more"][1][0], Value("text"));
  EXPECT_EQ(report().devices_used, 0b10);
  EXPECT_THROW(tensor.clone(), TypeError);

  DLManagedTensor* exported = to_dlpack(tensor.row(1));
  EXPECT_EQ(exported->dl_tensor.device.device_type, kDLCUDA);
  EXPECT_EQ(exported->dl_tensor.device.device_id, 1);
  exported->deleter(exported);
}

TEST_P(Prefetcher, KeepsABatchChannelsLast) {
  const auto first_batch = [&](LoaderOptions options) {
    options.reading_service = GetParam().service;
    return *DataLoader(kImages(0), options).begin();
  };
  const Value pinned = first_batch({.pin_memory = true});
  EXPECT_TRUE(is_pinned(pinned.as_tensor()));
  EXPECT_EQ(pinned, first_batch({}));
  EXPECT_EQ(pinned.as_tensor().strides(), (Shape{30, 1, 15, 3}));
  EXPECT_EQ(first_batch({.device = "cuda"}).as_tensor().strides(), (Shape{30, 1, 15, 3}));
}

TEST_P(Prefetcher, OrdersAFastConsumerAfterSlowCopies) {
  set({.longest_delay_us = 2000});
  EXPECT_EQ(mistakes({.device = "cuda"}, 0), 0);
}

TEST_P(Prefetcher, KeepsADeviceBufferUntilASlowConsumerHasReadIt) {
  EXPECT_EQ(mistakes({.device = "cuda"}, 3000), 0);
}

TEST_P(Prefetcher, TheseTestsFailWithoutTheWaits) {
  set({.longest_delay_us = 5000, .ignore_stream_waits = true});
  EXPECT_GT(mistakes({.device = "cuda"}, 0), 0);
  set({.report_events_early = true});
  EXPECT_GT(mistakes({.device = "cuda"}, 5000), 0);
  double_reset(nullptr);
}

TEST_P(Prefetcher, FollowsAConsumerFromStreamToStream) {
  const std::array<CudaStream, 3> streams{nullptr, stream, double_make_stream()};
  Trainer trainer(3000);
  for (std::size_t step = 0; const Value& batch : loader({.device = "cuda"})) {
    CudaStream chosen = streams.at(step++ % streams.size());
    use_on_stream(batch["x"].as_tensor(), chosen);
    trainer.step(batch, chosen);
  }
  EXPECT_EQ(trainer.mistakes(), 0);
}

TEST_P(Prefetcher, CoversAStreamThatItWasNotToldAbout) {
  if (!fences_all_streams()) GTEST_SKIP() << "needs CUDA 12.5";
  CudaStream side = double_make_stream();
  Trainer trainer(3000);
  for (const Value& batch : loader({.device = "cuda"})) {
    double_finish(stream);
    trainer.step(batch, side);
  }
  EXPECT_EQ(trainer.mistakes(), 0);
}

TEST_P(Prefetcher, BoundsDeviceMemoryWhenTheHostRunsAhead) {
  Trainer trainer(5000);
  std::size_t peak = 0;
  for (const Value& batch : loader({.device = "cuda"})) {
    trainer.step(batch, stream);
    peak = std::max(peak, report().device_bytes);
  }
  EXPECT_EQ(trainer.mistakes(), 0);
  EXPECT_LT(peak, std::size_t{24} << 20U);
}

TEST_P(Prefetcher, CopiesAheadButSavesThePositionThatWasDelivered) {
  const DataLoader first = loader({.prefetch = 3, .device = "cuda"});
  Epoch epoch = first.iterate();
  int steps = 0;
  // Each step has two tensors. Without threads, a step is made only when it is asked for.
  const bool works_ahead = GetParam().service->threads() != 0U;
  while ((works_ahead ? report().copies <= 2 * steps : steps < 5) && epoch.next()) {
    ++steps;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  EXPECT_LT(steps, kSteps);
  EXPECT_LE(report().copies, 2 * (steps + 3));

  DataLoader second = loader({});
  second.load_state_dict(first.state_dict());
  EXPECT_EQ(*(*second.begin())["x"].as_tensor().data<std::int64_t>(), steps * kBatchSize);
}

TEST_P(Prefetcher, ABatchOutlivesItsLoader) {
  std::int64_t seen = -1;
  {
    const Value batch = *loader({.device = "cuda"}).begin();
    double_read(stream, 20000, &seen, batch["x"].as_tensor().storage().data(), sizeof seen);
  }
  double_finish(stream);
  EXPECT_EQ(seen, 0);
}

TEST_P(Prefetcher, ShutsDownBesideAStuckDeviceAndFreesItsMemoryLater) {
  std::int64_t seen = -1;
  double_stick(stream, true);
  for (const Value& batch : loader({.device = "cuda"}, 1)) {
    double_read(stream, 0, &seen, batch["x"].as_tensor().storage().data(), sizeof seen);
  }
  EXPECT_GT(report().device_bytes, 0);
  double_stick(stream, false);
  double_finish(stream);
  EXPECT_EQ(seen, 0);
  for (int tries = 0; tries < 2000 && report().live_objects > 0; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

TEST_P(Prefetcher, ACollectorMayDropALoaderAndItsBatchesDuringACapture) {
  for (CudaStream captured : {stream, double_make_stream()}) {
    for (const LoaderOptions& options : {LoaderOptions{.pin_memory = true}, {.device = "cuda"}}) {
      std::optional<DataLoader> abandoned = loader(options);
      List batches{*abandoned->begin(), *abandoned->begin()};
      double_begin_capture(captured);
      batches.pop_back();
      abandoned.reset();
      batches.clear();
      EXPECT_TRUE(double_end_capture());
    }
  }
}

TEST_P(Prefetcher, AStepDuringACaptureLeavesItValid) {
  const DataLoader pinning = loader({.pin_memory = true});
  const DataLoader sending = loader({.device = "cuda"});
  double_begin_capture(stream);
  EXPECT_EQ(std::ranges::distance(pinning), kSteps);
  EXPECT_THAT([&] { sending.begin(); }, ThrowsMessage<Error>(HasSubstr("being captured")));
  EXPECT_TRUE(double_end_capture());
}

TEST_P(Prefetcher, GoesOnBesideLongWorkOnAnotherStream) {
  CudaStream side = double_make_stream();
  const DataLoader sending = loader({.device = "cuda", .timeout = 20});
  Trainer trainer(0);
  double_stick(side, true);
  EXPECT_NO_THROW(for (const Value& batch : sending) trainer.step(batch, stream));
  double_stick(side, false);
  EXPECT_EQ(trainer.mistakes(), 0);
}

TEST_P(Prefetcher, AWaitForTheGpuKeepsToTheTimeout) {
  const auto expect_timeout = [&](CudaStream stuck, const char* cause) {
    const DataLoader sending = loader({.device = "cuda", .timeout = 1}, 400);
    double_stick(stuck, true);
    EXPECT_THAT([&] { return std::ranges::distance(sending); },
                ThrowsMessage<StepTimeoutError>(HasSubstr(cause)));
    EXPECT_LT(report().device_bytes, std::size_t{350} << 20U);
    double_stick(stuck, false);
    double_finish(stuck);
  };
  expect_timeout(stream, "queued for earlier steps");
  if (fences_all_streams() && GetParam().service->threads() == 0U) {
    expect_timeout(double_make_stream(), "another stream");
  }
}

TEST_P(Prefetcher, AsksTheFrameworkForMemoryAndDoesWithoutCopyingAhead) {
  set({.device_limit = 100'000});
  // Room for the batch that the loop holds, and the next.
  const auto give_up_cache = [] { set({.device_limit = 2'700'000}); };
  EXPECT_EQ(mistakes({.prefetch = 4, .device = "cuda", .free_device_memory = give_up_cache}, 500),
            0);
}

TEST_P(Prefetcher, SaysWhichMemoryHasRunOut) {
  set({.pinned_limit = 100'000});
  EXPECT_THAT([&] { mistakes({.pin_memory = true}, 0); },
              ThrowsMessage<Error>(AllOf(HasSubstr("pin"), HasSubstr("out of memory"))));
  set({.device_limit = 100'000});
  EXPECT_THAT([&] { mistakes({.device = "cuda"}, 0); },
              ThrowsMessage<Error>(AllOf(HasSubstr("on device 0"), HasSubstr("out of memory"))));
}

INSTANTIATE_TEST_SUITE_P(Services, Prefetcher,
                         testing::Values(Setting{"OneThread", SequentialReadingService()},
                                         Setting{"Threads", InProcessReadingService(2)},
                                         Setting{"Workers", MultiProcessingReadingService(2)}),
                         [](const auto& info) { return info.param.name; });

TEST(Devices, BatchesAreAssembledInPinnedMemory) {
  const auto check = [](const Value& batch) { return is_pinned(batch["x"].as_tensor()); };
  EXPECT_EQ(*DataLoader(kBatches(kSteps).map(check).pin_memory()).begin(), Value(true));
}

TEST(Devices, TheDefaultIsTheLocalRanks) {
  double_reset(nullptr);
  setenv("LOCAL_RANK", "3", 1);
  const Value batch = *DataLoader(kBatches(kSteps), {.device = "cuda"}).begin();
  unsetenv("LOCAL_RANK");
  EXPECT_EQ(batch["x"].as_tensor().device(), 1);
  EXPECT_EQ(report().devices_used, 0b10);
}

TEST(Devices, AnUnknownOneIsAnError) {
  for (const char* name : {"gpu", "cuda:", "cuda:-1", "cuda:1x"}) {
    EXPECT_THROW(DataLoader(kBatches(kSteps), {.device = name}), std::invalid_argument) << name;
  }
  EXPECT_THAT([] { DataLoader(kBatches(kSteps), {.device = "cuda:2"}).begin(); },
              ThrowsMessage<Error>(HasSubstr("no CUDA device 2")));
}

}  // namespace
}  // namespace feedline
