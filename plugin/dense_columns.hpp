// The columns of a dense matrix on the device, for one solve. Rows and leading dimensions count Scalars.
#pragma once

#include "kernels/backend/array.hpp"
#include "plugin/petsc_gpu.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::plugin {

/// A const Value is only read. Nothing is copied until that is asked for, and never if the device shares host memory
/// or the matrix is on its GPU.
template <class Value>
class DenseColumns {
  static constexpr bool is_input = std::is_const_v<Value>;

 public:
  /// An output has its old values only if it `keeps_values`.
  explicit DenseColumns(Mat matrix, bool keeps_values = false)
      : matrix_(matrix), keeps_values_(keeps_values), rows_(real_size(matrix->rmap)), count_(matrix->cmap->N) {
    PetscInt leading = 0;
    check(MatDenseGetLDA(matrix, &leading));
    host_leading_ = Offset{leading} * scalar_width;
    if (GpuLoan::is_offered(matrix)) {
      loan_.emplace(matrix, is_input ? Access::read : keeps_values ? Access::update : Access::overwrite);
      return;
    }
    if (!device().shares_host_memory()) copy_ = {device(), "sheaf::dense::columns", std::size_t(rows_) * count_};
    if constexpr (is_input) {
      check(MatDenseGetArrayRead(matrix, &host_));
    } else {
      check((keeps_values ? MatDenseGetArray : MatDenseGetArrayWrite)(matrix, &host_));
    }
  }
  DenseColumns(const DenseColumns&) = delete;
  DenseColumns& operator=(const DenseColumns&) = delete;
  ~DenseColumns() {
    if (loan_ && host_ == nullptr) return;
    if constexpr (is_input) {
      static_cast<void>(MatDenseRestoreArrayRead(matrix_, &host_));
    } else {
      static_cast<void>((keeps_values_ ? MatDenseRestoreArray : MatDenseRestoreArrayWrite)(matrix_, &host_));
    }
  }

  Value* data() const { return loan_ ? loan_->data() : copy_.size() > 0 ? copy_.data() : host(); }
  Offset leading() const { return copy_.size() > 0 ? rows_ : host_leading_; }
  /// Of an input. Null on a rank without rows.
  Value* host_column(Offset column) {
    if (loan_ && host_ == nullptr) check(MatDenseGetArrayRead(matrix_, &host_));
    return rows_ > 0 ? host() + column * host_leading_ : nullptr;
  }

  void upload() const { transfer(Event::vector_to_device, copy_.data(), rows_, host(), host_leading_); }
  void download() const { transfer(Event::vector_to_host, host(), host_leading_, copy_.data(), rows_); }

 private:
  Value* host() const { return as_reals(host_); }
  void transfer(Event event, Scalar* to, Offset to_leading, const Scalar* from, Offset from_leading) const {
    if (copy_.size() == 0) return;
    const Logged logged(event);
    const Offset pieces = host_leading_ == rows_ ? 1 : count_;
    for (Offset piece = 0; piece < pieces; ++piece) {
      device().copy(to + piece * to_leading, from + piece * from_leading, copy_.bytes() / pieces);
    }
    device().fence();
  }

  Mat matrix_;
  bool keeps_values_;
  Offset rows_;
  Offset count_;
  Offset host_leading_ = 0;
  std::conditional_t<is_input, const PetscScalar, PetscScalar>* host_ = nullptr;
  Array<Scalar> copy_;
  std::optional<GpuLoan> loan_;
};

}  // namespace sheaf::plugin
