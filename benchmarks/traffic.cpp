#include "benchmarks/traffic.hpp"

#include <mpi.h>

#include <map>
#include <numeric>
#include <span>
#include <utility>

namespace {

sheaf::bench::Traffic traffic;
/// The bytes of each persistent request. A handle that MPI reuses is overwritten.
std::map<MPI_Request, double> persistent;

double bytes_of(double count, MPI_Datatype type) {
  int size = 0;
  if (count > 0) PMPI_Type_size(type, &size);
  return count * size;
}

int size_of(MPI_Comm ranks) {
  int size = 0;
  PMPI_Comm_size(ranks, &size);
  return size;
}

bool is_root(int root, MPI_Comm ranks) {
  int rank = 0;
  PMPI_Comm_rank(ranks, &rank);
  return rank == root;
}

double total(const int* counts, MPI_Comm ranks) { return std::accumulate(counts, counts + size_of(ranks), 0.0); }

void message(double bytes) {
  ++traffic.messages;
  traffic.message_bytes += bytes;
}

void collective(MPI_Comm ranks, double count = 0, MPI_Datatype type = MPI_BYTE) {
  if (size_of(ranks) == 1) return;
  ++traffic.collectives;
  traffic.collective_bytes += bytes_of(count, type);
}

}  // namespace

sheaf::bench::Traffic sheaf::bench::take_traffic() { return std::exchange(traffic, {}); }

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name): MPI's names.
extern "C" {

int MPI_Send(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm ranks) {
  message(bytes_of(count, type));
  return PMPI_Send(data, count, type, to, tag, ranks);
}

int MPI_Isend(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm ranks, MPI_Request* request) {
  message(bytes_of(count, type));
  return PMPI_Isend(data, count, type, to, tag, ranks, request);
}

int MPI_Issend(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm ranks, MPI_Request* request) {
  message(bytes_of(count, type));
  return PMPI_Issend(data, count, type, to, tag, ranks, request);
}

int MPI_Recv(void* data, int count, MPI_Datatype type, int from, int tag, MPI_Comm ranks, MPI_Status* status) {
  message(bytes_of(count, type));
  return PMPI_Recv(data, count, type, from, tag, ranks, status);
}

int MPI_Irecv(void* data, int count, MPI_Datatype type, int from, int tag, MPI_Comm ranks, MPI_Request* request) {
  message(bytes_of(count, type));
  return PMPI_Irecv(data, count, type, from, tag, ranks, request);
}

int MPI_Send_init(const void* data, int count, MPI_Datatype type, int to, int tag, MPI_Comm ranks,
                  MPI_Request* request) {
  const int status = PMPI_Send_init(data, count, type, to, tag, ranks, request);
  persistent[*request] = bytes_of(count, type);
  return status;
}

int MPI_Recv_init(void* data, int count, MPI_Datatype type, int from, int tag, MPI_Comm ranks, MPI_Request* request) {
  const int status = PMPI_Recv_init(data, count, type, from, tag, ranks, request);
  persistent[*request] = bytes_of(count, type);
  return status;
}

int MPI_Startall(int count, MPI_Request* requests) {
  for (MPI_Request request : std::span(requests, count)) message(persistent[request]);
  return PMPI_Startall(count, requests);
}

int MPI_Barrier(MPI_Comm ranks) {
  collective(ranks);
  return PMPI_Barrier(ranks);
}

int MPI_Ibarrier(MPI_Comm ranks, MPI_Request* request) {
  collective(ranks);
  return PMPI_Ibarrier(ranks, request);
}

int MPI_Bcast(void* data, int count, MPI_Datatype type, int root, MPI_Comm ranks) {
  collective(ranks, count, type);
  return PMPI_Bcast(data, count, type, root, ranks);
}

int MPI_Allreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op operation, MPI_Comm ranks) {
  collective(ranks, count, type);
  return PMPI_Allreduce(in, out, count, type, operation, ranks);
}

int MPI_Iallreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op operation, MPI_Comm ranks,
                   MPI_Request* request) {
  collective(ranks, count, type);
  return PMPI_Iallreduce(in, out, count, type, operation, ranks, request);
}

int MPI_Reduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op operation, int root, MPI_Comm ranks) {
  collective(ranks, count, type);
  return PMPI_Reduce(in, out, count, type, operation, root, ranks);
}

int MPI_Scan(const void* in, void* out, int count, MPI_Datatype type, MPI_Op operation, MPI_Comm ranks) {
  collective(ranks, count, type);
  return PMPI_Scan(in, out, count, type, operation, ranks);
}

int MPI_Reduce_scatter_block(const void* in, void* out, int count, MPI_Datatype type, MPI_Op operation,
                             MPI_Comm ranks) {
  collective(ranks, double(count) * size_of(ranks), type);
  return PMPI_Reduce_scatter_block(in, out, count, type, operation, ranks);
}

int MPI_Gather(const void* in, int in_count, MPI_Datatype in_type, void* out, int count, MPI_Datatype type, int root,
               MPI_Comm ranks) {
  is_root(root, ranks) ? collective(ranks, double(count) * size_of(ranks), type) : collective(ranks, in_count, in_type);
  return PMPI_Gather(in, in_count, in_type, out, count, type, root, ranks);
}

int MPI_Allgather(const void* in, int in_count, MPI_Datatype in_type, void* out, int count, MPI_Datatype type,
                  MPI_Comm ranks) {
  collective(ranks, double(count) * size_of(ranks), type);
  return PMPI_Allgather(in, in_count, in_type, out, count, type, ranks);
}

int MPI_Allgatherv(const void* in, int in_count, MPI_Datatype in_type, void* out, const int* counts, const int* starts,
                   MPI_Datatype type, MPI_Comm ranks) {
  collective(ranks, total(counts, ranks), type);
  return PMPI_Allgatherv(in, in_count, in_type, out, counts, starts, type, ranks);
}

int MPI_Alltoall(const void* in, int in_count, MPI_Datatype in_type, void* out, int count, MPI_Datatype type,
                 MPI_Comm ranks) {
  collective(ranks, double(count) * size_of(ranks), type);
  return PMPI_Alltoall(in, in_count, in_type, out, count, type, ranks);
}

int MPI_Comm_split(MPI_Comm ranks, int colour, int key, MPI_Comm* part) {
  collective(ranks, 2.0 * size_of(ranks), MPI_INT);
  return PMPI_Comm_split(ranks, colour, key, part);
}
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
