#include "solvers/direct/member_factors.hpp"

#include "kernels/backend/dispatch.hpp"
#include "kernels/backend/packed_upload.hpp"
#include "solvers/direct/expanded_lu.hpp"

namespace sheaf {
namespace {

template <class Kernel>
using JobList = std::vector<dense::Job<Kernel, Scalar>>;

/// Jobs of several kinds, which run kind by kind.
template <class... Kernels>
class Queue {
 public:
  template <class Kernel>
  void add(const dense::Job<Kernel, Scalar>& job) {
    std::get<JobList<Kernel>>(lists_).push_back(job);
  }
  void clear() { (std::get<JobList<Kernels>>(lists_).clear(), ...); }
  void run(Device& device) { (run(device, std::get<JobList<Kernels>>(lists_)), ...); }

 private:
  template <class Kernel>
  static void run(Device& device, JobList<Kernel>& list) {
    using Span = std::span<const dense::Job<Kernel, Scalar>>;
    using Kind = std::conditional_t<
        std::is_constructible_v<dense::DirectJobs, Span>, dense::DirectJobs,
        std::conditional_t<std::is_constructible_v<dense::Jobs<Scalar>, Span>, dense::Jobs<Scalar>, Span>>;
    if (!list.empty()) dense::run_jobs(device, Kind(Span(list)));
    list.clear();
  }

  std::tuple<JobList<Kernels>...> lists_;
};

}  // namespace

/// Members that are factored together: few enough to stay in a CPU's cache, or to arrive in a small buffer.
struct MemberFactors::Chunk {
  Queue<dense::ExpandKernel, dense::SparseFactorKernel, dense::ExpandedLuKernel, dense::LuKernel, dense::BandKernel,
        dense::CholeskyKernel, dense::QrKernel, dense::GrowthKernel>
      jobs;
  Offset size = 0;
  /// For values from the host.
  std::vector<Index> members;
  std::vector<Offset> starts{0};
};

/// Keeps its memory from one solve to the next.
struct MemberFactors::SolveJobs
    : Queue<dense::SparseSolveKernel, dense::SubstitutionKernel<Scalar>, dense::BandSolveKernel, dense::QrSolveKernel> {
};

MemberFactors::MemberFactors(Device& device, const DirectSettings& settings, const MemberSource& source,
                             std::vector<MemberGroup> groups, bool may_be_sparse)
    : device_(device),
      settings_(settings),
      source_(source),
      solve_jobs_(std::make_unique<SolveJobs>()),
      any_nonzero_(on_backend(device, [&](auto backend) { return make_any_nonzero(backend, device); })) {
  std::vector<Index> tables;
  for (MemberGroup& group : groups) {
    Form form =
        choose_form(device, settings, may_be_sparse, group, source.members().list[group.members[0]].first_row, tables);
    parts_.push_back({std::move(group), std::move(form)});
  }
  tables_ = {device, "sheaf::direct::tables", tables};
  lay_out();
}

MemberFactors::~MemberFactors() = default;

int MemberFactors::extra_columns(const Form& form) const {
  return form.storage == Storage::sparse ? 2 : settings_.factorization == Factorization::qr ? 1 : 0;
}

bool MemberFactors::has_pivots(const Form& form) const {
  return settings_.pivot && settings_.factorization == Factorization::lu && form.storage != Storage::sparse;
}

bool MemberFactors::takes_one_pass(const Bucket& bucket) const {
  return bucket.compact && form_of(bucket).storage == Storage::dense && has_pivots(form_of(bucket));
}

void MemberFactors::lay_out() {
  const int width = dense::compact_width<Scalar>(device_);
  const auto is_compact = [&](const Part& part) {
    constexpr Offset largest_in_cache = 128 * 128;
    const Offset count = std::ssize(part.group.members);
    return !device_.is_gpu() && 4 * round_up<Offset>(count, width) <= 5 * count &&
           part.form.factor_size() <= (part.form.storage == Storage::dense ? 1 : 8) * largest_in_cache;
  };
  const auto shape = [&](const Part& part) {
    const Form& form = part.form;
    return std::tuple(is_compact(part) || form.storage == Storage::sparse, form.storage, form.rows, form.bands.lower,
                      form.bands.upper);
  };
  std::ranges::stable_sort(parts_, {}, shape);
  Offset slots = 0;
  for (std::size_t k = 0; k < parts_.size(); ++k) {
    const bool stands_alone = std::get<0>(shape(parts_[k]));
    if (k == 0 || stands_alone || shape(parts_[k]) != shape(parts_[k - 1]))
      buckets_.push_back({k, k, slots, 0, is_compact(parts_[k])});
    parts_[k].first_slot = slots;
    slots += std::ssize(parts_[k].group.members);
    buckets_.back().count = slots - buckets_.back().first_slot;
    ++buckets_.back().end_part;
  }

  std::vector<Offset> offsets;
  const auto spacing_of = [&](const std::vector<Offset>& starts) -> Spacing {
    const Offset stride = starts.size() > 1 ? starts[1] - starts[0] : 0;
    if (std::ranges::adjacent_find(starts, [&](Offset a, Offset b) { return b - a != stride; }) == starts.end())
      return {starts[0], stride};
    offsets.insert(offsets.end(), starts.begin(), starts.end());
    return {0, 0, std::ssize(offsets) - std::ssize(starts)};
  };
  Offset scalars = 0;
  Offset pivots = 0;
  for (Bucket& bucket : buckets_) {
    const Form& form = form_of(bucket);
    const Offset padded = round_up<Offset>(bucket.count, bucket.compact ? width : 1);
    bucket.factors = round_up<Offset>(scalars, bucket.compact ? width : 1);
    bucket.extras = bucket.factors + padded * form.factor_size();
    scalars = bucket.extras + padded * form.rows * extra_columns(form);
    bucket.pivots = std::exchange(pivots, pivots + (has_pivots(form) ? bucket.count * form.rows : 0));
    std::vector<Offset> row_starts;
    for (Part& part : std::span(parts_).subspan(bucket.first_part, bucket.end_part - bucket.first_part)) {
      std::vector<Offset> value_starts;
      for (const Index member : part.group.members) {
        row_starts.push_back(source_.row_start(member));
        value_starts.push_back(source_.value_start(member));
      }
      if (source_.is_in_order()) part.values = spacing_of(value_starts);
    }
    bucket.rows = spacing_of(row_starts);
  }
  offsets_ = {device_, "sheaf::direct::offsets", offsets};
  scalars_ = {device_, "sheaf::direct::factors", std::size_t(scalars)};
  pivots_ = {device_, "sheaf::direct::pivots", std::size_t(pivots)};
  status_ = {device_, "sheaf::direct::status", std::vector<Index>(slots * (checks_growth() ? 2 : 1))};
}

MemberFactors::Stored MemberFactors::stored(const Bucket& bucket, Offset first, Offset count) const {
  const Form& form = form_of(bucket);
  const auto batch = [&](Offset start, int rows, int columns) {
    Scalar* data = scalars_.data() + start;
    return (bucket.compact ? dense::compact(device_, data, bucket.count, rows, columns)
                           : dense::strided(data, bucket.count, rows, columns))
        .members(first, count);
  };
  return {batch(bucket.factors, form.factor_rows, form.factor_columns),
          batch(bucket.extras, form.rows, extra_columns(form)),
          has_pivots(form)
              ? dense::strided(pivots_.data() + bucket.pivots, bucket.count, form.rows).members(first, count)
              : dense::Batch<Index>{}};
}

template <class T>
dense::Batch<T> MemberFactors::spaced(const Spacing& spacing, dense::MatrixView<T> all, int rows, Offset count) const {
  all.data += spacing.first;
  all.rows = rows;
  if (all.columns == 1) all.column_step = rows;
  return {all, count,   spacing.stride,
          0,   nullptr, spacing.listed_from >= 0 ? offsets_.data() + spacing.listed_from : nullptr};
}

void MemberFactors::add_jobs(Chunk& chunk, const Bucket& bucket, Offset first, Offset count,
                             const MemberValues& values) const {
  using namespace dense;
  const Form& form = form_of(bucket);
  const Stored all = stored(bucket, first, count);
  const Offset first_slot = bucket.first_slot + first;
  Index* status = status_.data() + first_slot;
  Batch<const Scalar> input = all.factors;
  auto part = std::ranges::upper_bound(parts_, first_slot, {}, &Part::first_slot) - 1;
  for (Offset done = 0; done < count; ++part) {
    const Offset from = first_slot + done - part->first_slot;
    const Offset some = std::min(count - done, std::ssize(part->group.members) - from);
    const Index size = part->group.pattern->values();
    Batch<const Scalar> given = strided<const Scalar>(arrivals_.data() + chunk.starts.back(), some, size);
    if (values.on_device != nullptr) {
      given = spaced<const Scalar>(part->values, {values.on_device, size, 1}, size, from + some).members(from, some);
    } else {
      for (const Index member : std::span(part->group.members).subspan(from, some)) {
        chunk.members.push_back(member);
        chunk.starts.push_back(chunk.starts.back() + size);
      }
    }
    const ExpandKernel expansion = part->form.expansion(tables_.data(), settings_);
    if (form.storage == Storage::sparse) {
      using Scales = SparseFactorKernel::Scales;
      const bool is_lu = settings_.factorization == Factorization::lu;
      const Scales scales = !is_lu                     ? Scales::none
                            : given_scales_.size() > 0 ? Scales::given
                            : settings_.equilibrate    ? Scales::found
                                                       : Scales::none;
      const MatrixView<const Scalar> supplied{given_scales_.data(), Index(given_scales_.size() / 2), 2};
      chunk.jobs.add<SparseFactorKernel>(
          {{form.sparse_tables(tables_.data(), settings_), scales},
           {reads(given), writes(all.factors),
            scales == Scales::given
                ? turns(spaced(bucket.rows, supplied, form.rows, bucket.count).members(first, count), all.extras)
                : writes(all.extras),
            workspace<Scalar>(count, form.rows, 2)},
           {},
           status});
      return;
    }
    if (some == count && expansion.places == nullptr && !expansion.must_be_symmetric) {
      input = given;
      input.shape = column_major(given.shape.data, form.rows, form.rows, form.rows);
    } else if (takes_one_pass(bucket)) {
      chunk.jobs.add<ExpandedLuKernel>({{expansion}, {reads(given), writes(all.factors)}, writes(all.pivots), status});
      return;
    } else {
      chunk.jobs.add<ExpandKernel>({expansion, {reads(given), writes(all.factors.members(done, some))}});
    }
    if (checks_growth()) {
      chunk.jobs.add<GrowthKernel>({{expansion},
                                    {reads(given), reads<Scalar>(all.factors.members(done, some))},
                                    {},
                                    status + status_.size() / 2 + done});
    }
    done += some;
  }
  if (form.storage == Storage::band) {
    chunk.jobs.add(band_factor(form.bands, input, all.factors, all.pivots, status));
  } else if (settings_.factorization == Factorization::lu) {
    chunk.jobs.add(lu_factor(input, all.factors, all.pivots, status));
  } else if (settings_.factorization == Factorization::cholesky) {
    chunk.jobs.add(cholesky_factor(input, all.factors, status));
  } else {
    chunk.jobs.add(qr_factor(input, all.factors, all.extras, status));
  }
}

void MemberFactors::run(Chunk& chunk, const MemberValues& values) {
  upload_packed(
      device_, "sheaf::direct::values", arrivals_.data(), std::ssize(chunk.members),
      [&](Offset k) { return chunk.starts[k]; }, [&](Offset k, Scalar* to) { values.read(chunk.members[k], to); });
  chunk.jobs.run(device_);
  chunk.size = 0;
  chunk.members.clear();
  chunk.starts.resize(1);
}

void MemberFactors::factor(const MemberValues& values) {
  const Offset in_cache = Offset{host_thread_count()} * (host_thread_count() > 1 ? 1 << 17 : 1 << 14);
  const Offset all = std::ssize(scalars_);
  // A chunk is measured by its factors or its values, whichever are more.
  Offset limit = !device_.is_gpu()             ? in_cache
                 : values.on_device != nullptr ? std::numeric_limits<Offset>::max()
                                               : Offset{1} << 24;
  if (values.on_device == nullptr) limit = std::min(limit, std::max<Offset>(all / 8, 1 << 12));
  const int width = dense::compact_width<Scalar>(device_);
  std::vector<Offset> sizes;
  for (const Bucket& bucket : buckets_) {
    sizes.push_back(form_of(bucket).factor_size());
    for (std::size_t k = bucket.first_part; k < bucket.end_part; ++k)
      sizes.back() = std::max<Offset>(sizes.back(), parts_[k].group.pattern->values());
    // Each of a CPU's threads needs a pack or a member, however large.
    const Offset unit = bucket.compact ? width : 1;
    const Offset threads = device_.is_gpu() ? 1 : host_thread_count();
    limit = std::max(limit, sizes.back() * unit * std::min(threads, divide_up<Offset>(bucket.count, unit)));
  }
  if (values.on_device == nullptr && std::ssize(arrivals_) < limit)
    arrivals_ = {device_, "sheaf::direct::arrivals", std::size_t(limit)};

  Chunk chunk;
  for (std::size_t k = 0; k < buckets_.size(); ++k) {
    if (values.on_device != nullptr && takes_one_pass(buckets_[k])) {
      add_jobs(chunk, buckets_[k], 0, buckets_[k].count, values);
      continue;
    }
    const Offset unit = buckets_[k].compact ? width : 1;
    for (Offset first = 0; first < buckets_[k].count;) {
      const Offset count = std::min(buckets_[k].count - first, (limit - chunk.size) / sizes[k] / unit * unit);
      if (count == 0) {
        run(chunk, values);
        continue;
      }
      add_jobs(chunk, buckets_[k], first, count, values);
      chunk.size += count * sizes[k];
      first += count;
    }
  }
  run(chunk, values);
  find_failures(values);
}

void MemberFactors::find_failures(const MemberValues& values) {
  failures_.clear();
  std::vector<MemberGroup> unstable;
  std::vector<Index> redone;
  if (any_nonzero_(status_.data(), std::ssize(status_))) {
    const std::vector<Index> status = status_.to_host();
    for (const Part& part : parts_) {
      MemberGroup again{part.group.pattern, {}};
      for (Offset slot = part.first_slot; const Index member : part.group.members) {
        const Index verdict = status[slot] == 0 && checks_growth() ? status[slot + status.size() / 2] : status[slot];
        ++slot;
        if (verdict == 0) continue;
        const bool has_cure = part.form.storage == Storage::sparse && has_pivots(Form{}) &&
                              verdict != dense::SparseFactorKernel::not_finite;
        has_cure ? again.members.push_back(member) : failures_.push_back({member, std::max(verdict - 1, 0)});
      }
      redone.insert(redone.end(), again.members.begin(), again.members.end());
      if (!again.members.empty()) unstable.push_back(std::move(again));
    }
  }
  if (redone != redone_) {
    redo_.reset();
    redone_.clear();
    if (!redone.empty())
      redo_ = std::make_unique<MemberFactors>(device_, settings_, source_, std::move(unstable), false);
    redone_ = std::move(redone);
  }
  if (!redo_) return;
  redo_->factor(values);
  failures_.insert(failures_.end(), redo_->failures_.begin(), redo_->failures_.end());
}

void MemberFactors::solve(const dense::MatrixView<const Scalar>& b, const dense::MatrixView<Scalar>& x,
                          bool transposed) const {
  using namespace dense;
  SolveJobs& jobs = *solve_jobs_;
  // A solve that threw has left some.
  jobs.clear();
  const Op op = transposed ? Op::transpose : Op::none;
  for (const Bucket& bucket : buckets_) {
    const Form& form = form_of(bucket);
    const auto [factors, extras, pivots] = stored(bucket, 0, bucket.count);
    const Batch<const Scalar> from = spaced(bucket.rows, b, form.rows, bucket.count);
    const Batch<Scalar> to = spaced(bucket.rows, x, form.rows, bucket.count);
    if (form.storage == Storage::sparse) {
      jobs.add<SparseSolveKernel>({{form.sparse_tables(tables_.data(), settings_), transposed},
                                   {reads<Scalar>(factors), reads<Scalar>(extras), turns(from, to),
                                    workspace<Scalar>(bucket.count, form.rows, 1)}});
    } else if (form.storage == Storage::band) {
      jobs.add(band_solve(form.bands, factors, pivots, from, to, op));
    } else if (settings_.factorization == Factorization::lu) {
      jobs.add(lu_solve(factors, pivots, from, to, op));
    } else if (settings_.factorization == Factorization::cholesky) {
      jobs.add(cholesky_solve(factors, from, to));
    } else {
      jobs.add(qr_solve(factors, extras, from, to, op));
    }
  }
  jobs.run(device_);
  if (redo_) redo_->solve(b, x, transposed);
}

void MemberFactors::set_scales(const std::vector<Scalar>& scales) {
  given_scales_ = {device_, "sheaf::direct::given_scales", scales};
}

void MemberFactors::get_scales(std::vector<Scalar>& scales) const {
  const Array<Scalar> all(device_, "sheaf::direct::scales", scales);
  Queue<dense::CopyKernel> jobs;
  for (const Bucket& bucket : buckets_) {
    if (form_of(bucket).storage != Storage::sparse) continue;
    jobs.add(dense::copy(
        stored(bucket, 0, bucket.count).extras,
        spaced<Scalar>(bucket.rows, {all.data(), Index(scales.size() / 2), 2}, form_of(bucket).rows, bucket.count)));
  }
  jobs.run(device_);
  all.download(scales.data());
}

void MemberFactors::get_permutations(Permutations& permutations) const {
  for (const Part& part : parts_) {
    for (const Index member : part.group.members) {
      const auto rows = source_.members().rows_of(member);
      for (std::size_t k = 0; k < part.form.order.rows.size(); ++k) {
        permutations.rows[rows[k]] = rows[part.form.order.rows[k]];
        permutations.columns[rows[k]] = rows[part.form.order.columns[k]];
      }
    }
  }
}

void MemberFactors::count(DirectSummary& summary) const {
  for (const Bucket& bucket : buckets_) summary.with(form_of(bucket).storage) += bucket.count;
  summary.redone += std::ssize(redone_);
}

void MemberFactors::describe(std::vector<DirectReport>& reports) const {
  for (const Part& part : parts_) {
    for (const Index member : part.group.members) reports[member].storage = part.form.storage;
  }
  for (const Index member : redone_) reports[member].redone = true;
  if (redo_) redo_->describe(reports);
}

std::size_t MemberFactors::factor_bytes() const {
  return scalars_.bytes() + pivots_.bytes() + (redo_ ? redo_->factor_bytes() : 0);
}

std::size_t MemberFactors::device_bytes() const {
  return scalars_.bytes() + pivots_.bytes() + tables_.bytes() + offsets_.bytes() + status_.bytes() +
         given_scales_.bytes() + arrivals_.bytes() + (redo_ ? redo_->device_bytes() : 0);
}

}  // namespace sheaf
