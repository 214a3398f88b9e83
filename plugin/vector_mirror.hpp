// The device copy of a sheaf vector, and which of its two copies is current. Arrays hold the real form.
#pragma once

#include "kernels/backend/array.hpp"
#include "plugin/errors.hpp"

namespace sheaf::plugin {

class VectorMirror {
 public:
  /// Null unless `vector` is a sheaf vector.
  static VectorMirror* of(Vec vector);
  /// For a vector of the parent type that has just been made, and so holds zeros.
  static void attach(Vec vector);
  static void detach(Vec vector);

  /// The host array, current.
  Scalar* on_host();
  /// The host array has been written, or exchanged for another.
  void host_changed();

  /// The device array, current unless it is about to be overwritten.
  Scalar* on_device(bool overwriting);
  void device_changed();
  /// Whether on_device() has given this.
  bool is_device_array(const Scalar* array) const;

  /// Sets the vector to zero without touching either copy, if it can.
  bool try_zero();

  /// While any of these holds, other code may use the host array unannounced, so it is kept current and the device
  /// copy is never trusted.
  int loans = 0;
  bool placed = false;
  int subvectors = 0;

  /// Whether every rank is known to have its device array. Only collective calls set it.
  bool is_reserved = false;

 private:
  explicit VectorMirror(Vec vector) : vector_(vector) {}
  bool is_exposed() const { return loans > 0 || placed || subvectors > 0; }
  Scalar* host() const { return *static_cast<Scalar**>(vector_->data); }
  Index size() const { return real_size(vector_->map); }
  void poison_host() const;

  Vec vector_;
  Array<Scalar> device_copy_;
  bool host_is_current_ = true;
  bool device_is_current_ = false;
  bool is_zero_ = true;
};

}  // namespace sheaf::plugin
