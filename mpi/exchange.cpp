#include "mpi/exchange.hpp"

#include "kernels/backend/error.hpp"

namespace sheaf {

Ownership::Ownership(const Communicator& ranks, Offset own_count) {
  for (const Offset count : ranks.gather({&own_count, 1})) starts_.push_back(starts_.back() + count);
}

template <class T>
std::vector<std::vector<T>> exchange_messages(const Communicator& ranks, std::vector<std::vector<T>> outgoing) {
  const int size = ranks.size();
  if (size == 1) return outgoing;
  std::vector<int> sent(size);
  std::vector<int> received(size);
  ranks.together([&] {
    for (int rank = 0; rank < size; ++rank) sent[rank] = narrow(outgoing[rank].size(), "values in one message");
  });
  MPI_Alltoall(sent.data(), 1, MPI_INT, received.data(), 1, MPI_INT, ranks.get());
  // Halos use other tags on the same communicator.
  constexpr int tag = 7;
  MPI_Datatype type = std::is_same_v<T, Scalar> ? MPI_DOUBLE : MPI_INT64_T;
  std::vector<std::vector<T>> incoming(size);
  std::vector<MPI_Request> requests;
  for (int rank = 0; rank < size; ++rank) {
    if (rank == ranks.rank()) continue;
    incoming[rank].resize(received[rank]);
    if (received[rank] > 0)
      MPI_Irecv(incoming[rank].data(), received[rank], type, rank, tag, ranks.get(), &requests.emplace_back());
    if (sent[rank] > 0)
      MPI_Isend(outgoing[rank].data(), sent[rank], type, rank, tag, ranks.get(), &requests.emplace_back());
  }
  incoming[ranks.rank()] = std::move(outgoing[ranks.rank()]);
  MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
  return incoming;
}

template std::vector<std::vector<Offset>> exchange_messages(const Communicator&, std::vector<std::vector<Offset>>);
template std::vector<std::vector<Scalar>> exchange_messages(const Communicator&, std::vector<std::vector<Scalar>>);

}  // namespace sheaf
