// A job is one kernel and its operands, for a batch of one shape. Each back end runs any kernel that has:
//
//   name, operands              its name in tuning tables, and how many matrices it takes
//   operator()(workers, matrices, pivots)    the work on one member or pack; returns a Status or nothing
//   effort(shapes)              what to choose a launch by
#pragma once

#include <array>

#include "kernels/dense/batch.hpp"
#include "kernels/dense/member/pivots.hpp"

namespace sheaf::dense {

/// The kernel sees what `from` holds, and what it leaves goes to `to`. With neither it is workspace, of `to`'s shape.
template <class T>
struct Operand {
  Batch<T> from = {};
  Batch<T> to = {};

  /// Where the kernel works, unless the operand is staged in faster memory.
  SHEAF_INLINE const Batch<T>& home() const { return from.exists() && !to.exists() ? from : to; }
  /// Whether `from` must be copied to `to` before the kernel works there.
  SHEAF_INLINE bool moves() const {
    return from.exists() && to.exists() &&
           (from.shape.data != to.shape.data || from.pointers != to.pointers || from.offsets != to.offsets);
  }
};

template <class T>
Operand<T> reads(const Batch<const T>& from) {
  const MatrixView<const T>& shape = from.shape;
  const Batch<T> same{
      {const_cast<T*>(shape.data), shape.rows, shape.columns, shape.row_step, shape.column_step, shape.conjugated},
      from.count,
      from.stride,
      from.width_bits,
      const_cast<T* const*>(from.pointers),
      from.offsets};
  // A matrix without entries may have no address, and is then taken for workspace.
  return same.exists() ? Operand<T>{same} : Operand<T>{{}, same};
}

template <class T>
Operand<T> writes(const Batch<T>& to) {
  require(!is_complex<T> || !to.shape.conjugated, "a result cannot be conjugated");
  return {{}, to};
}

/// `from` and `to` must be the same batch, or not overlap.
template <class T>
Operand<T> turns(const std::type_identity_t<Batch<const T>>& from, const Batch<T>& to) {
  require(from.shape.rows == to.shape.rows && from.shape.columns == to.shape.columns && from.count == to.count,
          "an input and its result differ in size");
  require(!is_complex<T> || !from.shape.conjugated,
          "only a matrix that is multiplied or solved with can be conjugated");
  const Operand<T> operand{reads(from).from, writes(to).to};
  require(operand.moves() || !to.exists() || !from.exists() ||
              (from.shape.row_step == to.shape.row_step && from.shape.column_step == to.shape.column_step &&
               from.stride == to.stride),
          "a result cannot overwrite its input in another layout");
  return operand;
}

template <class T>
Operand<T> workspace(Offset count, int rows, int columns) {
  return {{}, strided<T>(nullptr, count, rows, columns)};
}

struct Effort {
  /// What tuning tables go by.
  int size;
  /// The threads that one member can keep busy.
  Offset threads;
  /// A bit for each operand whose entries are each used about once, and so gain nothing from staging.
  unsigned streamed = 0;
  /// Set if tuning tables know this job by another name than its kernel's.
  const char* name = nullptr;
};

template <class Kernel>
const char* name_of(const Effort& effort) {
  return effort.name != nullptr ? effort.name : Kernel::name;
}

template <class Kernel, class T>
struct Job {
  Kernel kernel;
  std::array<Operand<T>, Kernel::operands> matrices;
  /// Strided, or absent.
  Operand<Index> pivots = {};
  /// One for each member, or null.
  Index* status = nullptr;

  SHEAF_INLINE Offset count() const { return matrices[0].home().count; }

  Effort effort() const {
    std::array<MatrixView<T>, Kernel::operands> shapes;
    for (int k = 0; k < Kernel::operands; ++k) shapes[k] = matrices[k].home().shape;
    return kernel.effort(shapes);
  }

  /// Returns the job, once it has checked what all jobs need.
  Job checked() const {
    require(count() >= 0, "a batch cannot have a negative count");
    for (const Operand<T>& operand : matrices)
      require(operand.home().count == count(), "a job's batches differ in count");
    const Batch<Index>& exchanges = pivots.home();
    require(!exchanges.exists() || (exchanges.count == count() && !exchanges.is_listed() && exchanges.width_bits == 0),
            "pivots must be strided, with one list for each member");
    return *this;
  }
};

/// Runs a kernel on one member or pack, and gives a status even if it has none.
SHEAF_EITHER_SIDE
template <class Kernel, class Workers, class V, std::size_t Count>
SHEAF_INLINE Status<V> apply(const Kernel& kernel, const Workers& workers,
                             const std::array<MatrixView<V>, Count>& matrices, const Pivots& pivots) {
  if constexpr (std::is_void_v<decltype(kernel(workers, matrices, pivots))>) {
    kernel(workers, matrices, pivots);
    return 0;
  } else {
    return kernel(workers, matrices, pivots);
  }
}

/// A type's name in tuning tables.
template <class T>
inline constexpr const char* type_name = is_complex<T> ? (sizeof(T) == 8 ? "complex_float" : "complex_double")
                                                       : (sizeof(T) == 4 ? "float" : "double");

}  // namespace sheaf::dense
