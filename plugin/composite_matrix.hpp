// MATNEST and MATKAIJ: matrices that are made of others.
#pragma once

#include <vector>

#include "plugin/errors.hpp"

namespace sheaf::plugin {

bool is_composite(Mat matrix);

/// The blocks of a NEST that are present, or the A of a KAIJ.
std::vector<Mat> parts_of_composite(Mat matrix);

/// All that defines a composite besides its parts and its object state: the S and T of a KAIJ.
std::vector<Scalar> coefficients_of_composite(Mat matrix);

/// Entries in global numbering. Repeated ones add up, and a rank may hold some of another's rows.
struct Triplets {
  std::vector<PetscInt> rows;
  std::vector<PetscInt> columns;
  std::vector<PetscScalar> values;

  void add(PetscInt row, PetscInt column, PetscScalar value) {
    rows.push_back(row);
    columns.push_back(column);
    values.push_back(value);
  }
};

/// Of a composite, or of any assembled matrix that gives out its rows. Zeros in the S and T of a KAIJ make no entries;
/// all other stored zeros do. Collective.
Triplets triplets_of(Mat matrix);

}  // namespace sheaf::plugin
