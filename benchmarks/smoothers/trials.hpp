// The parts of the smoother suite. Each is collective, and adds its cases to the report.
#pragma once

#include "benchmarks/smoothers/system.hpp"
#include "benchmarks/suites.hpp"

namespace sheaf::bench {

struct SmootherTrial {
  Run& run;
  SquareSystem& system;
  /// The system as an aijsheaf.
  Mat matrix;
  /// Of Sheaf's product with it: the unit of the other times.
  double product_seconds;

  /// Reports the case with each of Sheaf's times in products, and with a floor if any bytes must move.
  void report(Case result, double traffic = 0) const;
  /// Adds the device bytes on all ranks, and their ratio to those of the matrix in CSR.
  void add_storage(Measurement& measurement, std::size_t bytes) const;
};

/// The most that any rank has.
inline Figure colour_figure(Index count) { return {"colours", "colours", world().largest_magnitude(count)}; }

void measure_colouring(const SmootherTrial& trial);
void measure_sor(const SmootherTrial& trial);
void measure_mat_sor(const SmootherTrial& trial);
void measure_ilu(const SmootherTrial& trial);

}  // namespace sheaf::bench
