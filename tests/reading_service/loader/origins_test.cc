#include <gtest/gtest.h>

#include <stdexcept>

#include "feedline/feedline.h"
#include "feedline/pipes/internal/provenance.h"

namespace feedline {
namespace {

Value record_name(std::int64_t record) {
  return Dict{{"source", nullptr}, {"file", nullptr}, {"record", record}};
}

TEST(Origins, NameRecordsThatAStateCanExclude) {
  DataLoader loader(range(4).batch(3));
  const Value start = loader.state_dict();
  Epoch epoch = loader.iterate();
  epoch.next();
  const Value origins = loader.origins();
  EXPECT_EQ(origins[1], Value(List(1, record_name(1))));

  loader.load_state_dict(start, {.exclude = origins[1].as_list()});
  EXPECT_EQ(loader.size(), 1U);
  EXPECT_EQ(loader.iterate().next(), Value(List{0, 2, 3}));
  EXPECT_THROW(loader.load_state_dict(start, {.exclude = List(1, record_name(4))}),
               std::invalid_argument);
}

TEST(Origins, ThatSamplesShareTravelOnce) {
  const engine::Lineage group(engine::Lineage::Kind::kBlend,
                              std::vector<engine::Provenance>(1000, {{1, 2, 3}}));
  WireWriter out;
  engine::ProvenanceWriter writer(out);
  for (int sample = 0; sample < 100; ++sample) writer.write({}, group);
  const std::string message = std::move(out).finish();
  EXPECT_LT(message.size(), 100U * 1000);

  WireReader in(message);
  engine::ProvenanceReader reader(in);
  const engine::Provenance first = reader.read();
  EXPECT_EQ(first.lineage.parts()[999].origin.record, 3U);
  EXPECT_EQ(reader.read().lineage.parts().data(), first.lineage.parts().data());
}

}  // namespace
}  // namespace feedline
