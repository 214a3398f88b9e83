#include "benchmarks/petsc_problem.hpp"
#include "benchmarks/problems.hpp"
#include "benchmarks/suites.hpp"
#include "benchmarks/vendor.hpp"

namespace sheaf::bench {
namespace {

constexpr int many = 8;
constexpr Scalar alpha = 0.375;

struct Operation {
  const char* name;
  int vectors_moved;
  bool gives_numbers;
  void (*call)(Vec y, Vec* x, Scalar* numbers);
};

const std::vector<Scalar> coefficients = problems::random_vector(many, 99);
const Operation operations[] = {
    {"VecAXPY", 3, false, [](Vec y, Vec* x, Scalar*) { must(VecAXPY(y, alpha, x[0])); }},
    {"VecDot", 2, true, [](Vec y, Vec* x, Scalar* numbers) { must(VecDot(y, x[0], numbers)); }},
    {"VecMAXPY of 8", many + 2, false, [](Vec y, Vec* x, Scalar*) { must(VecMAXPY(y, many, coefficients.data(), x)); }},
    {"VecMDot of 8", many + 1, true, [](Vec y, Vec* x, Scalar* numbers) { must(VecMDot(y, many, x, numbers)); }},
};

}  // namespace

void measure_vectors(Run& run, const std::string& size) {
  PetscInt total = 0;
  must(PetscOptionsStringToInt(size.c_str(), &total));
  const Index own = std::max(1, total / rank_count());
  // Positive, so that a dot product's rounding is small beside its value.
  const auto input = [&](int seed) {
    std::vector<Scalar> values = problems::random_vector(own, seed, Offset{own} * rank());
    for (Scalar& value : values) value += 1;
    return values;
  };
  for (const Operation& operation : operations) {
    Case result{operation.name, size, Offset{own} * rank_count(), 0};
    std::vector<Scalar> reference;
    for (const std::string type : {VECSTANDARD, VECSHEAF}) {
      std::vector<Owned<Vec>> owners;
      std::vector<Vec> vectors;
      for (int k = 0; k < operation.vectors_moved; ++k) {
        vectors.push_back(owners.emplace_back(make_vector(input(k), type.c_str())).get());
      }
      std::vector<Scalar> numbers(many);
      const auto call = [&] { operation.call(vectors[0], &vectors[1], numbers.data()); };
      call();
      const std::vector<Scalar> outcome = operation.gives_numbers ? numbers : values_of(vectors[0]);
      if (reference.empty()) reference = outcome;
      if (type != VECSHEAF && !run.host_peers) continue;
      result.measurements.insert(result.measurements.begin(),
                                 {type, time_repeatedly(call), rounding_ratio(outcome, reference)});
    }
    vendor::if_available([&] {
      if (operation.vectors_moved > 3) return;
      const auto peer =
          operation.gives_numbers ? vendor::dot(input(0), input(1)) : vendor::axpy(alpha, input(1), input(0));
      peer.run();
      const double error = rounding_ratio(peer.result(), reference);
      result.measurements.push_back({"cuBLAS", time_repeatedly(peer.run), error});
    });
    result.measurements.push_back(run.report.floor(8.0 * operation.vectors_moved * double(result.rows)));
    run.report.add(std::move(result));
  }
}

}  // namespace sheaf::bench
