#include "plugin/errors.hpp"

#include "kernels/backend/error.hpp"

namespace sheaf::plugin {
namespace {

PetscErrorCode code_of(Error::Cause cause) {
  switch (cause) {
    case Error::Cause::bad_input:
      return PETSC_ERR_ARG_WRONG;
    case Error::Cause::unsupported:
      return PETSC_ERR_SUP;
    case Error::Cause::out_of_memory:
      return PETSC_ERR_MEM;
    case Error::Cause::device:
      break;
  }
  return PETSC_ERR_LIB;
}

/// A template, since the types of PetscErrorMessage() have changed.
template <class Code, class Text>
const char* last_message(PetscErrorCode (*ask)(Code, const char**, Text*)) {
  Text message = nullptr;
  return ask(PETSC_ERR_MEM, nullptr, &message) == PETSC_SUCCESS ? message : "PETSc is out of memory";
}

struct PetscOutOfMemory : PetscFailure, Error {
  PetscOutOfMemory() : PetscFailure{PETSC_ERR_MEM}, Error(Cause::out_of_memory, last_message(PetscErrorMessage)) {}
};

}  // namespace

void throw_failure(PetscErrorCode code) {
  if (code == PETSC_ERR_MEM) throw PetscOutOfMemory();
  throw PetscFailure{code};
}

PetscErrorCode raise_current_exception(const char* function) noexcept {
  const auto raise = [&](PetscErrorCode code, PetscErrorType type, const char* message) {
    return PetscError(PETSC_COMM_SELF, __LINE__, function, "libsheaf", code, type, "%s", message);
  };
  try {
    throw;
  } catch (const PetscFailure& failure) {
    return raise(failure.code, PETSC_ERROR_REPEAT, " ");
  } catch (const Error& error) {
    return raise(code_of(error.cause()), PETSC_ERROR_INITIAL, error.what());
  } catch (const std::bad_alloc&) {
    return raise(PETSC_ERR_MEM, PETSC_ERROR_INITIAL, "the host is out of memory");
  } catch (const std::exception& error) {
    return raise(PETSC_ERR_LIB, PETSC_ERROR_INITIAL, error.what());
  } catch (...) {
    return raise(PETSC_ERR_LIB, PETSC_ERROR_INITIAL, "unknown C++ exception");
  }
}

}  // namespace sheaf::plugin
