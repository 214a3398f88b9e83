// Runs jobs on a CPU: a member in each SIMD lane, or members one by one where they are too few or too large for that.
// Compact operands are used where they lie, and others are packed into cache and back.
#pragma once

#include <optional>

#include "kernels/backend/host_threads.hpp"
#include "kernels/backend/pack.hpp"
#include "kernels/dense/fixed_size.hpp"

namespace sheaf::dense {

template <class T>
using RealPack = std::experimental::native_simd<ElementOf<T>>;
template <class T>
using PackOf = std::conditional_t<is_complex<T>, Complex<RealPack<T>>, RealPack<T>>;

/// AVX-512 has twice the registers.
inline constexpr bool has_many_registers = pack_lanes >= 8;

/// A matrix with consecutive rows as the lanes of packs.
template <class T>
struct RowPacks {
  using Value = RealPack<std::remove_const_t<T>>;
  T* data;
  int rows;
  int columns;
  Offset column_step;

  explicit RowPacks(const MatrixView<T>& a)
      : data(a.data), rows(a.rows / lanes_of<Value>), columns(a.columns), column_step(a.column_step) {}
  SHEAF_INLINE T* at(Offset i, int j) const { return data + i * lanes_of<Value> + j * column_step; }
  SHEAF_INLINE Value get(int i, int j) const { return {at(i, j), std::experimental::element_aligned}; }
  SHEAF_INLINE void set(int i, int j, const Value& value) const {
    value.copy_to(at(i, j), std::experimental::element_aligned);
  }
};

template <class V>
struct CpuWorker : Serial {
  static constexpr bool is_real_pack = lanes_of<V> > 1 && !is_complex<V>;
  static constexpr int tile_rows = is_real_pack ? 4 : 2;
  static constexpr int tile_columns = !is_real_pack ? 2 : has_many_registers ? 4 : 3;

  /// Does the rows of a lone member's product that fill packs, and leaves the rest in `a` and `c`.
  void multiply_top(const Blend<V>& blend, Input<V>& a, const Input<V>& b,
                    MatrixView<V>& c) const requires std::is_arithmetic_v<V> {
    if (blend.part != Triangle::both || a.row_step != c.row_step || std::abs(a.row_step) != 1) return;
    if (a.row_step < 0) {
      a = a.upside_down();
      c = c.upside_down();
    }
    multiply_serially<3, 4>(blend, RowPacks(a), b, RowPacks(c));
    const int done = c.rows - c.rows % lanes_of<RealPack<V>>;
    a = a.row_range(done, a.rows);
    c = c.row_range(done, c.rows);
  }
};

template <class V, class T>
SHEAF_INLINE V gather_lanes(const std::array<T*, lanes_of<V>>& members, int at) {
  if constexpr (lanes_of<V> == 1) {
    return members[0][at];
  } else if constexpr (is_complex<T>) {
    return {RealOf<V>([&](auto lane) { return members[lane][at].re; }),
            RealOf<V>([&](auto lane) { return members[lane][at].im; })};
  } else {
    return V([&](auto lane) { return members[lane][at]; });
  }
}

template <class V, class T>
SHEAF_INLINE void scatter_lanes(const V value, const std::array<T*, lanes_of<V>>& members, int at) {
  SHEAF_UNROLL
  for (int lane = lanes_of<V> - 1; lane >= 0; --lane) {
    if constexpr (lanes_of<V> == 1) {
      members[0][at] = value;
    } else if constexpr (is_complex<T>) {
      members[lane][at] = {value.re[lane], value.im[lane]};
    } else {
      members[lane][at] = value[lane];
    }
  }
}

/// A batch as values V, which are its own numbers or packs of them.
template <class V, class T>
class BatchAs {
 public:
  static constexpr int lanes = lanes_of<V>;

  explicit BatchAs(const Batch<T>& batch) : batch_(batch) {}

  bool is_direct() const {
    if (lanes == 1 || !batch_.exists()) return batch_.exists();
    return !is_complex<T> && 1 << batch_.width_bits == lanes &&
           std::bit_cast<std::uintptr_t>(batch_.shape.data) % alignof(V) == 0;
  }

  SHEAF_INLINE V* direct_data(Offset first) const {
    return reinterpret_cast<V*>(lanes == 1 ? batch_.address(first) : batch_.shape.data + first / lanes * batch_.stride);
  }

  SHEAF_INLINE MatrixView<V> direct(Offset first) const {
    const MatrixView<T>& shape = batch_.shape;
    return {direct_data(first),        shape.rows,      shape.columns, shape.row_step / lanes,
            shape.column_step / lanes, shape.conjugated};
  }

  [[gnu::noinline]] void load(Offset first, const MatrixView<V> to) const {
    if (is_direct()) return assign(Serial{}, to, direct(first));
    const auto members = addresses(first);
    each_entry(to, [&](V& value, int at) { value = gather_lanes<V>(members, at); });
  }

  [[gnu::noinline]] void store(Offset first, const MatrixView<V> from) const {
    const auto members = addresses(first);
    each_entry(from, [&](V& value, int at) { scatter_lanes(value, members, at); });
  }

 private:
  /// Calls body(entry of `view`, its distance from a member's start).
  template <class Body>
  SHEAF_INLINE void each_entry(const MatrixView<V>& view, const Body& body) const {
    const MatrixView<T> shape = batch_.shape;
    if (shape.row_step == 1 && shape.column_step == view.rows && view.row_step == 1 && view.column_step == view.rows) {
      SHEAF_UNROLL_BY(2)
      for (int at = 0; at < view.rows * view.columns; ++at) body(view.data[at], at);
    } else {
      share(Serial{}, view.rows, view.columns,
            [&](int i, int j) { body(view(i, j), i * shape.row_step + j * shape.column_step); });
    }
  }

  /// Spare lanes repeat the last member; scatter_lanes() writes its own lane last.
  std::array<T*, lanes> addresses(Offset first) const {
    std::array<T*, lanes> members;
    for (int lane = 0; lane < lanes; ++lane) members[lane] = batch_.address(std::min(first + lane, batch_.count - 1));
    return members;
  }

  const Batch<T>& batch_;
};

/// Runs a job on some of its members, a V at a time.
template <class V, class Kernel, class T>
class PackRunner {
 public:
  static constexpr int lanes = lanes_of<V>;

  PackRunner(const Job<Kernel, T>& job, int panel) : job_(job), worker_{{panel}} {
    thread_local std::vector<V> scratch;
    std::size_t size = 0;
    for (const Operand<T>& operand : job.matrices) size += is_staged(operand) ? entries_of(operand.home().shape) : 0;
    if (scratch.size() < size) scratch.resize(size);
    V* next = scratch.data();
    for (int k = 0; k < Kernel::operands; ++k) {
      const Operand<T>& operand = job.matrices[k];
      const MatrixView<T>& shape = operand.home().shape;
      staged_[k] = is_staged(operand);
      loads_[k] = staged_[k] ? operand.from.exists() : operand.moves();
      views_[k] = {next, shape.rows, shape.columns, 1, shape.rows, shape.conjugated};
      if (staged_[k]) next += entries_of(shape);
      if (!staged_[k]) views_[k] = As(operand.home()).direct(0);
    }
  }

  void run(Offset begin, Offset end) {
    if constexpr (CpuWorker<V>::is_real_pack && requires { has_fixed_form(job_.kernel, views_); }) {
      const int n = views_[0].columns;
      const auto is_plain = [&](const MatrixView<V>& view) {
        return view.rows == n && view.row_step == 1 && view.column_step == n;
      };
      if (n >= 2 && n <= largest_fixed_size && std::ranges::all_of(views_, is_plain) &&
          has_fixed_form(job_.kernel, views_)) {
        return with_constant<2, largest_fixed_size>(n, [&]<int N>() {
          run_with(
              begin, end,
              [](const Kernel& kernel, const auto& views, const Pivots& pivots)
                  __attribute__((always_inline)) { return run_fixed<N>(kernel, views, pivots); });
        });
      }
    }
    run_with(begin, end, [&](const Kernel& kernel, const auto& views, const Pivots& pivots) {
      return apply(kernel, worker_, views, pivots);
    });
  }

 private:
  template <class Work>
  void run_with(Offset begin, Offset end, const Work& work) {
    const Kernel kernel = job_.kernel;
    for (Offset first = begin; first < end; first += lanes) {
      const int members = static_cast<int>(std::min<Offset>(lanes, end - first));
      SHEAF_UNROLL
      for (int k = 0; k < Kernel::operands; ++k) {
        if (!staged_[k]) views_[k].data = As(job_.matrices[k].home()).direct_data(first);
        if (loads_[k]) As(job_.matrices[k].from).load(first, views_[k]);
      }
      const Status<V> status = work(kernel, views_, pivots(first, members));
      SHEAF_UNROLL
      for (int k = 0; k < Kernel::operands; ++k) {
        if (staged_[k] && job_.matrices[k].to.exists()) As(job_.matrices[k].to).store(first, views_[k]);
      }
      if (members < lanes && job_.pivots.to.exists())
        assign(Serial{}, lanes_from(job_.pivots.to, first, members), spare_pivots_view());
      if (job_.status == nullptr) continue;
      if constexpr (lanes > 1) {
        if (members == lanes && all_of(status == 0)) {
          std::fill_n(job_.status + first, lanes, 0);
          continue;
        }
      }
      for (int lane = 0; lane < members; ++lane) job_.status[first + lane] = whole_in_lane(status, lane);
    }
  }

  using As = BatchAs<V, T>;

  static bool is_staged(const Operand<T>& operand) { return !As(operand.home()).is_direct(); }

  static Pivots lanes_from(const Batch<Index>& pivots, Offset first, int members) {
    return {pivots.address(first), pivots.shape.rows, members, pivots.shape.row_step, static_cast<int>(pivots.stride)};
  }
  Pivots spare_pivots_view() { return {spare_pivots_.data(), job_.pivots.home().shape.rows, lanes}; }

  /// The last pack has pivots of its own, so that its spare lanes have somewhere to go.
  Pivots pivots(Offset first, int members) {
    const Batch<Index>& all = job_.pivots.home();
    if (!all.exists()) return {};
    const Pivots given = lanes_from(all, first, members);
    if (members == lanes) return given;
    spare_pivots_.resize(std::size_t(given.rows) * lanes);
    if (job_.pivots.from.exists())
      assign(Serial{}, spare_pivots_view(), [&](int k, int lane) { return lane < members ? given(k, lane) : k; });
    return spare_pivots_view();
  }

  const Job<Kernel, T> job_;
  CpuWorker<V> worker_;
  std::array<MatrixView<V>, Kernel::operands> views_;
  std::array<bool, Kernel::operands> staged_;
  std::array<bool, Kernel::operands> loads_;
  std::vector<Index> spare_pivots_;
};

template <class Kernel, class T>
void run_on(Cpu /*tag*/, Device& device, std::span<const Job<Kernel, T>> jobs) {
  constexpr int lanes = lanes_of<PackOf<T>>;
  constexpr Offset entries_per_task = 16384;
  constexpr Offset bytes_in_cache = 1 << 20;
  struct Task {
    const Job<Kernel, T>* job;
    Offset begin;
    Offset end;
    Launch launch;
  };
  std::vector<Task> tasks;
  for (const Job<Kernel, T>& job : jobs) {
    Offset entries = 1;
    bool any_compact = false;
    for (const Operand<T>& operand : job.matrices) {
      entries += entries_of(operand.home().shape);
      any_compact = any_compact || operand.home().width_bits > 0;
    }
    const Effort effort = job.effort();
    // Small members gain from packs even when they are long, as narrow bands are.
    const bool fits = entries * Offset{sizeof(PackOf<T>)} <= (effort.size <= 32 ? 16 : 1) * bytes_in_cache;
    const bool packs_pay = fits && (effort.streamed == 0 || effort.size <= 24);
    constexpr int pack_panel = 4;
    Launch launch = device.tuning()
                        .find(name_of<Kernel>(effort), type_name<T>, effort.size)
                        .value_or(packs_pay ? Launch{lanes, 1, pack_panel} : Launch{1, 1, 24});
    if (any_compact && launch.lanes == 1) launch = {lanes, 1, pack_panel};
    if (!any_compact && launch.lanes > 1 && (!fits || 2 * job.count() < lanes)) launch = {1, 1, 24};
    const Offset grain = host_thread_count() == 1
                             ? job.count()
                             : round_up<Offset>(1 + entries_per_task / entries, launch.lanes == 1 ? 1 : lanes);
    for (Offset first = 0; first < job.count(); first += grain)
      tasks.push_back({&job, first, std::min(first + grain, job.count()), launch});
  }
  for_each_range(Kernel::name, std::ssize(tasks), 1, [&](Offset index, Offset /*end*/) {
    const Task& task = tasks[index];
    const int panel = std::max(1, task.launch.panel);
    if (task.launch.lanes == 1) return PackRunner<T, Kernel, T>(*task.job, panel).run(task.begin, task.end);
    PackRunner<PackOf<T>, Kernel, T>(*task.job, panel).run(task.begin, task.end);
  });
}

}  // namespace sheaf::dense
