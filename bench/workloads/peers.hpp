#pragma once

// XGBoost and LightGBM, loaded at run time through their C APIs so that nothing else depends on them.

#include <string>

#include "support/timing.hpp"
#include "workloads.hpp"

namespace bench {

/// Seconds to build a `QuantileDMatrix`, with `libxgboost.so` from `folder`.
double time_xgboost(const std::string& folder, const Workload& workload, const Table& table, unsigned threads);

/// Seconds to build a `Dataset`, with `lib_lightgbm.so` from `folder`. It samples 200,000 rows and ignores weights.
double time_lightgbm(const std::string& folder, const Workload& workload, const Table& table, unsigned threads);

}  // namespace bench
