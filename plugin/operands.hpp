// Device pointers for the vectors of one operation, whatever their type. All but sheaf vectors and PETSc's own
// on the same GPU go through the host. A complex vector has two Scalars for each entry.
#pragma once

#include <array>
#include <memory_resource>
#include <vector>

#include "kernels/sparse/slice_product.hpp"
#include "plugin/petsc_gpu.hpp"
#include "plugin/vector_mirror.hpp"

namespace sheaf::plugin {

class Operands {
 public:
  Operands() {}  // Unlike a defaulted one, never zeroes the buffer.
  /// Collective, for up to three vectors, or nulls, which the ranks of `owner` then open without allocating. They agree
  /// only about a sheaf vector that is new to such calls, or the first vectors of other types, whose room `owner`
  /// keeps.
  Operands(PetscObject owner, std::initializer_list<Vec> vectors);
  Operands(const Operands&) = delete;
  Operands& operator=(const Operands&) = delete;
  ~Operands();

  const Scalar* read(Vec vector) { return open(vector, Access::read); }
  Scalar* update(Vec vector) { return open(vector, Access::update); }
  /// The old values may be missing, unless the vector is also read.
  Scalar* overwrite(Vec vector) { return open(vector, Access::overwrite); }

  /// Makes what kernels have written count. May be called more than once.
  void commit();
  /// After a commit() and other code's use of the vectors, borrows PETSc's own device arrays again.
  void resume();

  /// Memory for the operation's own short lists; the heap would cost a small vector more than its arithmetic.
  std::pmr::memory_resource* arena() { return &arena_; }

 private:
  struct Opened {
    Vec vector;
    Access access;
    VectorMirror* mirror;
    PetscScalar* host;
    Scalar* copy = nullptr;
    /// Holds the copy if there was no room.
    Array<Scalar> storage = {};
    std::unique_ptr<GpuLoan> loan = {};
  };
  struct Room {
    std::array<Array<Scalar>, 3> copies;
    /// How many copies all ranks have, and for what global size.
    std::pair<int, PetscInt> reserved;
  };
  Scalar* open(Vec vector, Access access);

  std::array<std::byte, 1024> buffer_;
  std::pmr::monotonic_buffer_resource arena_{buffer_.data(), buffer_.size()};
  std::pmr::vector<Opened> opened_{&arena_};
  /// What is left of the room.
  std::span<const Array<Scalar>> spare_;
};

/// Whether Operands reaches the vector without a copy from the host.
bool lives_on_device(Vec vector);

/// Throws Error unless the rank has as many entries of `vector` as of `layout`. PETSc often checks only the totals.
void check_split(Vec vector, PetscLayout layout);

/// Copies the device array `from` into `input`, calls `apply` on the two vectors, and copies `output` to `to`.
/// Collective.
void apply_through_vectors(const Scalar* from, Vec input, Vec output, Scalar* to,
                           const std::function<PetscErrorCode(Vec, Vec)>& apply);

/// y = op(matrix) x + addend, which may be null, by `multiply`; logged. Collective.
void multiply_vectors(Mat matrix, bool transposed, Vec x, Vec addend, Vec y,
                      const std::function<void(const Product&)>& multiply);

}  // namespace sheaf::plugin
