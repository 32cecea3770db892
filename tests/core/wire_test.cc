#include "feedline/core/internal/wire.h"

#include <gtest/gtest.h>

#include "feedline/core/errors.h"

namespace feedline {
namespace {

std::string wired(const Value& value) {
  WireWriter out;
  out.value(value);
  return std::move(out).finish();
}

TEST(Wire, WritesTheDeepestValueThatItReadsAndNoDeeper) {
  Value value;
  for (int depth = 0; depth < 2048; ++depth) value = Value::tuple({value});
  EXPECT_EQ(wired(WireReader(wired(value)).value()), wired(value));
  EXPECT_THROW(wired(Value::tuple({value})), TypeError);
}

TEST(Wire, RefusesStridesThatLeaveATensorsBytes) {
  Tensor columns(Buffer::copy_of("abcdef"), DType::kUInt8, {2, 3}, {1, 2});
  columns.set_origin(Framework::kTorch);
  std::string message = wired(columns);
  const Value back = WireReader(message).value();
  EXPECT_EQ(back.as_tensor(), columns);
  EXPECT_EQ(back.as_tensor().strides(), columns.strides());

  // The last stride stands before the two numbers that announce the bytes.
  message[message.find("abcdef") - 3] = 3;
  EXPECT_THROW(WireReader(message).value(), Error);
}

}  // namespace
}  // namespace feedline
