#pragma once

#include <algorithm>
#include <chrono>

namespace bench {

template <class Work>
double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

template <class Work>
double least_seconds(int runs, const Work& work) {
  double least = seconds_of(work);
  while (--runs > 0) least = std::min(least, seconds_of(work));
  return least;
}

}  // namespace bench
