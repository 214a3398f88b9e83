// Timing, and the table and JSON that measurements end in.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/backend/types.hpp"

namespace sheaf::bench {

/// Collective; each waits for the device and gives the slowest rank's seconds.
double time_once(const std::function<void()>& work);
/// The median of several samples, after a warm-up.
double time_repeatedly(const std::function<void()>& work);
/// The median of three.
double time_briefly(const std::function<void()>& work);
/// For work that overwrites its input: the median of five single calls, each after an untimed `restore`.
double time_restoring(const std::function<void()>& restore, const std::function<void()>& work);
/// For work that may be slow: the median of up to five single calls, as many as begin within a fifth of a second. A
/// warm-up comes first, and stands for them if it takes over a second. `restore` comes before each, and is not timed.
double time_few(
    const std::function<void()>& work, const std::function<void()>& restore = [] {});
/// The same, after a warm-up that took `first` seconds.
double time_again(
    double first, const std::function<void()>& work, const std::function<void()>& restore = [] {});
using Timer = std::function<double(const std::function<void()>&)>;

/// A number that only some measurements have.
struct Figure {
  /// In JSON.
  std::string_view key;
  /// In the table, which shows the value times `scale`.
  const char* label;
  double value;
  double scale = 1;
};

struct Measurement {
  std::string implementation;
  double seconds = 0;
  /// The checked error over the largest allowed, so a result is right if this is at most 1.
  std::optional<double> error_ratio = {};
  std::optional<Offset> bytes = {};
  std::optional<double> iterations = {};
  /// Those of `bytes` that hold factors; the rest are workspace.
  std::optional<Offset> factor_bytes = {};
  /// The members that a Krylov solver left to LU.
  std::optional<Offset> fell_back = {};
  std::vector<Figure> figures = {};
  /// Why a solver gave up, and so left no result to check.
  std::string failure = {};
};

/// Its first measurement is Sheaf's, with operands on the device.
struct Case {
  std::string work;
  std::string problem;
  Offset rows = 0;
  Offset entries = 0;
  std::vector<Measurement> measurements = {};
};

class Report {
 public:
  /// Collective: measures the copy bandwidth, unless it is given, and prints the heading.
  explicit Report(std::optional<double> bytes_per_second);

  /// The least time in which the device could move this many bytes.
  Measurement floor(double bytes) const { return {"floor", bytes / bytes_per_second_}; }
  /// Prints the case at once.
  void add(Case result);
  void write_json(const std::string& path) const;
  bool all_right() const { return all_right_; }

 private:
  double bytes_per_second_;
  std::vector<Case> cases_;
  bool all_right_ = true;
};

/// The floor for this traffic, which also says if `working_set` bytes fit in the GPU's cache. Each of Sheaf's
/// measurements gains its share of the bandwidth, and the case is reported.
void add_with_floor(Report& report, Case result, double traffic, double working_set);

}  // namespace sheaf::bench
