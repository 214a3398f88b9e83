// What a sheafbatch holds. Its device values are current whenever it is assembled and not lent out; a host copy is
// made only for host code.
#pragma once

#include <exception>

#include "kernels/sparse/batch_matrix.hpp"
#include "plugin/errors.hpp"

namespace sheaf::plugin {

class BatchStorage {
 public:
  /// Throws unless `matrix` is a sheafbatch.
  static BatchStorage& of(Mat matrix);

  /// What the program has described, until set_up().
  std::vector<BatchGroup> declared;
  Scalar* declared_values = nullptr;
  /// Of a description that the library's indices cannot hold.
  std::exception_ptr declared_error;

  bool is_set_up() const { return matrix_.has_value(); }
  void set_up(BatchMatrix matrix);

  /// For the pattern alone. This and all below throw before set_up().
  const BatchMatrix& pattern() const;
  /// These two throw while the values are lent out.
  BatchMatrix& on_device();
  PetscScalar* on_host();
  void device_changed();
  void host_changed() { device_is_current_ = false; }
  void set_to_zero();
  /// Sends the host's changes to the device.
  void flush();

  enum class Loan { none, device, host };
  Loan loan = Loan::none;

  /// As MatSetOption() has set them.
  bool row_oriented = true;
  bool ignores_zeros = false;
  bool ignores_other_ranks = false;
  /// Plain and transposed, on every rank.
  bool has_multiplied[2] = {};

  /// What MatGetRow() has given out.
  std::vector<Index> row_order;
  std::vector<PetscInt> row_columns;
  std::vector<PetscScalar> row_values;

 private:
  void check_available() const;

  std::optional<BatchMatrix> matrix_;
  std::vector<PetscScalar> host_;
  bool host_is_current_ = false;
  bool device_is_current_ = true;
  /// Known, so that the host copy needs no transfer.
  bool is_zero_ = false;
};

/// Gives `matrix`, a new sheafbatch whose layouts may not be set up yet, its members. Collective.
void set_up_batch(Mat matrix, const std::function<BatchMatrix()>& make);

/// The operations that go through the host copy: entries and rows, and conversions and views.
void set_batch_entry_operations(_MatOps& operations);
void set_batch_conversions(_MatOps& operations);

/// Sets or adds the source's entries, times `coefficient`, on the host, for matrices of any type. Collective.
void transfer_entries(Mat target, InsertMode mode, PetscScalar coefficient, Mat source);

}  // namespace sheaf::plugin
