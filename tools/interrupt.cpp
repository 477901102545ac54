#include "interrupt.hpp"

#include <atomic>
#include <csignal>
#include <initializer_list>
#include <quantbin/api/error.hpp>

namespace quantbin::tool {
namespace {

std::atomic<int> caught = 0;

}  // namespace

void catch_interrupts() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;  // As under nohup.
    action.sa_handler = [](int signal) { caught = signal; };
    action.sa_flags = static_cast<int>(SA_RESETHAND);
    sigaction(number, &action, nullptr);
  }
  // A write beyond the file size limit then fails like any other.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
}

bool interrupted() { return caught != 0; }

void check_interrupt() {
  if (interrupted()) throw Cancelled("interrupted");
}

void resume_interrupt() {
  if (interrupted()) static_cast<void>(std::raise(caught));
}

}  // namespace quantbin::tool
