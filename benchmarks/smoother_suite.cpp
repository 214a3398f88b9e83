// Colourings, sweeps and incomplete factors, each in units of a product with the same matrix.
#include <algorithm>

#include "benchmarks/smoothers/references.hpp"
#include "benchmarks/smoothers/trials.hpp"
#include "benchmarks/variant.hpp"

namespace sheaf::bench {
namespace {

struct Part {
  std::string_view option;
  void (*measure)(const SmootherTrial&);
};

constexpr Part parts[] = {
    {"colouring", measure_colouring}, {"sor", measure_sor}, {"matsor", measure_mat_sor}, {"ilu", measure_ilu}};

double measure_unit(Report& report, const SquareSystem& system, Mat matrix) {
  const Owned<Vec> x = make_vector(system.b(), VECSHEAF);
  const Owned<Vec> y = make_vector(system.b(), VECSHEAF);
  const double seconds = time_repeatedly([&] { must(MatMult(matrix, x.get(), y.get())); });
  Case result = system.empty_case("MatMult, the unit");
  result.measurements = {
      {"sheaf", seconds, rounding_ratio(values_of(y.get()), product_of(system.block(), system.b()))}};
  report.add(std::move(result));
  return seconds;
}

}  // namespace

void SmootherTrial::report(Case result, double traffic) const {
  for (Measurement& one : result.measurements) {
    if (one.implementation.starts_with("sheaf"))
      one.figures.insert(one.figures.begin(), {"in_products", "products", one.seconds / product_seconds});
  }
  if (traffic > 0) return add_with_floor(run.report, std::move(result), traffic, traffic);
  run.report.add(std::move(result));
}

void SmootherTrial::add_storage(Measurement& measurement, std::size_t bytes) const {
  measurement.bytes = sum_over_ranks(Offset(bytes));
  const Offset in_csr = sum_over_ranks(Offset(system.block().bytes()));
  measurement.figures.push_back({"bytes_over_csr", "bytes / CSR", double(*measurement.bytes) / double(in_csr)});
}

void check_smoother_parts(const std::vector<std::string>& names) {
  for (const std::string& name : names) choice_named(name, parts, "-smoother_parts");
}

void measure_smoother(Run& run, const std::string& name) {
  SquareSystem system(run.matrices.get(name), name);
  const Owned<Mat> matrix = system.matrix(MATAIJSHEAF, false);
  const SmootherTrial trial{run, system, matrix.get(), measure_unit(run.report, system, matrix.get())};
  for (const Part& part : parts) {
    const std::vector<std::string>& chosen = run.smoother_parts;
    if (chosen.empty() || std::count(chosen.begin(), chosen.end(), part.option) > 0) part.measure(trial);
  }
}

}  // namespace sheaf::bench
