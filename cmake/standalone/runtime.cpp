// libqb_cxx: what GCC 14 added to the C++ runtime for compiled code to call. bundle.cmake says why it exists.

#include <cxxabi.h>

#include <exception>

/// Called when an exception would leave a `noexcept` function. Catching it lets `terminate` name it.
extern "C" [[noreturn]] void __cxa_call_terminate(void* exception) noexcept {
  if (exception != nullptr) abi::__cxa_begin_catch(exception);
  std::terminate();
}
