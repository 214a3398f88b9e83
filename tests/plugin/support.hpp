// PETSc for tests: checked calls, owned handles, vectors, options and event counts.
// Everything is collective on PETSC_COMM_WORLD, so a test must make the same calls on each rank: use EXPECT, not
// ASSERT.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "petscsheaf.h"

namespace sheaf::test {

using Values = std::vector<double>;

/// Throws unless the call succeeded.
void ok(PetscErrorCode code, const char* file = __builtin_FILE(), int line = __builtin_LINE());

struct Raised {
  PetscErrorCode code;
  std::string message;
};
/// Makes a call that should fail, without printing the error.
Raised error_of(const std::function<PetscErrorCode()>& call);

template <class Handle>
class Held {
 public:
  Held() = default;
  Held(Held&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Held& operator=(Held&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Held() { static_cast<void>(PetscObjectDestroy(reinterpret_cast<PetscObject*>(&handle_))); }

  operator Handle() const { return handle_; }
  Handle* address() { return &handle_; }
  Handle release() { return std::exchange(handle_, nullptr); }

 private:
  Handle handle_ = nullptr;
};

int rank();
int ranks();

/// Every rank's items, in rank order.
template <class T>
std::vector<T> from_all_ranks(const T* own, int count) {
  std::vector<int> sizes(ranks());
  std::vector<int> starts(ranks() + 1);
  const int bytes = count * int(sizeof(T));
  MPI_Allgather(&bytes, 1, MPI_INT, sizes.data(), 1, MPI_INT, PETSC_COMM_WORLD);
  std::partial_sum(sizes.begin(), sizes.end(), starts.begin() + 1);
  std::vector<T> all(starts.back() / sizeof(T));
  MPI_Allgatherv(own, bytes, MPI_BYTE, all.data(), sizes.data(), starts.data(), MPI_BYTE, PETSC_COMM_WORLD);
  return all;
}

std::string type_of(void* object);
bool is_sheaf(void* object);

/// The same on every rank and every platform, in [-1, 1).
Values random_values(int size, unsigned seed);

/// Takes the values of all ranks.
Held<Vec> make_vector(VecType type, const Values& values, PetscInt local_size = PETSC_DECIDE);
void assign(Vec vector, const Values& values);
/// The values of all ranks.
Values values_of(Vec vector);
/// Leaves a sheaf vector's only current copy on the device.
void move_to_device(Vec vector);

/// Relative to the largest expected value. NaN matches only NaN.
testing::AssertionResult close(const Values& actual, const Values& expected, double tolerance = 1e-13);
testing::AssertionResult close(Vec actual, Vec expected, double tolerance = 1e-13);
testing::AssertionResult contains(const std::string& text, const std::string& part);

/// Options that hold during this object's life, in place of the command line's.
class Options {
 public:
  explicit Options(const std::string& text);
  Options(const Options&) = delete;
  Options& operator=(const Options&) = delete;
  ~Options();

 private:
  PetscOptions options_ = nullptr;
};

/// How often a log event has happened on this rank.
int count_of(const char* event);
int vector_transfers();

}  // namespace sheaf::test
