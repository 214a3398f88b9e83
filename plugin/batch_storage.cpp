#include "plugin/batch_storage.hpp"

#include <limits>

#include "kernels/backend/error.hpp"
#include "plugin/batch_type.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::plugin {

BatchStorage& BatchStorage::of(Mat matrix) {
  if (!is_batch(matrix)) reject("the matrix is not a sheafbatch");
  return *static_cast<BatchStorage*>(matrix->data);
}

void BatchStorage::set_up(BatchMatrix matrix) {
  matrix_.emplace(std::move(matrix));
  declared = {};
  is_zero_ = declared_values == nullptr;
}

const BatchMatrix& BatchStorage::pattern() const {
  if (!matrix_) reject("a sheafbatch needs MatSetUp() after its groups have been added");
  return *matrix_;
}

void BatchStorage::check_available() const {
  pattern();
  if (loan != Loan::none) reject("the values of the sheafbatch have been taken and not restored");
}

BatchMatrix& BatchStorage::on_device() {
  check_available();
  if (!device_is_current_) reject("the sheafbatch is not assembled");
  return *matrix_;
}

PetscScalar* BatchStorage::on_host() {
  check_available();
  if (device().shares_host_memory()) return as_petsc(matrix_->data());
  if (host_is_current_) return host_.data();
  host_.assign(matrix_->value_count(), 0);
  if (!is_zero_) {
    const Logged logged(Event::matrix_to_host);
    device().transfer(host_.data(), matrix_->data(), host_.size() * sizeof(PetscScalar));
  }
  host_is_current_ = true;
  return host_.data();
}

void BatchStorage::device_changed() {
  if (host_is_current_ && device().properties().poison) {
    std::ranges::fill(host_, std::numeric_limits<Scalar>::quiet_NaN());
  }
  host_is_current_ = is_zero_ = false;
  device_is_current_ = true;
}

void BatchStorage::set_to_zero() {
  check_available();
  matrix_->combine(0);
  device_changed();
  is_zero_ = true;
}

void BatchStorage::flush() {
  check_available();
  if (!device_is_current_ && !device().shares_host_memory()) {
    const Logged logged(Event::matrix_to_device);
    device().transfer(matrix_->data(), host_.data(), host_.size() * sizeof(PetscScalar));
    is_zero_ = false;
  }
  device_is_current_ = true;
}

}  // namespace sheaf::plugin
