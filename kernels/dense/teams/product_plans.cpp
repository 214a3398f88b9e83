// Chooses among the special kernels for products.
#include "kernels/dense/teams/special.hpp"
#include "kernels/dense/teams/tile_product.hpp"
#include "kernels/dense/teams/vector_product.hpp"

namespace sheaf::dense {

template <class T>
PlanOf<ProductKernel<T>, T> plan_special(const Job<ProductKernel<T>, T>& job, const std::optional<Launch>& wish) {
  using gpu::MatrixTile;
  const MatrixView<T>& a = job.matrices[0].home().shape;
  const MatrixView<T>& c = job.matrices[2].to.shape;
  if (c.columns == 1 && c.rows >= 8 && a.columns > 0 && a.row_step == 1) return VectorProduct<T>::plan(job);
  // The general kernel has more members in a team, which suits small ones and compact ones.
  const int least = wish ? 1 : job.matrices[2].to.width_bits > 0 ? 33 : 12;
  PlanOf<ProductKernel<T>, T> plan;
  if (!has_matrix_unit || std::min({c.rows, c.columns, a.columns}) < least || magnitude(job.kernel.blend.alpha) == 0)
    return plan;
  // Blocks are made equal, so that little of the last is wasted.
  const auto even_share = [](int count, int wished, int most) {
    return divide_up(count, divide_up(count, std::clamp(wished, 1, most)));
  };
  constexpr int most_tiles = is_complex<T> ? 4 : 7;
  const int groups = even_share(divide_up(c.rows, MatrixTile::rows),
                                wish ? wish->threads / gpu::lanes : most_product_groups, most_product_groups);
  const int tiles = even_share(divide_up(c.columns, MatrixTile::columns),
                               wish ? wish->lanes / MatrixTile::columns : most_tiles, most_tiles);
  with_constant<1, most_tiles>(tiles, [&]<int Tiles>() { plan = TileProduct<T, Tiles>::plan(job, groups); });
  return plan;
}

SHEAF_INSTANTIATE_PLANS(ProductKernel);

}  // namespace sheaf::dense
