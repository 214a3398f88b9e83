#include "plugin/rows_binding.hpp"

#include <limits>

#include "mpi/without_agreement.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::plugin {
namespace {

void check_matrix(Mat matrix, const char* user) {
  if (!has_entries(matrix)) {
    throw Error(Error::Cause::unsupported,
                std::string(user) + " cannot read a matrix of type " + as_object(matrix)->type_name +
                    "; give it an AIJ, BAIJ, SBAIJ or sheafbatch matrix, or a NEST or KAIJ of those");
  }
  check_operator(matrix, user);
}

}  // namespace

bool RowsBinding::is_read_in_place(Mat matrix) const {
  return is_aij(matrix) || (is_baij(matrix) && !is_pointwise() && takes_tiles());
}

RowsBinding::Sizes RowsBinding::sizes_of(Mat matrix) const {
  return {Offset{matrix->rmap->n} * scalar_width, is_pointwise() ? scalar_width : block_size_of(matrix),
          is_read_in_place(matrix) ? tile_of(matrix) : 1};
}

void RowsBinding::with_rows(Mat matrix, const std::function<void(const BlockRows&)>& use) const {
  std::optional<AijRows> rows;
  ranks_of(as_object(matrix)).together([&] { rows.emplace(converted_.get() != nullptr ? converted_.get() : matrix); });
  use({rows->view(), block_size_, sizes_.tile});
}

void RowsBinding::spoil(Scalar* x) const {
  vector_kernels().fill(static_cast<Index>(sizes_.rows), x, std::numeric_limits<Scalar>::quiet_NaN());
}

void RowsBinding::update(PC pc, bool keep_old_values) {
  Mat matrix = pc->pmat;
  const Communicator& ranks = ranks_of(as_object(matrix));
  const auto version = [&] { return Snapshot(matrix, Snapshot::Depth::counters); };
  std::array<Offset, 3> changes{!has_factors() || has_new_request(pc), sizes_of(matrix) != sizes_,
                                !has_factors() || !before_collective(ranks, version).matches(*version_)};
  ranks.maximum(changes);
  const auto [is_asked, has_new_sizes, has_new_values] = changes;
  is_current_ = has_new_sizes == 0 && has_new_values == 0;
  if (is_asked == 0 && (is_current_ || keep_old_values)) return;

  const Logged logged(Event::preconditioner_set_up);
  version_.reset();
  failure_.clear();
  std::optional<Snapshot> factored;
  ranks.together([&] {
    check_matrix(matrix, as_object(pc)->type_name);
    real_size(matrix->rmap);
    device();
    if (is_asked != 0 || has_new_sizes != 0) {
      sizes_ = sizes_of(matrix);
      block_size_ = sizes_.block_size;
      make_solver(ranks, pc);
    }
    is_read_in_place(matrix) ? converted_.reset() : converted_.update(matrix);
    with_rows(matrix, [&](const BlockRows& rows) { failure_ = factor(rows); });
    factored = version();
  });
  version_ = std::move(factored);
  is_current_ = true;
}

}  // namespace sheaf::plugin
