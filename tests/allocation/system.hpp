// A system for the C++ API, on the plugin's device and all ranks.
#pragma once

#include "benchmarks/problems.hpp"
#include "mpi/device_row_block.hpp"
#include "plugin/runtime.hpp"
#include "tests/plugin/support.hpp"

namespace sheaf::test {

using plugin::device;

inline const Communicator& world() {
  static const Communicator all(PETSC_COMM_WORLD);
  return all;
}

/// This rank's share of it.
struct System {
  explicit System(const Csr& whole = problems::grid(3, 7))
      : first(whole.rows() * rank() / ranks()),
        rows(whole.rows() * (rank() + 1) / ranks() - first),
        matrix(split_rows(problems::rows_of(whole, first, first + rows), first, rows)),
        on_device(to_device(device(), matrix)),
        b(device(), "b", problems::random_vector(rows, 1, first)),
        x(device(), "x", Values(rows)) {}

  Index first;
  Index rows;
  RowBlock matrix;
  DeviceRowBlock on_device;
  Array<Scalar> b;
  Array<Scalar> x;
};

}  // namespace sheaf::test
