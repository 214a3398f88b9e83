#include <dlfcn.h>
#include <petscsys.h>

#include <cstring>

#include "benchmarks/dense/peers.hpp"

namespace sheaf::bench {
namespace {

/// A Fortran routine that is already loaded, found by name since the four types differ in nothing else.
class Routine {
 public:
  Routine(const NumberType& type, const char* name)
      : address_(dlsym(RTLD_DEFAULT, (type.letter + std::string(name) + "_").c_str())) {}
  bool exists() const { return address_ != nullptr; }
  /// The lengths of character arguments follow the others.
  template <class... Arguments>
  void operator()(Arguments... arguments) const {
    reinterpret_cast<void (*)(Arguments...)>(address_)(arguments...);
  }

 private:
  void* address_;
};

/// The members of a strided batch.
struct Members {
  std::byte* data;
  Offset stride;
  Members(const Matrices& matrices, const NumberType& type)
      : data(matrices.data<std::byte>()), stride(matrices.entries() * type.bytes) {}
  void* operator[](Offset member) const { return data + member * stride; }
};

std::function<void()> loop(const Problem& problem, Work work) {
  const Task& task = problem.task;
  const auto of = [&](const char* name, const auto& body) -> std::function<void()> {
    const Routine routine(task.type, name);
    if (!routine.exists()) return {};
    return [routine, body, count = task.count] {
      for (Offset member = 0; member < count; ++member) body(routine, member);
    };
  };
  const Members a(problem.a, task.type);
  const Members factors(problem.factors, task.type);
  const Members b(problem.b, task.type);
  const Members x(problem.x, task.type);
  const Members c(problem.c, task.type);
  Index* const pivots = problem.pivots.data();
  Index* const status = problem.status.data();
  const int* n = &task.size;
  const int* lower = &task.bands.lower;
  const int* upper = &task.bands.upper;
  const int* rows = &problem.a.rows;
  const int* columns = &problem.b.columns;
  static constexpr std::complex<float> single_one = 1;
  static constexpr std::complex<double> double_one = 1;
  static constexpr std::complex<double> nothing = 0;
  const void* one = task.type.is_single() ? static_cast<const void*>(&single_one) : &double_one;
  const void* zero = &nothing;
  constexpr std::size_t letter = 1;
  const int room = 64 * task.size;
  const auto spare = std::make_shared<std::vector<Entry>>(room);
  switch (work) {
    case Work::lu:
      return of("getrf", [=](Routine f, Offset m) { f(n, n, factors[m], n, pivots + m * *n, status + m); });
    case Work::lu_nopivot:
      // LAPACK always pivots, and on these matrices makes no exchange.
      return of("getrf", [=](Routine f, Offset m) { f(n, n, factors[m], n, spare->data(), status + m); });
    case Work::solve:
      return of("getrs", [=](Routine f, Offset m) {
        f("N", n, columns, factors[m], n, pivots + m * *n, x[m], n, status + m, letter);
      });
    case Work::inverse:
      return of("getri", [=](Routine f, Offset m) {
        std::memcpy(c[m], factors[m], c.stride);
        f(n, c[m], n, pivots + m * *n, spare->data(), &room, status + m);
      });
    case Work::cholesky:
      return of("potrf", [=](Routine f, Offset m) { f("L", n, factors[m], n, status + m, letter); });
    case Work::qr:
      return of("geqrf", [=](Routine f, Offset m) { f(n, n, factors[m], n, c[m], spare->data(), &room, status + m); });
    case Work::gemm:
      return of("gemm", [=](Routine f, Offset m) {
        f("N", "N", n, n, n, one, a[m], n, b[m], n, zero, c[m], n, letter, letter);
      });
    case Work::gemv:
      return of("gemv",
                [=](Routine f, Offset m) { f("N", n, n, one, a[m], n, b[m], columns, zero, c[m], columns, letter); });
    case Work::syrk:
      return of("syrk", [=](Routine f, Offset m) { f("L", "N", n, n, one, a[m], n, zero, c[m], n, letter, letter); });
    case Work::trsm:
      return of("trsm", [=](Routine f, Offset m) {
        f("L", "L", "N", "N", n, n, one, a[m], n, x[m], n, letter, letter, letter, letter);
      });
    case Work::band_factor:
      return of("gbtrf",
                [=](Routine f, Offset m) { f(n, n, lower, upper, factors[m], rows, pivots + m * *n, status + m); });
    case Work::band_solve:
      return of("gbtrs", [=](Routine f, Offset m) {
        f("N", n, lower, upper, columns, factors[m], rows, pivots + m * *n, x[m], n, status + m, letter);
      });
    case Work::band:
      return of("gbsv", [=](Routine f, Offset m) {
        f(n, lower, upper, columns, factors[m], rows, pivots + m * *n, x[m], n, status + m);
      });
    default:
      return {};
  }
}

Call call(const Problem& problem) {
  if (sizeof(PetscBLASInt) != sizeof(int)) return {};
  return {loop(problem, problem.task.work), loop(problem, problem.task.is_band() ? Work::band_factor : Work::lu)};
}

}  // namespace

DensePeer lapack_peer() {
  const auto set_threads = reinterpret_cast<void (*)(int)>(dlsym(RTLD_DEFAULT, "openblas_set_num_threads"));
  const auto kernels = reinterpret_cast<const char* (*)()>(dlsym(RTLD_DEFAULT, "openblas_get_corename"));
  if (set_threads != nullptr) set_threads(1);
  return {kernels != nullptr ? "OpenBLAS (" + std::string(kernels()) + ")" : "LAPACK", strided_layout, call};
}

}  // namespace sheaf::bench
