module;
#include <concepts>
#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>

export module quantbin.workers:communicator;

export namespace quantbin {

/// One worker's end of a transport between `size()` workers, numbered by `rank()` from 0.
/// Each `send` is matched, in order, by one `receive` of the same length on the other worker: from 1 byte to
/// 1 MiB. Either may block until its match is called. What they throw passes through, on that worker only.
template <class C>
concept Communicator = requires(C& world, int peer, std::span<const std::byte> out, std::span<std::byte> in) {
  { world.rank() } -> std::convertible_to<int>;
  { world.size() } -> std::convertible_to<int>;
  world.send(peer, out);
  world.receive(peer, in);
};

/// Borrows any `Communicator`. A function that takes one is *collective*: every worker must call it, in the
/// same order. If it fails on any, all throw the same error.
class CommunicatorRef {
 public:
  /// Throws `UsageError` unless 0 <= rank < size.
  template <class C>
    requires(!std::same_as<std::remove_const_t<C>, CommunicatorRef> && Communicator<C>)
  CommunicatorRef(C& world)  // NOLINT(google-explicit-constructor)
      : CommunicatorRef(static_cast<int>(world.rank()), static_cast<int>(world.size())) {
    world_ = const_cast<std::remove_const_t<C>*>(std::addressof(world));
    send_ = &send_on<C>;
    receive_ = &receive_on<C>;
  }

  /// The group of one. Errors pass through it unchanged.
  [[nodiscard]] static CommunicatorRef alone() { return {0, 1}; }

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  void send(int to, std::span<const std::byte> bytes) const { send_(world_, to, bytes); }
  void receive(int from, std::span<std::byte> bytes) const { receive_(world_, from, bytes); }

 private:
  CommunicatorRef(int rank, int size);

  template <class C>
  static void send_on(void* world, int to, std::span<const std::byte> bytes) {
    static_cast<C*>(world)->send(to, bytes);
  }

  template <class C>
  static void receive_on(void* world, int from, std::span<std::byte> bytes) {
    static_cast<C*>(world)->receive(from, bytes);
  }

  int rank_;
  int size_;
  void* world_ = nullptr;
  void (*send_)(void*, int, std::span<const std::byte>) = nullptr;
  void (*receive_)(void*, int, std::span<std::byte>) = nullptr;
};

}  // namespace quantbin
