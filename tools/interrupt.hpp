#pragma once

namespace quantbin::tool {

/// From now on, SIGINT, SIGTERM and SIGHUP only ask the work to stop, so that it can clean up.
/// A second signal of the same kind ends the process at once.
void catch_interrupts();

/// Whether one has come.
bool interrupted();

/// Throws `Cancelled` if one has.
void check_interrupt();

/// Ends the process by the signal that came, if any, so that a calling script stops too.
void resume_interrupt();

}  // namespace quantbin::tool
