#include "mpi/communicator.hpp"

#include <bit>
#include <cmath>
#include <numeric>
#include <optional>

#include "kernels/backend/error.hpp"

#if __has_include(<mpi-ext.h>) && defined(OPEN_MPI)
#include <mpi-ext.h>
#endif

namespace sheaf {
namespace {

void free_communicator(MPI_Comm* communicator) {
  int finalised = 0;
  MPI_Finalized(&finalised);
  if (finalised == 0) MPI_Comm_free(communicator);
  delete communicator;
}

template <class T>
void reduce_in_place(const Communicator& ranks, std::span<T> values, MPI_Datatype type, MPI_Op operation) {
  if (ranks.size() == 1) return;
  MPI_Allreduce(MPI_IN_PLACE, values.data(), narrow(values.size(), "reduced values"), type, operation, ranks.get());
}

}  // namespace

Communicator::Communicator(MPI_Comm communicator) {
  MPI_Comm_rank(communicator, &rank_);
  MPI_Comm_size(communicator, &size_);
  if (size_ == 1) return;
  // Built from the group, since MPI_Comm_dup would also copy the application's attributes.
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_group(communicator, &group);
  const int status = MPI_Comm_create(communicator, group, &copy);
  MPI_Group_free(&group);
  if (status != MPI_SUCCESS) throw Error(Error::Cause::device, "MPI cannot create another communicator");
  MPI_Comm_set_errhandler(copy, MPI_ERRORS_ARE_FATAL);
  handle_ = {new MPI_Comm(copy), free_communicator};
}

bool Communicator::any(bool condition) const {
  Offset flag = condition ? 1 : 0;
  maximum({&flag, 1});
  return flag != 0;
}

void Communicator::sum(std::span<Scalar> values) const { reduce_in_place(*this, values, MPI_DOUBLE, MPI_SUM); }
void Communicator::sum(std::span<Offset> values) const { reduce_in_place(*this, values, MPI_INT64_T, MPI_SUM); }
void Communicator::maximum(std::span<Offset> values) const { reduce_in_place(*this, values, MPI_INT64_T, MPI_MAX); }

Offset Communicator::sum_before(Offset value) const {
  Offset through = value;
  if (size_ > 1) MPI_Scan(&value, &through, 1, MPI_INT64_T, MPI_SUM, get());
  return through - value;
}

Scalar Communicator::largest_magnitude(Scalar value) const {
  // Numbers without a sign order as their bits do, with NaN above all.
  auto bits = std::bit_cast<Offset>(std::fabs(value));
  maximum({&bits, 1});
  return std::bit_cast<Scalar>(bits);
}

std::vector<Offset> Communicator::gather(std::span<const Offset> values) const {
  if (size_ == 1) return {values.begin(), values.end()};
  const int count = narrow(values.size(), "gathered values");
  std::vector<int> counts(size_);
  MPI_Allgather(&count, 1, MPI_INT, counts.data(), 1, MPI_INT, get());
  std::vector<Offset> all(narrow(std::accumulate(counts.begin(), counts.end(), Offset{0}), "gathered values"));
  std::vector<int> starts(size_);
  std::exclusive_scan(counts.begin(), counts.end(), starts.begin(), 0);
  MPI_Allgatherv(values.data(), count, MPI_INT64_T, all.data(), counts.data(), starts.data(), MPI_INT64_T, get());
  return all;
}

std::string Communicator::broadcast(std::string text, int root) const {
  if (size_ == 1) return text;
  int length = static_cast<int>(text.size());
  MPI_Bcast(&length, 1, MPI_INT, root, get());
  text.resize(length);
  MPI_Bcast(text.data(), length, MPI_CHAR, root, get());
  return text;
}

void Communicator::together(const std::function<void()>& work) const {
  std::optional<Error> error;
  try {
    work();
  } catch (const Error& thrown) {
    error = thrown;
  } catch (const std::bad_alloc&) {
    error = Error(Error::Cause::out_of_memory, "the host is out of memory");
  }
  Offset from_last = error ? size_ - rank_ : 0;
  maximum({&from_last, 1});
  if (from_last == 0) return;
  if (error && size_ == 1) throw Error(*error);
  const int root = size_ - static_cast<int>(from_last);
  const std::string report =
      broadcast(error ? static_cast<char>(error->cause()) + std::string(error->what()) : "", root);
  throw Error(static_cast<Error::Cause>(report[0]), "rank " + std::to_string(root) + ": " + report.substr(1));
}

bool mpi_is_gpu_aware() {
#if defined(MPIX_CUDA_AWARE_SUPPORT) && MPIX_CUDA_AWARE_SUPPORT
  return MPIX_Query_cuda_support() != 0;
#elif defined(MPIX_GPU_SUPPORT_CUDA)
  int supported = 0;
  MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &supported);
  return supported != 0;
#else
  return false;
#endif
}

}  // namespace sheaf
