#include "benchmarks/report.hpp"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "benchmarks/petsc_problem.hpp"
#include "benchmarks/problems.hpp"
#include "benchmarks/vendor.hpp"

namespace sheaf::bench {
namespace {

void wait_for_devices() {
  must(SheafSynchronize());
  vendor::if_available([] { vendor::synchronize(); });
}

std::string device_name() {
  const char* name = nullptr;
  must(SheafGetDeviceName(&name));
  return name;
}

std::string petsc_version() {
  return std::to_string(PETSC_VERSION_MAJOR) + "." + std::to_string(PETSC_VERSION_MINOR) + "." +
         std::to_string(PETSC_VERSION_SUBMINOR);
}

/// Counts bytes read and written. One read stream alone cannot fill a CPU's memory queue, so several are tried too.
double measure_bandwidth() {
  const Index size = (Index{1} << 25) / rank_count();
  std::vector<Owned<Vec>> owners;
  std::vector<Vec> vectors;
  vectors.push_back(owners.emplace_back(make_vector(problems::random_vector(size, 0), VECSHEAF)).get());
  for (int k = 1; k < 4; ++k) {
    must(VecDuplicate(vectors[0], &vectors.emplace_back()));
    must(VecCopy(vectors[0], owners.emplace_back(vectors[k]).get()));
  }
  std::array<Scalar, 3> dots{};
  const double copy = time_repeatedly([&] { must(VecCopy(vectors[0], vectors[1])); });
  const double read = time_repeatedly([&] { must(VecMDot(vectors[0], 3, &vectors[1], dots.data())); });
  return double(sizeof(Scalar)) * size * rank_count() * std::max(2 / copy, 4 / read);
}

double median_time(const std::function<void()>& work, int samples_if_quick) {
  constexpr double sample_seconds = 0.01;
  constexpr double slow_seconds = 1;
  work();
  const double estimate = time_once(work);
  const int calls = static_cast<int>(std::clamp(sample_seconds / estimate, 1.0, 1000.0));
  std::vector<double> samples;
  if (calls == 1) samples.push_back(estimate);
  while (std::ssize(samples) < (estimate > slow_seconds ? 3 : samples_if_quick)) {
    samples.push_back(time_once([&] {
      for (int call = 0; call < calls; ++call) work();
    }));
  }
  std::ranges::sort(samples);
  return samples[samples.size() / 2] / calls;
}

std::string figures_of(const Measurement& one) {
  std::string all = one.fell_back.value_or(0) > 0 ? "; " + std::to_string(*one.fell_back) + " FELL BACK TO LU" : "";
  for (const Figure& figure : one.figures) {
    std::array<char, 96> text{};
    std::snprintf(text.data(), text.size(), "; %s %.2f", figure.label, figure.value * figure.scale);
    all += text.data();
  }
  return all;
}

}  // namespace

double time_once(const std::function<void()>& work) {
  wait_for_devices();
  must(PetscBarrier(nullptr));
  const double start = MPI_Wtime();
  work();
  wait_for_devices();
  return world().largest_magnitude(MPI_Wtime() - start);
}

double time_repeatedly(const std::function<void()>& work) { return median_time(work, 9); }

double time_briefly(const std::function<void()>& work) { return median_time(work, 3); }

double time_restoring(const std::function<void()>& restore, const std::function<void()>& work) {
  std::array<double, 6> samples{};
  for (double& sample : samples) {
    restore();
    sample = time_once(work);
  }
  // The first is a warm-up.
  std::sort(samples.begin() + 1, samples.end());
  return samples[3];
}

double time_few(const std::function<void()>& work, const std::function<void()>& restore) {
  restore();
  return time_again(time_once(work), work, restore);
}

double time_again(double first, const std::function<void()>& work, const std::function<void()>& restore) {
  if (first > 1) return first;
  std::vector<double> samples;
  for (double total = 0; samples.size() < 5 && total < 0.2;) {
    restore();
    total += samples.emplace_back(time_once(work));
  }
  std::ranges::sort(samples);
  return samples[(samples.size() - 1) / 2];
}

Report::Report(std::optional<double> bytes_per_second)
    : bytes_per_second_(bytes_per_second ? *bytes_per_second : measure_bandwidth()) {
  must(PetscPrintf(PETSC_COMM_WORLD, "%s, %d ranks, PETSc %s, memory bandwidth %.0f GB/s\n", device_name().c_str(),
                   rank_count(), petsc_version().c_str(), bytes_per_second_ * 1e-9));
  must(PetscPrintf(PETSC_COMM_WORLD, "  %-29s %12s %8s %10s %9s  %s\n", "", "time (us)", "/ sheaf", "iterations", "MB",
                   "check"));
}

void Report::add(Case result) {
  must(PetscPrintf(PETSC_COMM_WORLD, "%s, %s: %lld rows, %lld entries\n", result.work.c_str(), result.problem.c_str(),
                   static_cast<long long>(result.rows), static_cast<long long>(result.entries)));
  const auto column = [](auto value, double unit) {
    std::array<char, 32> text{};
    if (value) std::snprintf(text.data(), text.size(), "%.1f", double(*value) * unit);
    return text;
  };
  for (const Measurement& one : result.measurements) {
    const bool right = one.error_ratio.value_or(0) <= 1;
    // A peer that misses the tolerance is shown, but is no fault of the run.
    const bool is_peer = !one.implementation.starts_with("sheaf");
    all_right_ = all_right_ && (right || is_peer);
    const char* verdict = right ? "ok" : is_peer ? "over tolerance" : "WRONG";
    const std::string factors =
        one.factor_bytes ? std::string("; factors ") + column(one.factor_bytes, 1e-6).data() + " MB" : "";
    const std::string failure = one.failure.empty() ? "" : "GAVE UP: " + one.failure;
    std::string notes = (one.error_ratio ? verdict : failure) + factors + figures_of(one);
    if (notes.starts_with("; ")) notes.erase(0, 2);
    must(PetscPrintf(PETSC_COMM_WORLD, "  %-29s %12.2f %8.2f %10s %9s  %s\n", one.implementation.c_str(),
                     one.seconds * 1e6, one.seconds / result.measurements[0].seconds, column(one.iterations, 1).data(),
                     column(one.bytes, 1e-6).data(), notes.c_str()));
  }
  cases_.push_back(std::move(result));
}

void add_with_floor(Report& report, Case result, double traffic, double working_set) {
  Measurement floor = report.floor(traffic);
  for (Measurement& one : result.measurements) {
    if (!one.implementation.starts_with("sheaf") || one.implementation.ends_with("first call")) continue;
    one.figures.insert(one.figures.begin(), {"share_of_bandwidth", "% of bandwidth", floor.seconds / one.seconds, 100});
  }
  vendor::if_available([&] {
    const double share = working_set / double(vendor::cache_bytes());
    if (share <= 1) floor.figures.push_back({"share_of_cache", "FITS IN THE L2 CACHE, % of it", share, 100});
  });
  result.measurements.push_back(floor);
  report.add(std::move(result));
}

void Report::write_json(const std::string& path) const {
  if (rank() != 0) return;
  using Json = nlohmann::ordered_json;
  Json json{{"device", device_name()}, {"ranks", rank_count()},   {"petsc", petsc_version()},
            {"sheaf", SHEAF_VERSION},  {"compiler", __VERSION__}, {"bytes_per_second", bytes_per_second_},
            {"cases", Json::array()}};
  for (const Case& result : cases_) {
    Json measurements = Json::array();
    for (const Measurement& one : result.measurements) {
      Json& entry = measurements.emplace_back(Json{{"implementation", one.implementation}, {"seconds", one.seconds}});
      if (one.error_ratio) entry["right"] = *one.error_ratio <= 1;
      if (!one.failure.empty()) entry["failure"] = one.failure;
      if (one.bytes) entry["bytes"] = *one.bytes;
      if (one.factor_bytes) entry["factor_bytes"] = *one.factor_bytes;
      if (one.iterations) entry["iterations"] = *one.iterations;
      if (one.fell_back) entry["fell_back"] = *one.fell_back;
      for (const Figure& figure : one.figures) entry[std::string(figure.key)] = figure.value;
    }
    json["cases"].push_back({{"work", result.work},
                             {"problem", result.problem},
                             {"rows", result.rows},
                             {"entries", result.entries},
                             {"measurements", measurements}});
  }
  std::ofstream file(path);
  file << json.dump(1, ' ', false, Json::error_handler_t::replace) << std::endl;
  if (!file) throw std::runtime_error("cannot write " + path);
}

}  // namespace sheaf::bench
