module;
#include <mpi.h>

#include <cstddef>
#include <span>

/// The MPI transport. Include <mpi.h> before importing this.
export module quantbin.mpi;

export namespace quantbin {

/// A `Communicator` over a private duplicate of the caller's, so that it meets none of the caller's messages.
/// The caller initializes and finalizes MPI. A failed MPI call throws `IoError`; a killed rank is left to MPI.
class MpiCommunicator {
 public:
  /// Collective. Throws `UsageError` unless MPI is running and `ranks` is an intracommunicator.
  explicit MpiCommunicator(MPI_Comm ranks);
  MpiCommunicator(const MpiCommunicator&) = delete;
  MpiCommunicator& operator=(const MpiCommunicator&) = delete;
  ~MpiCommunicator();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  void send(int to, std::span<const std::byte> bytes) const;
  void receive(int from, std::span<std::byte> bytes) const;

 private:
  MPI_Comm ranks_{};
  int rank_ = 0;
  int size_ = 0;
};

}  // namespace quantbin
