#pragma once

// XGBoost and LightGBM, loaded at run time through their C APIs so that nothing else depends on them.

#include <chrono>
#include <string>

#include "workloads.hpp"

namespace bench {

template <class Work>
double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Seconds to build a `QuantileDMatrix`, with `libxgboost.so` from `folder`.
double time_xgboost(const std::string& folder, const Workload& workload, const Table& table, unsigned threads);

/// Seconds to build a `Dataset`, with `lib_lightgbm.so` from `folder`. It samples 200,000 rows and ignores weights.
double time_lightgbm(const std::string& folder, const Workload& workload, const Table& table, unsigned threads);

}  // namespace bench
