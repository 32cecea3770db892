#include "workers/shared_memory_link.h"

#include <gtest/gtest.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <cstring>
#include <set>

namespace feedline::workers {
namespace {

constexpr std::size_t kMegabyte = std::size_t{1} << 20U;

Buffer filled(Allocator& allocator, std::size_t size, char byte) {
  Buffer buffer = allocator.allocate(size);
  std::memset(buffer.data(), byte, size);
  return buffer;
}

bool holds_only(const Value& value, char byte) {
  return value.as_bytes().view().find_first_not_of(byte) == std::string_view::npos;
}

Value carry(SharedMemoryLink& from, SharedMemoryLink& to, const Value& value,
            SharedMemoryLink::Borrowed borrowed = SharedMemoryLink::Borrowed::kCopy) {
  Value arrived;
  to.unpack(from.pack([&](WireWriter& out) { out.value(value); }, borrowed),
            [&](WireReader& in) { arrived = in.value(); });
  return arrived;
}

/// A loader's and a worker's end in one process, each with mappings of its own.
class Lending : public testing::Test {
 protected:
  std::size_t resident_megabytes() const {
    struct stat status{};
    fstat(control.file()->descriptor(), &status);
    return static_cast<std::size_t>(status.st_blocks) * 512 / kMegabyte;
  }

  Value fetch(char byte) { return carry(worker, loader, filled(worker_pool, kMegabyte, byte)); }
  void report_returns() { carry(loader, worker, {}); }

  ControlBlock control{1, "spec"};
  ControlBlock worker_control{Descriptor(dup(control.file()->descriptor()))};
  Arenas loader_arenas;
  SharedPool loader_pool{control, loader_arenas};
  SharedPool worker_pool{worker_control, worker_control.workers()[0].arenas};
  SharedMemoryLink loader{control.file(), loader_pool};
  SharedMemoryLink worker{worker_control.file(), worker_pool};
};

TEST_F(Lending, AnotherProcessSeesTheSameControlBlock) {
  EXPECT_EQ(worker_control.spec(), "spec");
  worker_control.workers()[0].running = 7;
  EXPECT_EQ(control.workers()[0].running, 7U);
}

TEST_F(Lending, PooledBytesArriveWithoutACopy) {
  const Buffer sent = filled(worker_pool, kMegabyte, 'a').slice(100, 5000);
  const Value arrived = carry(worker, loader, sent);
  sent.data()[0] = std::byte{'b'};
  EXPECT_EQ(arrived.as_bytes().view(), "b" + std::string(4999, 'a'));
}

TEST_F(Lending, ALargeBlockComesBackWithoutAMessage) {
  const auto shortcut = std::make_shared<RepaidLoans>();
  SharedMemoryLink quick{control.file(), loader_pool, shortcut};
  worker_pool.set_recall([&] { worker.collect(*shortcut); });
  const Value held = carry(worker, quick, filled(worker_pool, kMegabyte, 'a'));
  for (int i = 0; i < 50; ++i) carry(worker, quick, filled(worker_pool, kMegabyte, 'b'));
  EXPECT_EQ(resident_megabytes(), 2U);
  EXPECT_TRUE(holds_only(held, 'a'));
}

TEST_F(Lending, OtherBytesAreCopiedWhateverTheirSize) {
  for (const std::size_t size : {0U, 10U, 4096U, 100'000'000U}) {
    const Value sent = filled(BufferPool::global(), size, 'x');
    EXPECT_TRUE(carry(worker, loader, sent) == sent) << size;
  }
}

TEST_F(Lending, AHeldBlockIsNotReusedAndADroppedOneIs) {
  const Value held = fetch('h');
  std::set<const std::byte*> addresses;
  for (int round = 0; round < 20; ++round) {
    addresses.insert(fetch('x').as_bytes().data());
    report_returns();
  }
  EXPECT_EQ(addresses.size(), 1U);
  EXPECT_TRUE(holds_only(held, 'h'));
}

TEST_F(Lending, ClosingFreesAllButTheHeldBlocks) {
  List blocks;
  for (char byte = 'a'; byte < 'k'; ++byte) blocks.push_back(fetch(byte));
  Value held = blocks[4];
  blocks.clear();
  EXPECT_EQ(resident_megabytes(), 10U);

  loader.close(control.workers()[0].arenas.all());
  EXPECT_EQ(resident_megabytes(), 1U);
  EXPECT_TRUE(holds_only(held, 'e'));
  held = {};
  EXPECT_EQ(resident_megabytes(), 0U);
}

TEST_F(Lending, ABlockThatWasLentTwiceStaysUntilBothAreDropped) {
  const Buffer block = filled(worker_pool, kMegabyte, 'a');
  Value first = carry(worker, loader, block.slice(0, 5000));
  const Value second = carry(worker, loader, block.slice(5000, 5000));
  loader.close(control.workers()[0].arenas.all());
  first = {};
  EXPECT_TRUE(holds_only(second, 'a'));
}

TEST_F(Lending, AForkedChildThatDropsABlockLeavesItAlone) {
  Value held = fetch('h');
  loader.close(control.workers()[0].arenas.all());
  const pid_t child = fork();
  if (child == 0) {
    held = {};
    _exit(0);
  }
  ASSERT_EQ(waitpid(child, nullptr, 0), child);
  EXPECT_TRUE(holds_only(held, 'h'));
}

TEST_F(Lending, BorrowedBytesArePassedOnOnlyWhenAsked) {
  const Value borrowed = fetch('a');
  const Value copy = carry(loader, worker, borrowed);
  const Value same = carry(loader, worker, borrowed, SharedMemoryLink::Borrowed::kPassOn);
  borrowed.as_bytes().data()[0] = std::byte{'b'};
  EXPECT_TRUE(holds_only(copy, 'a'));
  EXPECT_TRUE(same == borrowed);
}

TEST_F(Lending, AMessageThatFailsOnEitherSideLeaksNothing) {
  for (int round = 0; round < 10; ++round) {
    const auto write = [&](WireWriter& out) { out.value(filled(worker_pool, kMegabyte, 'x')); };
    const auto write_and_fail = [&](WireWriter& out) {
      write(out);
      throw Error("no");
    };
    EXPECT_THROW(worker.pack(write_and_fail), Error);
    EXPECT_THROW(loader.unpack(worker.pack(write), [](WireReader&) { throw Error("no"); }), Error);
    report_returns();
  }
  EXPECT_EQ(resident_megabytes(), 1U);
}

TEST_F(Lending, TrimmingFreesOnlyBlocksThatHaveBeenIdleLongEnough) {
  const Buffer busy = filled(worker_pool, kMegabyte, 'b');
  filled(worker_pool, 2 * kMegabyte, 'x');
  const Clock::time_point between = Clock::now() + Clock::duration(1);
  filled(worker_pool, 4 * kMegabyte, 'y');
  worker_pool.trim(between);
  EXPECT_EQ(resident_megabytes(), 5U);
  EXPECT_TRUE(holds_only(busy, 'b'));
}

TEST_F(Lending, AMessageThatPointsOutsideTheFileIsAnError) {
  WireWriter out;
  out.number(0).number(1).number(1);
  out.number(kMegabyte).number(kMegabyte).number(kMegabyte).number(kMegabyte);
  out.number(0).number(0).number(10).text("");
  EXPECT_THROW(loader.unpack(std::move(out).finish(), [](WireReader&) {}), Error);
}

}  // namespace
}  // namespace feedline::workers
