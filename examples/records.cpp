// Quantizing a program's own structs: as a table, as a live stream, and one at a time for prediction.

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>
#include <vector>

import quantbin;

namespace qb = quantbin;

struct Price {
  std::int64_t cents;
};

template <>
struct qb::ScalarTraits<Price> {
  using Value = std::int64_t;
  static Value to_value(Price price) { return price.cents; }
  static Price from_value(Value cents) { return {cents}; }
};

enum class Side : std::uint8_t { buy, sell };

struct Trade {
  Price price;
  Side side;
  std::optional<float> spread;
  std::chrono::microseconds latency;
  std::string venue;
  float size;
};

int main() {
  std::vector<Trade> log;
  log.reserve(1000);
  for (int i = 0; i < 1000; ++i) {
    log.push_back({{10'000 + i},
                   i % 3 == 0 ? Side::sell : Side::buy,
                   i % 10 == 0 ? std::nullopt : std::optional(static_cast<float>(i % 7) / 100),
                   std::chrono::microseconds(i * 37 % 500),
                   i % 2 == 0 ? "Oslo" : "Lima",
                   2});
  }

  const auto schema = qb::record_schema(
      qb::named("price", &Trade::price), qb::categorical(&Trade::side), &Trade::spread, &Trade::latency, &Trade::venue,
      [](const Trade& trade) { return trade.price.cents % 100; }, qb::weight(&Trade::size));
  const auto trades = qb::records(log, schema);
  const qb::Cuts cuts = trades | qb::sketch({.max_bin = 4}) | qb::make_cuts();
  const qb::Ellpack<> page = trades | qb::compress<qb::Ellpack>(cuts);
  const std::vector<Price> quartiles = cuts.values<Price>(0);

  qb::Sketch<> live({.max_bin = 4});
  qb::EllpackBuilder<> builder(cuts);
  for (const Trade& trade : log) {
    live.push(schema.row(trade));
    builder.append(schema.row(trade));
  }
  const auto bins = schema.bin(cuts, log.back());

  std::printf("median price: %lld cents\n", static_cast<long long>(quartiles[1].cents));
  bool agree = quartiles[1].cents == 10'500 && qb::make_cuts(live) == cuts;
  for (std::uint32_t feature = 0; feature < bins.size(); ++feature) {
    agree =
        agree && bins[feature] == page.view().bin(999, feature) && bins[feature] == builder.view().bin(999, feature);
  }
  return agree ? 0 : 1;
}
