// Brings a KSP's set-up back into play when its PC is given another type.
#pragma once

#include <memory>

#include "plugin/errors.hpp"

namespace sheaf::plugin {

/// Recent PETScs set up a PC of a new type without a word to its KSP, which is an error if only the kernels can apply
/// that type to the matrix.
class TypeWatch {
 public:
  /// When the KSP's present PC loses its type, and if this object still lives, the next KSPSetUp() acts as it does for
  /// a new matrix. Does nothing where that would compute or scale the matrix again. Not collective.
  void arm(KSP ksp);

 private:
  std::shared_ptr<KSP> solver_;
};

}  // namespace sheaf::plugin
