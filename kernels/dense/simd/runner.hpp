// Takes a job's members through a kernel on one thread, as values V: SIMD packs, or one by one. Operands that are
// not stored as such values are copied into cache and back. Nothing here depends on the kernel.
#pragma once

#include "kernels/dense/job.hpp"
#include "kernels/dense/simd/batch_as.hpp"
#include "kernels/dense/simd/lookahead.hpp"

namespace sheaf::dense {

inline constexpr int most_operands = 4;

/// Consecutive packs, so that the smallest kernels share the cost of a call.
template <class V>
struct Strip {
  int packs = 1;
  /// Of the first pack, with the distances to the next.
  std::array<MatrixView<V>, most_operands> matrices = {};
  std::array<Offset, most_operands> strides = {};
  Pivots pivots = {};
  /// One for each lane of each pack, or null.
  Index* status = nullptr;
  int panel = 1;
  Lookahead ahead = {};
};

template <class V>
using StripWork = void (*)(const void* kernel, Strip<V>& strip);

/// What a Job holds beside its kernel.
template <class T>
struct JobOperands {
  std::span<const Operand<T>> matrices;
  const Operand<Index>* pivots;
  Index* status;
};

/// At least `size` items, which last until the thread's next call.
template <class Item>
Item* thread_scratch(std::size_t size) {
  thread_local std::vector<Item> scratch;
  if (scratch.size() < size) scratch = std::vector<Item>(size);
  return scratch.data();
}

template <class V, class T>
class Runner {
 public:
  static constexpr int lanes = lanes_of<V>;

  Runner(const JobOperands<T>& job, int panel) : job_(job), exchanges_(job.pivots->home()) {
    Offset staged = 0;
    for (const Operand<T>& operand : job.matrices) {
      pack_bytes_ += entries(operand) * Offset{sizeof(V)};
      staged += is_staged(operand) ? entries(operand) : 0;
    }
    // The steps of a view have 32 bits.
    pivots_are_near_ = std::abs(exchanges_.stride) + exchanges_.shape.rows <= std::numeric_limits<int>::max() / lanes;
    constexpr Offset strip_bytes = 8192;
    // Not for a job that may well be in cache already, nor for packs that would push each other out.
    constexpr Offset cache_bytes = 1 << 20;
    looks_ahead_ =
        lanes > 1 && pack_bytes_ <= cache_bytes / 4 && job.matrices[0].home().count / lanes > cache_bytes / pack_bytes_;
    const bool copies = staged > 0 || std::ranges::any_of(job.matrices, &Operand<T>::moves);
    const auto is_listed = [](const Operand<T>& operand) { return !is_staged(operand) && operand.home().is_listed(); };
    if (pivots_are_near_ && std::ranges::none_of(job.matrices, is_listed))
      most_packs_ = static_cast<int>(1 + (copies || looks_ahead_ ? strip_bytes : cache_bytes) / pack_bytes_);
    strip_.panel = panel;
    V* next = thread_scratch<V>(staged * most_packs_);
    for (std::size_t k = 0; k < job.matrices.size(); ++k) {
      const Operand<T>& operand = job.matrices[k];
      const MatrixView<T>& shape = operand.home().shape;
      staged_[k] = is_staged(operand);
      loads_[k] = staged_[k] ? operand.from.exists() : operand.moves();
      strip_.matrices[k] = {next, shape.rows, shape.columns, 1, shape.rows, shape.conjugated};
      strip_.strides[k] = staged_[k] ? entries(operand) : As(operand.home()).stride();
      if (!staged_[k]) strip_.matrices[k] = As(operand.home()).direct(0);
      if (staged_[k]) next += entries(operand) * most_packs_;
    }
  }

  void run(StripWork<V> work, const void* kernel, Offset begin, Offset end) {
    for (Offset first = begin; first < end;) {
      const int members = static_cast<int>(std::min<Offset>(most_packs_ * lanes, end - first));
      strip_.packs = std::max(members / lanes, 1);
      if (looks_ahead_) look_ahead(first + strip_.packs * lanes, end);
      load(first);
      if (members >= lanes && pivots_are_near_) {
        if (exchanges_.exists()) {
          strip_.pivots = {exchanges_.address(first), exchanges_.shape.rows, lanes, exchanges_.shape.row_step,
                           static_cast<int>(exchanges_.stride)};
        }
        strip_.status = job_.status != nullptr ? job_.status + first : nullptr;
        work(kernel, strip_);
      } else {
        run_aside(work, kernel, first, members);
      }
      store(first);
      first += strip_.packs * lanes;
    }
  }

 private:
  using As = BatchAs<V, T>;

  static Offset entries(const Operand<T>& operand) {
    return Offset{operand.home().shape.rows} * operand.home().shape.columns;
  }
  static bool is_staged(const Operand<T>& operand) { return !As(operand.home()).is_direct(); }

  void look_ahead(Offset first, Offset end) {
    strip_.ahead.start_round();
    const auto add = [&](const Batch<T>& batch, Offset entries) {
      const bool is_dense = batch.stride > 0 && batch.stride <= (2 * entries << batch.width_bits);
      if (first >= end || !batch.exists() || batch.is_listed() || !is_dense) return;
      strip_.ahead.add(batch.address(first), int((batch.stride * most_packs_ * lanes >> batch.width_bits) * sizeof(T)));
    };
    for (const Operand<T>& operand : job_.matrices) {
      add(operand.home(), entries(operand));
      if (operand.moves()) add(operand.from, entries(operand));
    }
  }

  void load(Offset first) {
    for (std::size_t k = 0; k < job_.matrices.size(); ++k) {
      if (!staged_[k]) strip_.matrices[k].data = As(job_.matrices[k].home()).direct_data(first);
      if (loads_[k]) As(job_.matrices[k].from).load(first, strip_.packs, strip_.matrices[k], strip_.strides[k]);
    }
  }

  void store(Offset first) const {
    for (std::size_t k = 0; k < job_.matrices.size(); ++k) {
      const Batch<T>& to = job_.matrices[k].to;
      if (staged_[k] && to.exists()) As(to).store(first, strip_.packs, strip_.matrices[k], strip_.strides[k]);
    }
  }

  /// Runs one pack with pivots and statuses of its own, so that spare lanes have somewhere to go.
  [[gnu::noinline]] void run_aside(StripWork<V> work, const void* kernel, Offset first, int members) {
    const int steps = exchanges_.exists() ? exchanges_.shape.rows : 0;
    strip_.status = thread_scratch<Index>(std::size_t(steps + 1) * lanes);
    const Pivots own = strip_.pivots = {exchanges_.exists() ? strip_.status + lanes : nullptr, steps, lanes};
    if (job_.pivots->from.exists())
      assign(Serial{}, own, [&](int k, int lane) { return lane < members ? exchanges_[first + lane](k) : k; });
    work(kernel, strip_);
    if (job_.pivots->to.exists())
      share(Serial{}, steps, members, [&](int k, int lane) { exchanges_[first + lane](k) = own(k, lane); });
    if (job_.status != nullptr) std::copy_n(strip_.status, members, job_.status + first);
  }

  const JobOperands<T> job_;
  const Batch<Index>& exchanges_;
  Offset pack_bytes_ = 1;
  int most_packs_ = 1;
  bool pivots_are_near_;
  bool looks_ahead_;
  std::array<bool, most_operands> staged_{};
  std::array<bool, most_operands> loads_{};
  Strip<V> strip_;
};

}  // namespace sheaf::dense
