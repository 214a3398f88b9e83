#include "mpi/communicator.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdio>

#include "kernels/backend/error.hpp"
#include "mpi/without_agreement.hpp"

#if __has_include(<mpi-ext.h>) && defined(OPEN_MPI)
#include <mpi-ext.h>
#endif

namespace sheaf {
namespace {

struct Owner {
  Owner() = default;
  Owner(const Owner&) = delete;
  Owner& operator=(const Owner&) = delete;
  ~Owner() {
    int finalised = 0;
    MPI_Finalized(&finalised);
    if (finalised == 0 && communicator != MPI_COMM_NULL) MPI_Comm_free(&communicator);
  }

  MPI_Comm communicator = MPI_COMM_NULL;
};

template <class T>
void reduce_in_place(const Communicator& ranks, std::span<T> values, MPI_Datatype type, MPI_Op operation) {
  if (ranks.size() == 1) return;
  MPI_Allreduce(MPI_IN_PLACE, values.data(), narrow(values.size(), "reduced values"), type, operation, ranks.get());
}

/// The reduction that every agree() makes, so that a failing rank need not know which collective it joins. The first
/// word counts the lowest such rank from the end, and the others carry a short maximum() for nothing.
using Roll = std::array<Offset, 8>;

/// Of a fixed size, since the ranks may have no memory for it.
struct Report {
  Report() = default;
  Report(Error::Cause why, const char* message) : cause(why) { std::snprintf(text.data(), text.size(), "%s", message); }

  Error::Cause cause{};
  std::array<char, 2048> text{};
};

/// An error that all the ranks of a communicator are throwing.
struct SharedError : Error {
  SharedError(const Error& error, MPI_Comm ranks) : Error(error), among(ranks) {}
  MPI_Comm among;
};

/// Copying it allocates nothing.
const Error host_exhausted(Error::Cause::out_of_memory, "the host is out of memory");

/// The last exception to leave without_agreement().
thread_local std::exception_ptr unshared;

[[noreturn]] void throw_report(const Communicator& ranks, const Roll& roll, Report report) {
  const int root = ranks.size() - static_cast<int>(roll[0]);
  MPI_Bcast(&report, sizeof report, MPI_BYTE, root, ranks.get());
  try {
    throw SharedError({report.cause, "rank " + std::to_string(root) + ": " + report.text.data()}, ranks.get());
  } catch (const std::bad_alloc&) {
    throw SharedError(host_exhausted, ranks.get());
  }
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
  // Until the handle has memory of its own it points here, and does not own the copy.
  handle_ = {std::shared_ptr<void>(), &copy};
  std::shared_ptr<Owner> owner;
  try {
    together([&] { owner = std::make_shared<Owner>(); });
  } catch (...) {
    MPI_Comm_free(&copy);
    throw;
  }
  owner->communicator = copy;
  handle_ = {owner, &owner->communicator};
}

bool Communicator::any(bool condition) const {
  Offset flag = condition ? 1 : 0;
  maximum({&flag, 1});
  return flag != 0;
}

void Communicator::sum(std::span<Scalar> values) const { reduce_in_place(*this, values, MPI_DOUBLE, MPI_SUM); }

void Communicator::sum(std::span<Offset> values) const {
  agree();
  reduce_in_place(*this, values, MPI_INT64_T, MPI_SUM);
}

void Communicator::maximum(std::span<Offset> values) const {
  if (size_ == 1) return;
  unshared = nullptr;
  Roll roll{};
  const bool rides = values.size() < roll.size();
  if (rides) std::ranges::copy(values, roll.begin() + 1);
  reduce_in_place<Offset>(*this, roll, MPI_INT64_T, MPI_MAX);
  if (roll[0] != 0) throw_report(*this, roll, {});
  if (!rides) return reduce_in_place(*this, values, MPI_INT64_T, MPI_MAX);
  std::copy_n(roll.begin() + 1, values.size(), values.begin());
}

Offset Communicator::sum_before(Offset value) const {
  agree();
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

std::string Communicator::broadcast(std::string text, int root) const {
  if (size_ == 1) return text;
  Offset length = rank_ == root ? std::ssize(text) : 0;
  maximum({&length, 1});
  together([&] { text.resize(length); });
  MPI_Bcast(text.data(), narrow(length, "characters"), MPI_CHAR, root, get());
  return text;
}

void rethrow_unshared() {
  unshared = std::current_exception();
  throw;
}

void Communicator::share_current_exception() const {
  if (std::current_exception() == unshared) throw;
  Report own;
  try {
    throw;
  } catch (const Error& error) {
    const auto* shared = dynamic_cast<const SharedError*>(&error);
    if (size_ == 1 || (shared != nullptr && shared->among == get())) throw;
    own = Report(error.cause(), error.what());
  } catch (const std::bad_alloc&) {
    if (size_ == 1) throw Error(host_exhausted);
    own = Report(host_exhausted.cause(), host_exhausted.what());
  }
  Roll roll{size_ - rank_};
  reduce_in_place<Offset>(*this, roll, MPI_INT64_T, MPI_MAX);
  throw_report(*this, roll, own);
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
