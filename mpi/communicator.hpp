// A private copy of an MPI communicator, and the collectives that the library needs.
#pragma once

#include <mpi.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/backend/types.hpp"

namespace sheaf {

class Communicator {
 public:
  /// One rank alone, which needs no MPI_Init.
  Communicator() = default;
  /// Collective.
  explicit Communicator(MPI_Comm communicator);

  int rank() const { return rank_; }
  int size() const { return size_; }
  /// Null when size() is 1.
  MPI_Comm get() const { return handle_ ? *handle_ : MPI_COMM_NULL; }

  /// Collective, and for iterations: it does not agree(), so no rank may have failed since the last collective.
  void sum(std::span<Scalar> values) const;

  // The rest are collective, and begin with agree().
  /// Throws if another rank has left a together() by an error. Needed before messages that are not sent through here.
  void agree() const { maximum({}); }
  bool any(bool condition) const;
  void sum(std::span<Offset> values) const;
  /// The sum over lower ranks.
  Offset sum_before(Offset value) const;
  void maximum(std::span<Offset> values) const;
  /// NaN if any is.
  Scalar largest_magnitude(Scalar value) const;
  /// `text` as it is on rank `root`.
  std::string broadcast(std::string text, int root) const;

  /// Runs `work`. If it throws an Error or runs out of memory on any rank, all throw the lowest such rank's Error: that
  /// rank meets the others at their next agree(), or at the end. So `work` may use the collectives here, and may nest.
  template <class Work>
  void together(const Work& work) const {
    try {
      work();
    } catch (...) {
      share_current_exception();
    }
    agree();
  }

 private:
  [[noreturn]] void share_current_exception() const;

  std::shared_ptr<MPI_Comm> handle_;
  int rank_ = 0;
  int size_ = 1;
};

/// Whether the MPI library says that it can read GPU memory.
bool mpi_is_gpu_aware();

}  // namespace sheaf
