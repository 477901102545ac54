#pragma once

namespace quantbin::detail {

/// A public class that other modules must see into befriends this, and keeps its `internals()` private.
struct Access {
  template <class T>
  static decltype(auto) internals(T& object) {
    return object.internals();
  }
};

template <class T>
decltype(auto) internals(T& object) {
  return Access::internals(object);
}

}  // namespace quantbin::detail
