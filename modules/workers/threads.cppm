module;
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

export module quantbin.workers:threads;

export namespace quantbin {

/// Connects workers that are threads of one process, such as one for each GPU. Each needs a thread of its own.
class ThreadCommunicator {
 public:
  /// One communicator for each of `size` >= 1 workers, in rank order.
  [[nodiscard]] static std::vector<ThreadCommunicator> group(int size);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const;
  void send(int to, std::span<const std::byte> bytes) const;
  void receive(int from, std::span<std::byte> bytes) const;

 private:
  struct Outboxes;
  ThreadCommunicator(std::shared_ptr<Outboxes> outboxes, int rank) : outboxes_(std::move(outboxes)), rank_(rank) {}

  std::shared_ptr<Outboxes> outboxes_;
  int rank_;
};

}  // namespace quantbin
