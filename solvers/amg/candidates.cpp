// Only R is formed, by rotating one row after another into it. So the parts of an aggregate on several ranks are
// factored where they lie, and their triangles merged. Q is B times the inverse of R, which the prolongator applies.
#include "solvers/amg/candidates.hpp"

#include "kernels/backend/atomics.hpp"
#include "solvers/amg/crew_loop.hpp"

namespace sheaf::amg {
namespace {

/// A candidate depends on those before if they leave no more than this share of it.
constexpr Scalar dependence = 1e-10;

/// Givens rotations, which leave the diagonal positive.
SHEAF_INLINE void rotate_in(Scalar* triangle, int count, Scalar* row) {
  for (int c = 0; c < count; ++c) {
    if (row[c] == 0) continue;
    Scalar* const upper = triangle + c * count;
    const Scalar unit = exponent_power(Larger{}(upper[c], std::fabs(row[c])), -1);
    const Scalar a = upper[c] * unit;
    const Scalar b = row[c] * unit;
    const Scalar inverse = 1 / std::sqrt(a * a + b * b);
    const Scalar cosine = a * inverse;
    const Scalar sine = b * inverse;
    for (int j = c; j < count; ++j) {
      const Scalar old = upper[j];
      upper[j] = cosine * old + sine * row[j];
      row[j] = cosine * row[j] - sine * old;
    }
  }
}

SHEAF_INLINE void drop_dependent(Scalar* triangle, int count) {
  for (int c = 0; c < count; ++c) {
    Scalar above = 0;
    for (int i = 0; i < c; ++i) above += std::fabs(triangle[i * count + c]);
    Scalar* const upper = triangle + c * count;
    if (upper[c] > dependence * above) continue;
    Scalar row[max_candidates];
    for (int j = 0; j < count; ++j) {
      row[j] = j > c ? upper[j] : 0;
      upper[j] = 0;
    }
    rotate_in(triangle, count, row);
  }
}

/// Each of `blocks` has `height` rows, and belongs to the triangle that `groups` says, or to none if that is -1.
struct Pieces {
  const Scalar* blocks;
  int height;
  const Index* groups;
  Index count;
  /// If it has rows, those that are isolated are skipped.
  SplitRows matrix = {};
};

enum class Pass { first, last, only };

void rotate_groups(Device& device, const Pieces& pieces, Scalar* triangles, Index triangle_count, int count,
                   Pass pass) {
  const Array<Index> key_array(device, "sheaf::amg::groups", pieces.count);
  Index* const keys = key_array.data();
  backend::for_each(
      device, "sheaf::amg::group", pieces.count,
      SHEAF_LAMBDA(Offset i) { keys[i] = pieces.groups[i] < 0 ? triangle_count : pieces.groups[i]; });
  const KeyGroups groups = group_by_key(Backend{}, device, keys, pieces.count, triangle_count + 1);
  const Index* const starts = groups.starts.data();
  const Index* const members = groups.items.data();
  const int area = count * count;
  backend::for_each_task(
      device, "sheaf::amg::factor_candidates", triangle_count, SHEAF_LAMBDA(Offset group) {
        Scalar triangle[max_candidates * max_candidates];
        Scalar row[max_candidates];
        for (int i = 0; i < area; ++i) triangle[i] = pass == Pass::last ? triangles[group * area + i] : 0;
        for (Index member = starts[group]; member < starts[group + 1]; ++member) {
          for (int i = 0; i < pieces.height; ++i) {
            if (pieces.matrix.owned.rows > 0 && is_isolated(pieces.matrix, members[member] * pieces.height + i))
              continue;
            for (int c = 0; c < count; ++c)
              row[c] = pieces.blocks[(Offset{members[member]} * pieces.height + i) * count + c];
            rotate_in(triangle, count, row);
          }
        }
        if (pass != Pass::first) drop_dependent(triangle, count);
        for (int i = 0; i < area; ++i) triangles[group * area + i] = triangle[i];
      });
}

}  // namespace

template <class Tag>
void CandidateKernels<Tag>::rigid_body_modes(Device& device, const Scalar* coordinates, Index nodes, int dimension,
                                             Scalar* modes) {
  const Offset rows = Offset{nodes} * dimension;
  backend::for_each_task(
      device, "sheaf::amg::rigid_body_modes", rows, SHEAF_LAMBDA(Offset row) {
        const auto axis = static_cast<int>(row % dimension);
        const Scalar* const point = coordinates + (row - axis);
        int mode = 0;
        for (; mode < dimension; ++mode) modes[mode * rows + row] = mode == axis ? 1 : 0;
        for (int a = 0; a < dimension; ++a) {
          for (int b = a + 1; b < dimension; ++b, ++mode)
            modes[mode * rows + row] = axis == a ? -point[b] : axis == b ? point[a] : 0;
        }
      });
}

template <class Tag>
bool CandidateKernels<Tag>::load(Device& device, const Candidates& given, Index rows, int block_size, Scalar* values) {
  const Array<Index> answer(device, "sheaf::amg::are_finite", std::vector<Index>{1});
  Index* const are_finite = answer.data();
  const int count = given.count > 0 ? given.count : block_size;
  backend::for_each_task(
      device, "sheaf::amg::load_candidates", rows, SHEAF_LAMBDA(Offset row) {
        for (int c = 0; c < count; ++c) {
          const Scalar value = given.count > 0 ? given.vectors[Offset{c} * rows + row] : row % block_size == c ? 1 : 0;
          values[row * count + c] = value;
          if (!is_finite(value)) publish(are_finite, 0);
        }
      });
  return answer.to_host()[0] != 0;
}

template <class Tag>
void CandidateKernels<Tag>::store(Device& device, CandidateRows candidates, Index rows, Scalar* vectors) {
  backend::for_each_task(
      device, "sheaf::amg::store_candidates", rows, SHEAF_LAMBDA(Offset row) {
        for (int c = 0; c < candidates.count; ++c)
          vectors[Offset{c} * rows + row] = candidates.values ? candidates.values[row * candidates.count + c] : 1;
      });
}

template <class Tag>
Array<Scalar> CandidateKernels<Tag>::factor(Device& device, const SplitRows& matrix, int block_size,
                                            CandidateRows candidates, const Index* aggregates, const Ghosts& coarse) {
  const Communicator& ranks = coarse.ranks();
  const int count = candidates.count;
  const int area = count * count;
  const Index with_ghosts = coarse.owned() + coarse.count();
  Array<Scalar> triangles;
  ranks.together([&] {
    triangles = {device, "sheaf::amg::triangles", std::size_t(with_ghosts) * area};
    rotate_groups(device, {candidates.values, block_size, aggregates, matrix.owned.rows / block_size, matrix},
                  triangles.data(), with_ghosts, count, ranks.size() > 1 ? Pass::first : Pass::only);
  });
  if (ranks.size() == 1) return triangles;

  const Offset owned_numbers = Offset{coarse.owned()} * area;
  DeviceHalo inward = coarse.halo(area, DeviceHalo::Direction::to_owners);
  return_ghosts(device, inward, triangles.data(), owned_numbers);
  ranks.together([&] {
    const std::vector<Index>& exports = inward.pattern().exports();
    std::vector<Index> owners(exports.size() / area);
    for (std::size_t i = 0; i < owners.size(); ++i) owners[i] = exports[i * area] / area;
    const Array<Index> groups(device, "sheaf::amg::groups", owners);
    rotate_groups(device, {inward.received(), count, groups.data(), static_cast<Index>(owners.size())},
                  triangles.data(), coarse.owned(), count, Pass::last);
  });
  DeviceHalo outward = coarse.halo(area);
  fill_ghosts(device, outward, triangles.data(), owned_numbers);
  return triangles;
}

template struct CandidateKernels<Backend>;

}  // namespace sheaf::amg
