#include "plugin/grid_lines.hpp"

#include <petscdmda.h>

#include <array>

#include "kernels/backend/error.hpp"
#include "plugin/aij_access.hpp"
#include "plugin/handles.hpp"

namespace sheaf::plugin {
namespace {

using std::to_string;
using Triple = std::array<PetscInt, 3>;

/// Missing dimensions have one point and one rank.
struct Shape {
  PetscInt dimensions = 0;
  PetscInt unknowns = 0;
  Triple points{};
  Triple parts{};
  std::array<DMBoundaryType, 3> boundaries{};

  explicit Shape(DM grid) {
    check(DMDAGetInfo(grid, &dimensions, &points[0], &points[1], &points[2], &parts[0], &parts[1], &parts[2], &unknowns,
                      nullptr, &boundaries[0], &boundaries[1], &boundaries[2], nullptr));
    for (PetscInt axis = std::max<PetscInt>(dimensions, 0); axis < 3; ++axis) points[axis] = parts[axis] = 1;
  }
  Offset rows() const { return Offset{points[0]} * points[1] * points[2] * unknowns; }
};

/// The boxes into which a grid is cut. Ranks have them with x running fastest, and so are each box's points numbered.
class Boxes {
 public:
  Boxes(DM grid, const Shape& shape) {
    std::array<const PetscInt*, 3> widths{};
    check(DMDAGetOwnershipRanges(grid, &widths[0], &widths[1], &widths[2]));
    for (int axis = 0; axis < 3; ++axis) {
      const bool exists = axis < shape.dimensions;
      if (exists && (widths[axis] == nullptr || shape.parts[axis] < 1)) reject("the DMDA has not been set up");
      cuts_[axis] = {0};
      for (int part = 0; part < shape.parts[axis]; ++part) {
        cuts_[axis].push_back(cuts_[axis].back() + (exists ? widths[axis][part] : 1));
      }
    }
  }

  Offset width(const Triple& box, int axis) const { return cuts_[axis][box[axis] + 1] - cuts_[axis][box[axis]]; }

  /// `point` counts from the box's corner.
  Offset number(const Triple& box, const Triple& point) const {
    const Offset row_of_boxes = cuts_[1][box[1]] * cuts_[0].back() + width(box, 1) * cuts_[0][box[0]];
    const Offset first = cuts_[2][box[2]] * cuts_[0].back() * cuts_[1].back() + width(box, 2) * row_of_boxes;
    return first + point[0] + width(box, 0) * (point[1] + width(box, 1) * point[2]);
  }

 private:
  std::array<std::vector<Offset>, 3> cuts_;
};

void check_fit(DM grid, const Shape& shape, Mat matrix) {
  int likeness = MPI_UNEQUAL;
  MPI_Comm_compare(as_object(grid)->comm, as_object(matrix)->comm, &likeness);
  if (likeness != MPI_IDENT && likeness != MPI_CONGRUENT) reject("the DMDA is not on the same ranks as the matrix");
  if (shape.rows() != matrix->rmap->N) {
    reject("the DMDA has " + to_string(shape.rows()) + " unknowns, but the matrix has " + to_string(matrix->rmap->N) +
           " rows");
  }
  if (const int tile = tile_of(matrix); tile != 1 && petsc_row(tile) != shape.unknowns) {
    reject("the DMDA has " + to_string(shape.unknowns) + " unknowns at each point, but the matrix has blocks of " +
           to_string(petsc_row(tile)));
  }
}

}  // namespace

DM grid_of(PC pc) {
  std::array<DM, 3> candidates{pc->dm};
  check(MatGetDM(pc->pmat, &candidates[1]));
  check(MatGetDM(pc->mat, &candidates[2]));
  DM first = nullptr;
  for (DM grid : candidates) {
    PetscBool is_grid = PETSC_FALSE;
    if (grid != nullptr) check(PetscObjectTypeCompare(as_object(grid), DMDA, &is_grid));
    if (is_grid && Shape(grid).rows() == pc->pmat->rmap->N) return grid;
    if (is_grid && first == nullptr) first = grid;
  }
  return first;
}

GridLines lines_of_grid(PC pc, int axis) {
  const std::string option = std::string("-pc_sheafline_direction ") + "xyz"[axis];
  DM grid = grid_of(pc);
  if (grid == nullptr) reject(option + " needs a DMDA, but neither the PC nor its matrix has one; see KSPSetDM()");
  const Shape shape(grid);
  if (axis >= shape.dimensions) {
    reject(option + " needs a DMDA of " + to_string(axis + 1) + " dimensions, but it has " +
           to_string(shape.dimensions));
  }
  check_fit(grid, shape, pc->pmat);
  const Boxes boxes(grid, shape);
  int rank = 0;
  MPI_Comm_rank(as_object(grid)->comm, &rank);
  const Triple own{rank % shape.parts[0], rank / shape.parts[0] % shape.parts[1],
                   rank / shape.parts[0] / shape.parts[1]};
  const Offset own_rows = boxes.width(own, 0) * boxes.width(own, 1) * boxes.width(own, 2) * shape.unknowns;
  if (own_rows != pc->pmat->rmap->n) {
    reject("the matrix's rows are not split as the DMDA's unknowns are: a rank has " + to_string(pc->pmat->rmap->n) +
           " and " + to_string(own_rows));
  }

  // The ranks along the axis share out the lines that pass through them all.
  const int fast = axis == 0 ? 1 : 0;
  const int slow = axis == 2 ? 1 : 2;
  const Offset passing = boxes.width(own, fast) * boxes.width(own, slow);
  const auto first_of = [&](int part) { return passing * part / shape.parts[axis]; };
  GridLines made{{}, narrow(Offset{shape.unknowns} * scalar_width, "unknowns at a point")};
  for (Offset line = first_of(own[axis]); line < first_of(own[axis] + 1); ++line) {
    Triple box = own;
    Triple point{};
    point[fast] = PetscInt(line % boxes.width(own, fast));
    point[slow] = PetscInt(line / boxes.width(own, fast));
    for (box[axis] = 0; box[axis] < shape.parts[axis]; ++box[axis]) {
      for (point[axis] = 0; point[axis] < boxes.width(box, axis); ++point[axis]) {
        made.lines.rows.push_back(boxes.number(box, point));
      }
    }
    made.lines.end_line(shape.boundaries[axis] == DM_BOUNDARY_PERIODIC);
  }
  return made;
}

}  // namespace sheaf::plugin
