#include "progress.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <quantbin/api/message.hpp>
#include <string>

#include "interrupt.hpp"
#include "text.hpp"

namespace quantbin::tool {
namespace {

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

}  // namespace

ProgressBar::ProgressBar(bool quiet) : enabled_(!quiet && isatty(STDERR_FILENO) != 0), start_(now()) {}

void ProgressBar::update(std::string_view stage, std::uint64_t rows, std::uint64_t done, std::uint64_t total) {
  check_interrupt();
  if (!enabled_ || seconds() < next_draw_) return;
  next_draw_ = seconds() + 0.1;
  drawn_ = true;
  constexpr std::size_t width = 30;
  const double share = total == 0 ? 0 : std::min(static_cast<double>(done) / static_cast<double>(total), 1.0);
  std::string cells;
  for (std::size_t cell = 0; cell < width; ++cell) cells += static_cast<double>(cell) < share * width ? "█" : "░";
  // Wrapping is off meanwhile: on a narrow terminal it would leave a line behind each time.
  const std::string line = detail::message("\r\x1b[?7l{:<10} {} {:3.0f}%  {}\x1b[K\x1b[?7h", stage, cells, 100 * share,
                                           counted(rows, "row"));
  std::fputs(line.c_str(), stderr);
}

void ProgressBar::clear() {
  if (drawn_) std::fputs("\r\x1b[K", stderr);
  drawn_ = false;
}

double ProgressBar::seconds() const { return now() - start_; }

}  // namespace quantbin::tool
