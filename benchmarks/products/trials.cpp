#include "benchmarks/products/trials.hpp"

#include <cmath>

#include "benchmarks/memory_watch.hpp"
#include "benchmarks/problems.hpp"
#include "mpi/distributed_product.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::bench {
namespace {

using plugin::device;

constexpr std::uint64_t seed_of_x = 1;

}  // namespace

ProductTrials::ProductTrials(const std::string& name, Rows& matrix, Rows* prolongator)
    : matrix_(matrix),
      prolongator_(prolongator),
      x_(problems::random_vector(last_factor().own_columns, seed_of_x, last_factor().first_column)),
      first_{prolongator != nullptr ? "PtAP" : "A times A", name, last_factor().local.columns},
      renewed_{first_.work + ", new values", name, first_.rows} {
  const Owned<Mat> a = make_matrix(matrix_, MATAIJ);
  if (prolongator_ == nullptr) {
    expected_ = image_under(a.get(), image_under(a.get(), x_));
  } else {
    const Owned<Mat> p = make_prolongator(MATAIJ);
    expected_ = image_under(p.get(), image_under(a.get(), image_under(p.get(), x_)), true);
  }
}

Owned<Mat> ProductTrials::make_prolongator(MatType type) const {
  Owned<Mat> made = make_matrix(*prolongator_, type);
  must(MatSetBlockSizes(made.get(), matrix_.block_size, prolongator_->block_size));
  return made;
}

DeviceRows& ProductTrials::matrix_on_device() { return on_device_ ? *on_device_ : on_device_.emplace(matrix_); }

void ProductTrials::measure_library(bool copies_to_host) {
  DeviceRows& a = matrix_on_device();
  std::optional<DeviceRows> p;
  if (prolongator_ != nullptr) p.emplace(*prolongator_);
  const auto factors = [&]() -> DistributedFactors {
    const DistributedFactor square{a.view(), false, matrix_.block_size, matrix_.block_size};
    if (!p) return {square, square};
    const DistributedFactor tall{p->view(), false, matrix_.block_size, prolongator_->block_size};
    return {transposed(tall), square, tall};
  };
  std::optional<DistributedProduct> product;
  RowBlock on_host;
  const auto multiply = [&] {
    product.emplace(device(), world(), ProductSettings{}, plugin::gpu_aware_mpi()).multiply(factors());
    if (copies_to_host) on_host = to_host(device(), product->result());
  };
  const auto renew = [&] {
    const DeviceRowBlockView result = product->values(factors());
    if (!copies_to_host) return;
    device().copy(on_host.owned.values.data(), result.owned.values, result.owned.entries * sizeof(Scalar));
    device().transfer(on_host.remote.values.data(), result.remote.values, result.remote.entries * sizeof(Scalar));
  };
  measure({copies_to_host ? "sheaf, copied to the host" : "sheaf", false, [&] { product.reset(); }, multiply, renew,
           [&] { a.change_values(); },
           [&] { return copies_to_host ? outcome_of(to_device(device(), on_host)) : outcome_of(product->result()); }});
}

void ProductTrials::measure_petsc(const std::string& label, MatType type) {
  const Owned<Mat> a = make_matrix(matrix_, type, true);
  const Owned<Mat> p = prolongator_ != nullptr ? make_prolongator(type) : nullptr;
  Owned<Mat> product;
  const auto multiply = [&](MatReuse reuse) {
    Mat result = product.release();
    must((p ? MatPtAP : MatMatMult)(a.get(), p ? p.get() : a.get(), reuse, PETSC_DEFAULT, &result));
    product.reset(result);
  };
  Scalar factor = 0.5;
  const auto outcome = [&] {
    MatInfo info;
    must(MatGetInfo(product.get(), MAT_GLOBAL_SUM, &info));
    return Outcome{std::llround(info.nz_used), image_under(product.get(), x_)};
  };
  measure({label, true, [&] { product.reset(); }, [&] { multiply(MAT_INITIAL_MATRIX); },
           [&] { multiply(MAT_REUSE_MATRIX); }, [&] { must(MatScale(a.get(), factor = 1 / factor)); }, outcome});
}

void ProductTrials::measure_peer(const std::string& label, const SquaringPeer& peer) {
  DeviceRows& a = matrix_on_device();
  const std::function<void()> renew = [&] { peer.renew(a.view().owned); };
  measure({label, !device().is_gpu(), peer.forget, [&] { peer.multiply(a.view().owned); }, peer.renew ? renew : nullptr,
           [&] { a.change_values(); }, [&] { return outcome_of({peer.result()}); }});
}

void ProductTrials::measure(const Contender& contender) {
  Measurement first{contender.label};
  const MemoryWatch watch;
  try {
    first.seconds = time_once(contender.multiply);
  } catch (const std::runtime_error& error) {
    first.failure = error.what();
  }
  watch.record_device(first);
  if (contender.uses_heap) watch.record_heap(first);
  if (!first.failure.empty()) return first_.measurements.push_back(first);
  if (device().is_gpu()) first.figures.push_back({"first_call_seconds", "ms the first time", first.seconds, 1e3});
  first.seconds = time_again(first.seconds, contender.multiply, contender.forget);
  first.error_ratio = error_ratio(contender, false);
  first_.measurements.push_back(first);
  if (contender.renew) renewed_.measurements.push_back(measure_renewal(contender));
}

Measurement ProductTrials::measure_renewal(const Contender& contender) {
  bool is_doubled = false;
  const auto change_values = [&] {
    contender.change_values();
    is_doubled = !is_doubled;
  };
  Measurement renewed{contender.label, time_few(contender.renew, change_values)};
  // Values that were left as they were must fail the check.
  if (!is_doubled) {
    change_values();
    contender.renew();
  }
  renewed.error_ratio = error_ratio(contender, true);
  change_values();
  return renewed;
}

double ProductTrials::error_ratio(const Contender& contender, bool is_doubled) {
  Outcome outcome = contender.outcome();
  if (!entries_) entries_ = outcome.entries;
  for (Scalar& value : outcome.image) value /= !is_doubled ? 1 : prolongator_ != nullptr ? 2 : 4;
  return outcome.entries == *entries_ ? rounding_ratio(outcome.image, expected_) : INFINITY;
}

ProductTrials::Outcome ProductTrials::outcome_of(const DeviceRowBlockView& result) {
  std::vector<Scalar> ghosts;
  for (const Offset column : result.ghosts) ghosts.push_back(problems::random_vector(1, seed_of_x, column)[0]);
  const Array<Scalar> own_x(device(), "x", x_);
  const Array<Scalar> ghost_x(device(), "x", ghosts);
  const Array<Scalar> y(device(), "y", result.owned.rows);
  DenseMultiplier multiplier(device());
  multiplier.multiply(result.owned, {.x = own_x.data(), .y = y.data()});
  if (!ghosts.empty()) multiplier.multiply(result.remote, {.x = ghost_x.data(), .y = y.data(), .beta = 1});
  return {sum_over_ranks(Offset{result.owned.entries} + result.remote.entries), y.to_host()};
}

void ProductTrials::report(Report& report) {
  first_.entries = renewed_.entries = entries_.value_or(0);
  Offset entries = std::ssize(matrix_.local.values);
  if (prolongator_ != nullptr) entries += std::ssize(prolongator_->local.values);
  entries = sum_over_ranks(entries) + first_.entries;
  first_.measurements.push_back(report.floor(double(entries) * (sizeof(Index) + sizeof(Scalar))));
  renewed_.measurements.push_back(report.floor(double(entries) * sizeof(Scalar)));
  report.add(first_);
  if (renewed_.measurements.size() > 1) report.add(renewed_);
}

}  // namespace sheaf::bench
