#include "benchmarks/problems.hpp"
#include "benchmarks/suites.hpp"
#include "benchmarks/vendor.hpp"

namespace sheaf::bench {

void measure_product(Run& run, const std::string& name) {
  Rows& rows = run.matrices.get(name);
  const CsrView view = rows.local;
  const std::vector<Scalar> input = problems::random_vector(rows.own_columns, 1, rows.first_column);
  const std::vector<Scalar> blank(view.rows, NAN);
  const Owned<Vec> host_x = make_vector(input, VECSTANDARD);
  const Owned<Vec> host_y = make_vector(blank, VECSTANDARD);
  must(MatMult(make_matrix(rows, MATAIJ).get(), host_x.get(), host_y.get()));
  const std::vector<Scalar> reference = values_of(host_y.get());

  Case result{"MatMult", name, sum_over_ranks(view.rows), sum_over_ranks(view.entries())};
  const auto measure = [&](const std::string& label, Mat matrix, Vec x, Vec y, auto timer) -> Measurement& {
    must(VecSet(y, 1));
    const double seconds = timer([&] { must(MatMult(matrix, x, y)); });
    return result.measurements.emplace_back(Measurement{label, seconds, rounding_ratio(values_of(y), reference)});
  };
  {
    const Owned<Mat> matrix = make_matrix(rows, MATAIJSHEAF);
    const Owned<Vec> x = make_vector(input, VECSHEAF);
    const Owned<Vec> y = make_vector(blank, VECSHEAF);
    measure("sheaf, first call", matrix.get(), x.get(), y.get(), time_once);
    PetscInt64 bytes = 0;
    must(MatSheafGetDeviceBytes(matrix.get(), &bytes));
    measure("sheaf", matrix.get(), x.get(), y.get(), time_repeatedly).bytes = sum_over_ranks(bytes);
    std::swap(result.measurements[0], result.measurements[1]);
    mark_values_new(matrix.get());
    measure("sheaf, new values", matrix.get(), x.get(), y.get(), time_once);
    measure("sheaf, host vectors", matrix.get(), host_x.get(), host_y.get(), time_repeatedly);
  }
  vendor::if_available([&] {
    for (const int algorithm : {1, 2}) {
      const vendor::Peer peer = vendor::product(view, input, algorithm);
      const double seconds = time_repeatedly(peer.run);
      result.measurements.push_back({"cuSPARSE CSR algorithm " + std::to_string(algorithm), seconds,
                                     rounding_ratio(peer.result(), reference), peer.bytes});
    }
  });
  if (run.host_peers) {
    measure("aij", make_matrix(rows, MATAIJ).get(), host_x.get(), host_y.get(), time_repeatedly).bytes =
        sum_over_ranks(Offset(view.bytes()));
    measure("sell", make_matrix(rows, MATSELL).get(), host_x.get(), host_y.get(), time_repeatedly);
    if (rows.block_size > 1) {
      measure("baij", make_matrix(rows, MATBAIJ).get(), host_x.get(), host_y.get(), time_repeatedly);
    }
  }
  result.measurements.push_back(run.report.floor(8.0 * double(result.entries + 2 * result.rows)));
  run.report.add(std::move(result));
}

}  // namespace sheaf::bench
