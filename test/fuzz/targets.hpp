#pragma once

// Each target takes any bytes. A fault is an exception that leaves it, a sanitizer's report, a hang or a huge
// allocation.

#include <stdexcept>
#include <string>

namespace fuzz {

void qbin(const std::string& bytes);
void sketch(const std::string& bytes);
void cuts(const std::string& bytes);
void libsvm(const std::string& bytes);
void npy(const std::string& bytes);
void csv(const std::string& bytes);
void parquet(const std::string& bytes);
void feather(const std::string& bytes);
void columns(const std::string& bytes);

/// Puts the bytes in a temporary file of this name, and returns its path.
std::string as_file(const std::string& name, const std::string& bytes);

inline void expect(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(std::string("broken promise: ") + promise);
}

}  // namespace fuzz
