module;
#include <mpi.h>

#include <array>
#include <cstddef>
#include <quantbin/api/error.hpp>
#include <quantbin/api/message.hpp>
#include <span>
#include <string_view>
#include <utility>

module quantbin.mpi;

namespace quantbin {
namespace {

constexpr int tag = 0;

void check(int status, std::string_view call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw IoError(detail::message("{} failed: {}", call, std::string_view(text.data())));
}

bool mpi_is_running() {
  int started = 0;
  int ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  return started != 0 && ended == 0;
}

int count_of(std::size_t bytes) {
  if (!std::in_range<int>(bytes)) throw UsageError(detail::message("{} bytes are too many for one MPI message", bytes));
  return static_cast<int>(bytes);
}

}  // namespace

MpiCommunicator::MpiCommunicator(MPI_Comm ranks) {
  if (!mpi_is_running()) throw UsageError("an MpiCommunicator must be made between MPI_Init and MPI_Finalize");
  if (ranks == MPI_COMM_NULL) throw UsageError("the MPI communicator is MPI_COMM_NULL");
  int joins_two_groups = 0;
  check(MPI_Comm_test_inter(ranks, &joins_two_groups), "MPI_Comm_test_inter");
  if (joins_two_groups != 0) throw UsageError("the MPI communicator is an intercommunicator");
  check(MPI_Comm_rank(ranks, &rank_), "MPI_Comm_rank");
  check(MPI_Comm_size(ranks, &size_), "MPI_Comm_size");
  check(MPI_Comm_dup(ranks, &ranks_), "MPI_Comm_dup");
  check(MPI_Comm_set_errhandler(ranks_, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
}

MpiCommunicator::~MpiCommunicator() {
  if (mpi_is_running()) MPI_Comm_free(&ranks_);
}

void MpiCommunicator::send(int to, std::span<const std::byte> bytes) const {
  check(MPI_Send(bytes.data(), count_of(bytes.size()), MPI_BYTE, to, tag, ranks_), "MPI_Send");
}

void MpiCommunicator::receive(int from, std::span<std::byte> bytes) const {
  check(MPI_Recv(bytes.data(), count_of(bytes.size()), MPI_BYTE, from, tag, ranks_, MPI_STATUS_IGNORE), "MPI_Recv");
}

}  // namespace quantbin
