module;
#include <cstdint>
#include <optional>
#include <quantbin/api/internals.hpp>
#include <quantbin/api/message.hpp>
#include <string>
#include <utility>
#include <vector>

module quantbin.matrix;

import quantbin.core;
import quantbin.cuts;
import quantbin.metadata;

namespace quantbin::detail {

Metadata described(Metadata metadata, const Cuts& cuts, std::uint64_t rows, std::optional<std::uint64_t> present) {
  if (metadata.rows() != rows) {
    throw DataError(message("the page has {} rows but its metadata has {}", rows, metadata.rows()));
  }
  FeatureInfo info{.names = detail::internals(cuts).names, .present = present};
  for (const FeatureType& type : detail::internals(cuts).types) info.kinds.push_back(type.kind);
  metadata.set_feature_info(std::move(info));
  return metadata;
}

void throw_last_layout() {
  throw UsageError("a matrix must keep ELLPACK or its gradient index; ask for the other before dropping this one");
}

}  // namespace quantbin::detail
