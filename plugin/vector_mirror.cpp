#include "plugin/vector_mirror.hpp"

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "plugin/petsc_gpu.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::plugin {
namespace {

constexpr Scalar poison = std::numeric_limits<Scalar>::quiet_NaN();

/// A Vec has no spare pointer in a PETSc built without devices, and composed objects are shared by duplicates.
std::unordered_map<Vec, VectorMirror>& mirrors() {
  static auto& table = *new std::unordered_map<Vec, VectorMirror>;
  return table;
}

}  // namespace

VectorMirror* VectorMirror::of(Vec vector) {
  const auto found = mirrors().find(vector);
  return found == mirrors().end() ? nullptr : &found->second;
}

void VectorMirror::attach(Vec vector) {
  mark_as_on_host(vector);
  mirrors().insert_or_assign(vector, VectorMirror(vector));
}

void VectorMirror::detach(Vec vector) {
  check_not_mistaken(vector);
  mirrors().erase(vector);
}

Scalar* VectorMirror::on_host() {
  check_not_mistaken(vector_);
  if (host_is_current_) return host();
  if (is_zero_) {
    std::fill_n(host(), size(), 0);
  } else {
    const Logged logged(Event::vector_to_host);
    device_copy_.download(host());
  }
  host_is_current_ = true;
  return host();
}

void VectorMirror::host_changed() {
  if (device_is_current_ && device().properties().poison) vector_kernels().fill(size(), device_copy_.data(), poison);
  host_is_current_ = true;
  device_is_current_ = is_zero_ = false;
}

Scalar* VectorMirror::on_device(bool overwriting) {
  check_not_mistaken(vector_);
  if (device().shares_host_memory()) return host();
  if (std::ssize(device_copy_) != size()) device_copy_ = {device(), "sheaf::vector::values", std::size_t(size())};
  if (overwriting || device_is_current_) return device_copy_.data();
  if (is_zero_) {
    vector_kernels().fill(size(), device_copy_.data(), 0);
  } else {
    const Logged logged(Event::vector_to_device);
    device_copy_.upload(host());
  }
  device_is_current_ = !is_exposed();
  return device_copy_.data();
}

void VectorMirror::device_changed() {
  if (device().shares_host_memory()) return;
  device_is_current_ = true;
  is_zero_ = false;
  if (!is_exposed()) poison_host();
  host_is_current_ = false;
  if (!is_exposed()) return;
  on_host();
  host_changed();
}

bool VectorMirror::is_device_array(const Scalar* array) const {
  if (size() == 0) return true;
  return array != nullptr && array == (device().shares_host_memory() ? host() : device_copy_.data());
}

bool VectorMirror::try_zero() {
  if (device().shares_host_memory() || is_exposed()) return false;
  if (is_zero_) return true;
  poison_host();
  host_changed();
  host_is_current_ = false;
  return is_zero_ = true;
}

void VectorMirror::poison_host() const {
  if (host_is_current_ && device().properties().poison) std::fill_n(host(), size(), poison);
}

}  // namespace sheaf::plugin
