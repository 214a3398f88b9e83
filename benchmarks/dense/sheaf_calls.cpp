#include "benchmarks/dense/trial.hpp"
#include "kernels/dense/batched.hpp"

namespace sheaf::bench {
namespace {

template <class T>
struct Operands {
  /// The inputs of a factorisation and of a solve, which are their results' own memory for work in place.
  dense::Batch<T> a;
  dense::Batch<T> b;
  dense::Batch<T> factors;
  dense::Batch<T> x;
  dense::Batch<T> c;
  dense::Batch<Index> pivots;
  Index* status;
  dense::Bands bands;

  Operands(const Problem& p, bool in_place)
      : a((in_place && p.factors.exists() ? p.factors : p.a).batch<T>()),
        b((in_place && p.x.exists() ? p.x : p.b).batch<T>()),
        factors(p.factors.batch<T>()),
        x(p.x.batch<T>()),
        c(p.c.batch<T>()),
        pivots(dense::strided(p.pivots.data(), p.task.count, p.task.size)),
        status(p.status.data()),
        bands(p.task.bands) {}
};

template <class T>
std::function<void()> queuer(std::span<const Problem> problems, Work work, bool in_place) {
  using namespace dense;
  using In = const Operands<T>&;
  const auto of = [&](const auto& describe) -> std::function<void()> {
    std::vector<std::invoke_result_t<decltype(describe), In>> jobs;
    for (const Problem& problem : problems) jobs.push_back(describe(Operands<T>(problem, in_place)));
    return [jobs, &device = problems[0].device] { run(device, jobs); };
  };
  const T one(1);
  const T zero(0);
  switch (work) {
    case Work::lu:
    case Work::lu_nopivot:
      return of([](In o) { return lu_factor(o.a, o.factors, o.pivots, o.status); });
    case Work::solve:
      return of([](In o) { return lu_solve(o.factors, o.pivots, o.b, o.x); });
    case Work::inverse:
      return of([](In o) { return lu_invert(o.factors, o.pivots, o.c); });
    case Work::cholesky:
      return of([](In o) { return cholesky_factor(o.a, o.factors, o.status); });
    case Work::qr:
      return of([](In o) { return qr_factor(o.a, o.factors, o.c, o.status); });
    case Work::qr_solve:
      return of([](In o) { return qr_solve(o.factors, o.c, o.b, o.x); });
    case Work::gemm:
    case Work::gemv:
      return of([&](In o) { return gemm(one, o.a, o.b, zero, o.c); });
    case Work::syrk:
      return of([&](In o) { return syrk(one, o.a, zero, o.c, Triangle::lower); });
    case Work::trsm:
      return of(
          [&](In o) { return trsm(Side::left, Triangle::lower, Op::none, Diagonal::stored, one, o.a, o.b, o.x); });
    case Work::pack:
    case Work::unpack:
      return of([](In o) { return copy(o.a, o.c); });
    case Work::band_factor:
      return of([](In o) { return band_factor(o.bands, o.a, o.factors, o.pivots, o.status); });
    case Work::band_solve:
      return of([](In o) { return band_solve(o.bands, o.factors, o.pivots, o.b, o.x); });
    case Work::band:
      return of([](In o) { return band_factor_and_solve(o.bands, o.a, o.factors, o.pivots, o.b, o.x, o.status); });
  }
  return {};
}

}  // namespace

Call sheaf_call(std::span<const Problem> problems, bool in_place) {
  const Task& task = problems[0].task;
  const Work factoring = task.is_band() ? Work::band_factor : task.work == Work::qr_solve ? Work::qr : Work::lu;
  const bool prepares = task.traits().factoring == Factoring::beforehand;
  return task.type.visit([&]<class T>() {
    return Call{queuer<T>(problems, task.work, in_place), prepares ? queuer<T>(problems, factoring, false) : nullptr,
                in_place, 0};
  });
}

}  // namespace sheaf::bench
