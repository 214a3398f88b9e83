#include "benchmarks/scaling_problem.hpp"

#include <array>
#include <stdexcept>

#include "benchmarks/dense/task.hpp"
#include "benchmarks/problems.hpp"

namespace sheaf::bench {
namespace {

template <class Visit>
void for_each_node(const DMDALocalInfo& box, const Visit& visit) {
  for (Index k = 0; k < box.zm; ++k) {
    for (Index j = 0; j < box.ym; ++j) {
      for (Index i = 0; i < box.xm; ++i) visit(i, j, k);
    }
  }
}

}  // namespace

Owned<DM> make_scaling_grid(const std::string& name) {
  const std::string kind = name.substr(0, name.find(':'));
  if (kind == name || (kind != "strong" && kind != "weak" && kind != "slabs"))
    throw std::runtime_error("-scaling takes strong:SIDE, weak:SIDE or slabs:SIDE, not '" + name + "'");
  const int side = whole_number(name.substr(kind.size() + 1), 4, 1024, "-scaling needs a side");
  std::array parts{0, kind == "slabs" ? 1 : 0, kind == "slabs" ? 1 : 0};
  MPI_Dims_create(rank_count(), 3, parts.data());
  const auto length = [&](int axis) { return kind == "strong" ? side : side * parts[axis]; };
  DM grid = nullptr;
  must(DMDACreate3d(PETSC_COMM_WORLD, DM_BOUNDARY_NONE, DM_BOUNDARY_NONE, DM_BOUNDARY_NONE, DMDA_STENCIL_STAR,
                    length(2), length(1), length(0), parts[2], parts[1], parts[0], 1, 1, nullptr, nullptr, nullptr,
                    &grid));
  must(DMSetUp(grid));
  return Owned<DM>(grid);
}

Owned<Mat> make_laplacian(DM grid) {
  Mat matrix = nullptr;
  DMDALocalInfo box;
  must(DMDAGetLocalInfo(grid, &box));
  must(DMCreateMatrix(grid, &matrix));
  for_each_node(box, [&](Index i, Index j, Index k) {
    const std::array<Index, 3> node{box.xs + i, box.ys + j, box.zs + k};
    const std::array<Index, 3> lengths{box.mx, box.my, box.mz};
    std::array<MatStencil, 7> columns{MatStencil{node[2], node[1], node[0], 0}};
    std::array<Scalar, 7> values{};
    int count = 1;
    for (int face = 0; face < 6; ++face) {
      std::array other = node;
      const int axis = face / 2;
      other[axis] += face % 2 == 0 ? -1 : 1;
      const std::array upper = std::max(node, other);
      const Scalar weight =
          0.5 + problems::uniform(((Offset{upper[2]} * (box.my + 1) + upper[1]) * (box.mx + 1) + upper[0]) * 3 + axis);
      values[0] += weight;
      if (other[axis] < 0 || other[axis] == lengths[axis]) continue;
      columns[count] = {other[2], other[1], other[0], 0};
      values[count++] = -weight;
    }
    must(MatSetValuesStencil(matrix, 1, columns.data(), count, columns.data(), values.data(), INSERT_VALUES));
  });
  must(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
  must(MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY));
  return Owned<Mat>(matrix);
}

Owned<Mat> make_prolongator(DM grid, Mat laplacian) {
  DMDALocalInfo box;
  must(DMDAGetLocalInfo(grid, &box));
  const auto cubes = [](Index nodes) { return divide_up(nodes, 3); };
  Rows rows{.local = {}, .own_columns = cubes(box.xm) * cubes(box.ym) * cubes(box.zm)};
  rows.first_column = static_cast<Index>(world().sum_before(rows.own_columns));
  rows.local.columns = static_cast<Index>(sum_over_ranks(rows.own_columns));
  for_each_node(box, [&](Index i, Index j, Index k) {
    rows.local.add(rows.first_column + (k / 3 * cubes(box.ym) + j / 3) * cubes(box.xm) + i / 3, 1);
    rows.local.end_row();
  });
  Mat smoothed = nullptr;
  must(MatMatMult(laplacian, make_matrix(rows, MATAIJ).get(), MAT_INITIAL_MATRIX, PETSC_DEFAULT, &smoothed));
  must(MatProductClear(smoothed));
  return Owned<Mat>(smoothed);
}

Owned<Mat> make_cut_batch(Index rows) {
  constexpr Index size = 64;
  const Index members = divide_up(rows, size);
  const auto start = [&](int part) { return part * members * size - (part % rank_count() == 0 ? 0 : size / 2); };
  const Index first = start(rank());
  const Index end = start(rank() + 1);
  Rows own{.local = {}, .own_columns = end - first, .first_column = first};
  own.local.columns = start(rank_count());
  for (Index base = first / size * size; base < end; base += size) {
    const Csr member = problems::grid(4, 7, 1, base / size);
    for (Index row = std::max(first - base, 0); row < std::min(end - base, size); ++row) {
      for (Index k = member.row_starts[row]; k < member.row_starts[row + 1]; ++k)
        own.local.add(base + member.column_indices[k], member.values[k]);
      own.local.end_row();
    }
  }
  Mat copy = nullptr;
  must(MatDuplicate(make_matrix(own, MATAIJ).get(), MAT_COPY_VALUES, &copy));
  return Owned<Mat>(copy);
}

}  // namespace sheaf::bench
