// PC sheaflu on batches: new values, and then a solve.
#include <algorithm>
#include <cmath>

#include "benchmarks/catalogue.hpp"
#include "benchmarks/suites.hpp"
#include "benchmarks/variant.hpp"
#include "plugin/runtime.hpp"
#include "solvers/direct_solver.hpp"

namespace sheaf::bench {
namespace {

/// The set-up and the solve together, and each alone.
using Phases = std::array<Measurement, 3>;

constexpr std::pair<const char*, PCSheafLUStorage> storages[] = {{"sheaf", PC_SHEAFLU_STORAGE_AUTO},
                                                                 {"sheaf, dense", PC_SHEAFLU_STORAGE_DENSE},
                                                                 {"sheaf, band", PC_SHEAFLU_STORAGE_BAND},
                                                                 {"sheaf, sparse", PC_SHEAFLU_STORAGE_SPARSE}};

/// The plugin gives only its total, so the library factors the matrix once more.
Offset factor_bytes(Mat matrix, const std::vector<BatchGroup>& groups, PCSheafLUStorage storage) {
  DirectSolver solver(plugin::device(), world(), {static_cast<Storage>(storage)});
  Scalar* values = nullptr;
  must(MatSheafBatchGetDeviceValues(matrix, &values));
  solver.factor(BatchValues{std::make_shared<std::vector<BatchGroup>>(groups), values});
  must(MatSheafBatchRestoreDeviceValues(matrix, &values));
  return sum_over_ranks(Offset(solver.factor_bytes()));
}

class DirectSolves {
 public:
  explicit DirectSolves(const Batch& batch) : batch_(batch) {
    for (std::size_t member = 1; member < batch.starts.size(); ++member)
      sizes_.push_back(batch.starts[member] - batch.starts[member - 1]);
  }

  Owned<KSP> make_solver(Mat matrix, PCType type, PCSheafLUStorage storage = PC_SHEAFLU_STORAGE_AUTO) const {
    KSP solver = nullptr;
    must(KSPCreate(PETSC_COMM_WORLD, &solver));
    must(KSPSetOperators(solver, matrix, matrix));
    must(KSPSetType(solver, KSPPREONLY));
    must(PCSetType(preconditioner_of(solver), type));
    must(PCSheafLUSetStorage(preconditioner_of(solver), storage));
    return Owned<KSP>(solver);
  }

  void declare_blocks(Mat matrix) { must(MatSetVariableBlockSizes(matrix, PetscInt(sizes_.size()), sizes_.data())); }

  /// The medians of some rounds after the first, or else the first alone.
  Phases measure(const std::string& label, KSP solver, VecType type, bool is_first_call = false) const {
    const Owned<Vec> b = make_vector(batch_.b, type);
    const Owned<Vec> x = make_vector(std::vector<Scalar>(batch_.b.size(), NAN), type);
    Mat matrix = nullptr;
    must(KSPGetOperators(solver, &matrix, nullptr));
    std::array<std::vector<double>, 3> samples;
    const auto sample = [&] {
      mark_values_new(matrix);
      const double set_up = time_once([&] { must(PCSetUp(preconditioner_of(solver))); });
      const double solve = time_once([&] { must(KSPSolve(solver, b.get(), x.get())); });
      samples[0].push_back(set_up + solve);
      samples[1].push_back(set_up);
      samples[2].push_back(solve);
      return set_up + solve;
    };
    sample();
    if (!is_first_call) {
      constexpr double budget = 0.1;
      samples = {};
      const double seconds = sample();
      const int rounds = seconds > 1 ? 1 : static_cast<int>(std::clamp(budget / seconds, 3.0, 15.0));
      for (int round = 1; round < rounds; ++round) sample();
    }
    const double error = error_ratio(values_of(x.get()));
    Phases phases;
    for (std::size_t k = 0; k < phases.size(); ++k) {
      std::ranges::sort(samples[k]);
      phases[k] = {label, samples[k][samples[k].size() / 2], error};
    }
    if (!is_first_call && label.starts_with("sheaf")) {
      PetscInt64 bytes = 0;
      must(PCSheafGetDeviceBytes(preconditioner_of(solver), &bytes));
      phases[0].bytes = sum_over_ranks(bytes);
    }
    return phases;
  }

  /// Whether factors in this storage are allowed, and would take a reasonable time and space.
  bool affords(PCSheafLUStorage storage, bool on_gpu) const {
    const Csr& matrix = batch_.rows.local;
    const Index rows = sizes_.empty() ? 0 : std::ranges::max(sizes_);
    Index width = storage == PC_SHEAFLU_STORAGE_DENSE ? rows : 0;
    for (Index i = 0; i < (sizes_.empty() ? 0 : sizes_[0]); ++i) {
      for (const Index column : CsrView(matrix).columns_of(i))
        width = std::max(width, std::min(rows, 3 * std::abs(column - batch_.rows.first_column - i)));
    }
    // Wide members take longer for each entry.
    const double effort = double(matrix.rows()) * width * std::max(1.0, width / 64.0);
    const Index most_rows = storage == PC_SHEAFLU_STORAGE_SPARSE ? max_sparse_rows : max_dense_rows;
    return sum_over_ranks(Offset{rows > most_rows || effort > (on_gpu ? 0x1p31 : 0x1p27)}) == 0;
  }

 private:
  /// The worst normwise backward error among some members, over what rounding explains.
  double error_ratio(const std::vector<Scalar>& x) const {
    const CsrView matrix = batch_.rows.local;
    const Index members = static_cast<Index>(sizes_.size());
    const Index checked = std::min(members, 1 + (1 << 21) / (1 + matrix.entries() / (members + 1)));
    double worst = 0;
    for (Index k = 0; k < checked; ++k) {
      const Offset member = Offset{k} * (members - 1) / std::max(1, checked - 1);
      double residual = 0;
      double norm = 0;
      double largest_x = 0;
      for (Index i = batch_.starts[member]; i < batch_.starts[member + 1]; ++i) {
        double rest = batch_.b[i];
        double sum = 0;
        for (Index at = matrix.row_starts[i]; at < matrix.row_starts[i + 1]; ++at) {
          rest -= matrix.values[at] * x[matrix.column_indices[at] - batch_.rows.first_column];
          sum += std::fabs(matrix.values[at]);
        }
        if (!std::isfinite(rest)) worst = INFINITY;
        residual = std::max(residual, std::fabs(rest));
        norm = std::max(norm, sum);
        largest_x = std::max(largest_x, std::fabs(x[i]));
      }
      const double rounding = 4 * (sizes_[member] + 2) * PETSC_MACHINE_EPSILON;
      if (residual > 0) worst = std::max(worst, residual / (norm * largest_x * rounding));
    }
    return world().largest_magnitude(worst);
  }

  const Batch& batch_;
  std::vector<PetscInt> sizes_;
};

}  // namespace

void measure_direct(Run& run, const std::string& name) {
  const RepeatedBatch members = load_members(name);
  Batch batch = assemble(members);
  DirectSolves solves(batch);
  PetscBool on_gpu = PETSC_FALSE;
  must(SheafDeviceIsGPU(&on_gpu));
  std::vector<Phases> rows;
  Phases first;
  {
    const std::vector<BatchGroup> groups = members.groups();
    const Owned<Mat> matrix = make_sheafbatch(members);
    first = solves.measure("sheaf, first call", solves.make_solver(matrix.get(), PCSHEAFLU).get(), VECSHEAF, true);
    for (const auto& [label, storage] : storages) {
      if (storage != PC_SHEAFLU_STORAGE_AUTO && !solves.affords(storage, on_gpu == PETSC_TRUE)) continue;
      const Offset in_factors = factor_bytes(matrix.get(), groups, storage);
      const Owned<KSP> solver = solves.make_solver(matrix.get(), PCSHEAFLU, storage);
      rows.push_back(solves.measure(label, solver.get(), VECSHEAF));
      rows.back()[0].factor_bytes = in_factors;
    }
  }
  rows.insert(rows.begin() + 1, first);
  const Owned<Mat> plain = make_matrix(batch.rows, MATAIJ);
  {
    const Owned<KSP> solver = solves.make_solver(plain.get(), PCSHEAFLU);
    first = solves.measure("sheaf, aij, first call", solver.get(), VECSTANDARD, true);
    rows.insert(rows.end(), {solves.measure("sheaf, aij, host vectors", solver.get(), VECSTANDARD), first});
  }
  if (run.host_peers && solves.affords(PC_SHEAFLU_STORAGE_DENSE, false)) {
    solves.declare_blocks(plain.get());
    rows.push_back(solves.measure("aij, vpbjacobi", solves.make_solver(plain.get(), PCVPBJACOBI).get(), VECSTANDARD));
  }

  const CsrView view = batch.rows.local;
  const Case empty{{}, name, sum_over_ranks(view.rows), sum_over_ranks(view.entries())};
  // Factors are no smaller than the matrix. The set-up writes them, and the solve reads them.
  const double set_up = 16.0 * double(empty.entries);
  const double solve = 8.0 * double(empty.entries + 2 * empty.rows);
  const std::pair<const char*, double> phases[] = {
      {"LU set-up and solve", set_up + solve}, {"LU set-up", set_up}, {"LU solve", solve}};
  for (std::size_t k = 0; k < std::size(phases); ++k) {
    Case result = empty;
    result.work = phases[k].first;
    for (const Phases& row : rows) result.measurements.push_back(row[k]);
    result.measurements.push_back(run.report.floor(phases[k].second));
    run.report.add(std::move(result));
  }
}

}  // namespace sheaf::bench
