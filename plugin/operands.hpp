// Device pointers for the vectors of one operation, whatever their type. Other types than sheaf go through the host.
#pragma once

#include <vector>

#include "plugin/vector_mirror.hpp"

namespace sheaf::plugin {

class Operands {
 public:
  Operands() = default;
  Operands(const Operands&) = delete;
  Operands& operator=(const Operands&) = delete;
  ~Operands();

  const Scalar* read(Vec vector) { return open(vector, Access::read); }
  Scalar* update(Vec vector) { return open(vector, Access::update); }
  /// The old values may be missing, unless the vector is also read.
  Scalar* overwrite(Vec vector) { return open(vector, Access::overwrite); }

  /// Makes what kernels have written count. May be called more than once.
  void commit();

 private:
  enum class Access { read, update, overwrite };
  struct Opened {
    Vec vector;
    Access access;
    VectorMirror* mirror;
    Scalar* host;
    Array<Scalar> copy;
  };
  Scalar* open(Vec vector, Access access);

  std::vector<Opened> opened_;
};

}  // namespace sheaf::plugin
