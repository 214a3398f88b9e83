#include "plugin/operands.hpp"

#include <petsc/private/matimpl.h>

#include "kernels/backend/error.hpp"
#include "plugin/handles.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::plugin {

Scalar* Operands::open(Vec vector, Access access) {
  if (VectorMirror* mirror = VectorMirror::of(vector)) {
    if (access != Access::read) opened_.push_back({vector, access, mirror, nullptr, {}});
    return mirror->on_device(access == Access::overwrite);
  }
  const Index size = real_size(vector->map);
  PetscScalar* borrowed = nullptr;
  check(access == Access::read ? VecGetArrayRead(vector, const_cast<const PetscScalar**>(&borrowed))
                               : VecGetArray(vector, &borrowed));
  Opened& foreign = opened_.emplace_back(Opened{vector, access, nullptr, borrowed, {}});
  Scalar* host = as_reals(borrowed);
  if (device().shares_host_memory()) return host;
  foreign.copy = {device(), "sheaf::vector::foreign", std::size_t(size)};
  if (access != Access::overwrite) {
    const Logged logged(Event::vector_to_device);
    foreign.copy.upload(host);
  }
  return foreign.copy.data();
}

void Operands::commit() {
  for (Opened& operand : opened_) {
    if (operand.access == Access::read) continue;
    if (operand.mirror != nullptr) {
      operand.mirror->device_changed();
    } else if (operand.copy.size() > 0) {
      const Logged logged(Event::vector_to_host);
      operand.copy.download(as_reals(operand.host));
    }
    check(PetscObjectStateIncrease(as_object(operand.vector)));
  }
}

Operands::~Operands() {
  for (Opened& operand : opened_) {
    if (operand.mirror != nullptr) continue;
    static_cast<void>(operand.access == Access::read
                          ? VecRestoreArrayRead(operand.vector, const_cast<const PetscScalar**>(&operand.host))
                          : VecRestoreArray(operand.vector, &operand.host));
  }
}

void check_split(Vec vector, PetscLayout layout) {
  if (vector->map->n == layout->n) return;
  reject("a vector's rows are not split as the matrix's are: a rank has " + std::to_string(vector->map->n) + " and " +
         std::to_string(layout->n));
}

void apply_through_vectors(const Scalar* from, Vec input, Vec output, Scalar* to,
                           const std::function<PetscErrorCode(Vec, Vec)>& apply) {
  const std::size_t bytes = input->map->n * sizeof(PetscScalar);
  {
    Operands operands;
    device().copy(operands.overwrite(input), from, bytes);
    operands.commit();
  }
  check(apply(input, output));
  Operands operands;
  device().copy(to, operands.read(output), bytes);
}

void multiply_vectors(Mat matrix, bool transposed, Vec x, Vec addend, Vec y,
                      const std::function<void(const Product&)>& multiply) {
  check_split(x, transposed ? matrix->rmap : matrix->cmap);
  for (Vec result : {y, addend != nullptr ? addend : y}) check_split(result, transposed ? matrix->cmap : matrix->rmap);
  const Logged logged(Event::multiply);
  Operands operands;
  Product product{.x = operands.read(x), .addend = addend != nullptr ? operands.read(addend) : nullptr};
  product.y = operands.overwrite(y);
  multiply(product);
  operands.commit();
}

}  // namespace sheaf::plugin
