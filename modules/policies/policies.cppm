module;
#include <quantbin/host/operations.hpp>

/// The host policy, and how batches are checked and brought to any policy's memory.
export module quantbin.policies;

export import :intake;
export import :text;

export namespace quantbin {
using quantbin::Host, quantbin::TaskArena;  // NOLINT(misc-unused-using-decls)
}  // namespace quantbin
