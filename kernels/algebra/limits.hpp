#pragma once

#include <quantbin/api/error.hpp>
#include <quantbin/api/summary.hpp>
#include <string>

namespace quantbin::detail {

/// Stops a column of identifiers before it fills the memory. Making cuts checks again, with what is held back.
inline void check_categories(std::uint64_t feature, FeatureRule rule, std::uint64_t entries) {
  if (rule.categorical && entries > max_categories) {
    throw LimitError("feature " + std::to_string(feature) + " has more than " + std::to_string(max_categories) +
                     " categories");
  }
}

}  // namespace quantbin::detail
