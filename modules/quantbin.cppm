module;
#include <typeinfo>

/// The whole host library. `quantbin.cuda`, `quantbin.arrow` and `quantbin.mpi` are imported on their own.
export module quantbin;

export import quantbin.core;
export import quantbin.sketch;
export import quantbin.pages;
export import quantbin.store;
export import quantbin.exports;
export import quantbin.quantize;
export import quantbin.adapters;
export import quantbin.files;
export import quantbin.frames;

// For the `typeid` in `std::shared_ptr` and `std::function`, when the importer includes nothing. This belongs with
// quantbin.core:api, but GCC does not pass it on from a partition.
#if defined(__GNUC__) && !defined(__clang__)
export namespace std {
using std::type_info;
}  // namespace std
#endif
