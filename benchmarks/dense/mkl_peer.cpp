// MKL is loaded at run time and bound to its own symbols, since its BLAS has the same names as PETSc's.
#include <dlfcn.h>

#include "benchmarks/dense/peers.hpp"

namespace sheaf::bench {
namespace {

// From mkl_types.h and mkl_service.h.
constexpr int column_major = 102;
constexpr int no_transpose = 111;
constexpr int lower = 122;
constexpr int non_unit = 131;
constexpr int left = 141;
constexpr int format_of_128_bits = 181;
constexpr int sequential = 1;

template <class Function>
Function* mkl_function(const std::string& name) {
  static void* const library = dlopen(SHEAF_MKL_LIBRARY, RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
  void* address = library != nullptr ? dlsym(library, name.c_str()) : nullptr;
  if (address == nullptr) throw std::runtime_error("cannot load " + name + " from " SHEAF_MKL_LIBRARY);
  return reinterpret_cast<Function*>(address);
}

/// Other formats than this take a much slower path.
int own_format() {
  mkl_function<int(int)>("MKL_Set_Threading_Layer")(sequential);
  return mkl_function<int()>("mkl_get_format_compact")();
}

template <class T>
std::function<void()> compact_call(const Problem& problem) {
  const int format = own_format();
  const int n = problem.task.size;
  const int count = narrow(problem.task.count, "members");
  const auto of = [&]<class... Arguments>(const char* name, Arguments... arguments) -> std::function<void()> {
    const auto function = mkl_function<void(int, Arguments..., int, int)>(std::string("mkl_") +
                                                                          problem.task.type.letter + name + "_compact");
    return [=] { function(column_major, arguments..., format, count); };
  };
  const T* a = problem.a.data<T>();
  T* factors = problem.factors.data<T>();
  switch (problem.task.work) {
    case Work::gemm:
      return of("gemm", no_transpose, no_transpose, n, n, n, T(1), a, n, problem.b.data<T>(), n, T(0),
                problem.c.data<T>(), n);
    case Work::trsm:
      return of("trsm", left, lower, no_transpose, non_unit, n, n, T(1), a, n, problem.x.data<T>(), n);
    case Work::lu_nopivot:
      return of("getrfnp", n, n, factors, n, problem.status.data());
    case Work::cholesky:
      return of("potrf", lower, n, factors, n, problem.status.data());
    default:
      return {};
  }
}

/// MKL keeps the parts of complex numbers apart, which a Problem cannot.
Call call(const Problem& problem) {
  const NumberType& type = problem.task.type;
  if (type.is_complex) return {};
  return {type.is_single() ? compact_call<float>(problem) : compact_call<double>(problem)};
}

}  // namespace

DensePeer mkl_peer() {
  const int register_bytes = 16 << (own_format() - format_of_128_bits);
  return {"MKL compact, " + std::to_string(8 * register_bytes) + "-bit", {true, register_bytes}, call};
}

}  // namespace sheaf::bench
