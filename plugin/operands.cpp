#include "plugin/operands.hpp"

#include <petsc/private/matimpl.h>

#include "kernels/backend/error.hpp"
#include "plugin/collective.hpp"

namespace sheaf::plugin {

Operands::Operands(PetscObject owner, std::initializer_list<Vec> vectors) {
  int ranks = 0;
  MPI_Comm_size(owner->comm, &ranks);
  if (ranks == 1 && device().shares_host_memory()) return;
  bool is_reserved = true;
  std::pair<int, PetscInt> wanted;
  Index longest = 0;
  for (Vec vector : vectors) {
    if (vector == nullptr) continue;
    // PETSc may let an operator take the vector of another communicator, whose ranks would not all be here.
    if (vector->map->size != ranks) return;
    const VectorMirror* mirror = VectorMirror::of(vector);
    is_reserved = is_reserved && (mirror == nullptr || mirror->is_reserved);
    wanted = {wanted.first + (mirror == nullptr ? 1 : 0), std::max(wanted.second, vector->map->N)};
    if (!GpuLoan::is_offered(vector)) longest = std::max(longest, real_size(vector->map));
  }
  Room* room = wanted.first > 0 ? &attached_before_collective<Room>(owner, "SheafVectorRoom") : nullptr;
  const bool has_room =
      room == nullptr || (room->reserved.first >= wanted.first && room->reserved.second == wanted.second);
  if (!is_reserved || !has_room) {
    const auto for_each_mirror = [&](const auto& visit) {
      for (Vec vector : vectors) {
        if (VectorMirror* mirror = VectorMirror::of(vector)) visit(*mirror);
      }
    };
    ranks_of(owner).together([&] {
      for_each_mirror([](VectorMirror& mirror) { mirror.on_device(true); });
      if (has_room) return;
      for (int k = 0; k < wanted.first && !device().shares_host_memory(); ++k)
        room->copies[k] = {device(), "sheaf::vector::foreign", std::size_t(longest)};
    });
    for_each_mirror([](VectorMirror& mirror) { mirror.is_reserved = true; });
    if (!has_room) room->reserved = wanted;
  }
  if (room != nullptr) spare_ = room->copies;
}

Scalar* Operands::open(Vec vector, Access access) {
  if (VectorMirror* mirror = VectorMirror::of(vector)) {
    if (access != Access::read) opened_.push_back({vector, access, mirror, nullptr});
    return mirror->on_device(access == Access::overwrite);
  }
  const Index size = real_size(vector->map);
  if (GpuLoan::is_offered(vector)) {
    auto loan = std::make_unique<GpuLoan>(vector, access);
    return opened_.emplace_back(Opened{vector, access, nullptr, nullptr, nullptr, {}, std::move(loan)}).loan->data();
  }
  PetscScalar* borrowed = nullptr;
  check(access == Access::read ? VecGetArrayRead(vector, const_cast<const PetscScalar**>(&borrowed))
                               : VecGetArray(vector, &borrowed));
  Opened& foreign = opened_.emplace_back(Opened{vector, access, nullptr, borrowed});
  Scalar* host = as_reals(borrowed);
  if (device().shares_host_memory()) return host;
  if (size == 0) return nullptr;
  if (!spare_.empty() && std::ssize(spare_.front()) >= size) {
    foreign.copy = spare_.front().data();
    spare_ = spare_.subspan(1);
  } else {
    foreign.storage = {device(), "sheaf::vector::foreign", std::size_t(size)};
    foreign.copy = foreign.storage.data();
  }
  if (access != Access::overwrite) {
    const Logged logged(Event::vector_to_device);
    device().transfer(foreign.copy, host, size * sizeof(Scalar));
  }
  return foreign.copy;
}

void Operands::commit() {
  for (Opened& operand : opened_) {
    if (operand.access == Access::read) continue;
    if (operand.mirror != nullptr) {
      operand.mirror->device_changed();
    } else if (operand.loan) {
      operand.loan->give_back();
    } else if (operand.copy != nullptr) {
      const Logged logged(Event::vector_to_host);
      device().transfer(operand.host, operand.copy, operand.vector->map->n * sizeof(PetscScalar));
    }
    check(PetscObjectStateIncrease(as_object(operand.vector)));
  }
}

void Operands::resume() {
  for (Opened& operand : opened_) {
    if (operand.loan) operand.loan->renew();
  }
}

Operands::~Operands() {
  for (Opened& operand : opened_) {
    if (operand.mirror != nullptr || operand.loan) continue;
    static_cast<void>(operand.access == Access::read
                          ? VecRestoreArrayRead(operand.vector, const_cast<const PetscScalar**>(&operand.host))
                          : VecRestoreArray(operand.vector, &operand.host));
  }
}

bool lives_on_device(Vec vector) { return VectorMirror::of(vector) != nullptr || GpuLoan::is_offered(vector); }

void check_split(Vec vector, PetscLayout layout) {
  if (vector->map->n == layout->n) return;
  reject("a vector's rows are not split as the matrix's are: a rank has " + std::to_string(vector->map->n) + " and " +
         std::to_string(layout->n));
}

void apply_through_vectors(const Scalar* from, Vec input, Vec output, Scalar* to,
                           const std::function<PetscErrorCode(Vec, Vec)>& apply) {
  const std::size_t bytes = input->map->n * sizeof(PetscScalar);
  {
    Operands operands(as_object(input), {input});
    device().copy(operands.overwrite(input), from, bytes);
    operands.commit();
  }
  check(apply(input, output));
  Operands operands(as_object(output), {output});
  device().copy(to, operands.read(output), bytes);
}

void multiply_vectors(Mat matrix, bool transposed, Vec x, Vec addend, Vec y,
                      const std::function<void(const Product&)>& multiply) {
  check_split(x, transposed ? matrix->rmap : matrix->cmap);
  for (Vec result : {y, addend != nullptr ? addend : y}) check_split(result, transposed ? matrix->cmap : matrix->rmap);
  const Logged logged(Event::multiply);
  Operands operands(as_object(matrix), {x, y, addend});
  Product product{.x = operands.read(x), .addend = addend != nullptr ? operands.read(addend) : nullptr};
  product.y = operands.overwrite(y);
  multiply(product);
  operands.commit();
}

}  // namespace sheaf::plugin
