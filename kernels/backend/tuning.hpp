// Launch parameters as data: for each kernel, type and range of sizes, what was fastest on one model of device.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace sheaf {

struct Launch {
  /// On a GPU, the threads for each member. On a CPU, 1 for members one by one, and more for SIMD packs.
  int lanes = 1;
  /// The threads in a GPU's team.
  int threads = 1;
  /// The block size. On a GPU, 0 asks for a kernel that holds members in registers.
  int panel = 0;
};

class Tuning {
 public:
  static constexpr int most_threads = 512;

  explicit Tuning(std::string model = {}) : model_(std::move(model)) {}
  /// Throws Error, naming `source` and the line, if the text is not a table.
  static Tuning parse(const std::string& text, const std::string& source);
  /// Also throws if the file cannot be read, or is for another model.
  static Tuning load(const std::string& path, const std::string& model);
  /// The table in configs/tuning that the build found for this model, or else an empty one.
  static Tuning shipped(const std::string& model);

  /// From the row with the lowest limit that is at least `size`. Nothing, or a row of `default`, leaves the choice to
  /// the kernel.
  std::optional<Launch> find(std::string_view kernel, std::string_view type, int size) const;
  void set(std::string_view kernel, std::string_view type, int size_limit, const Launch& launch);
  /// Like set(), but also adds a row that leaves the sizes below `lowest` as they were. No launch means the default.
  void set_range(std::string_view kernel, std::string_view type, int lowest, int size_limit,
                 const std::optional<Launch>& launch);
  std::string text() const;

 private:
  void set_row(std::string_view kernel, std::string_view type, int size_limit, const std::optional<Launch>& launch);

  std::string model_;
  /// By the places of the kernel and the type in their lists, and the limit.
  std::map<std::tuple<int, int, int>, std::optional<Launch>> rows_;
};

}  // namespace sheaf
