module;
#include <typeinfo>

/// The whole host library. `quantbin.cuda`, `quantbin.arrow` and `quantbin.mpi` are imported on their own.
export module quantbin;

export import quantbin.core;
export import quantbin.policies;
export import quantbin.metadata;
export import quantbin.sketch;
export import quantbin.cuts;
export import quantbin.bytes;
export import quantbin.bridges;
export import quantbin.workers;
export import quantbin.exact;
export import quantbin.pages;
export import quantbin.layouts;
export import quantbin.pipeline;
export import quantbin.matrix;
export import quantbin.store;
export import quantbin.stages;
export import quantbin.adapters;
export import quantbin.files;

// For the `typeid` in `std::make_shared` and `std::function`, when the importer includes nothing. This belongs with
// quantbin.core:bare_importers, but GCC does not pass it on from a partition.
#if defined(__GNUC__) && !defined(__clang__)
export namespace std {
using std::type_info;
}  // namespace std
#endif
