// sheaf-tune: searches for the fastest launches on the device at hand, and writes them as a tuning table.
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <map>
#include <set>
#include <span>
#include <sstream>

#include "benchmarks/progress.hpp"
#include "benchmarks/tune/search.hpp"
#include "kernels/backend/error.hpp"

namespace sheaf::tune {
namespace {

namespace fs = std::filesystem;

constexpr const char* usage =
    "Usage: sheaf-tune [-sheaf_device auto|cpu|gpu] [-kernels LIST] [-types LIST] [-sizes LIST] [-count MEMBERS]\n"
    "                  [-output FILE] [-verbose]\n"
    "Lists are separated by commas. By default every kernel is tuned in double, at its standard sizes, and the table\n"
    "is configs/tuning/MODEL.txt. Rows of that file that are not measured are kept.\n"
    "  kernel: lu, solve, trsm, gemm, cholesky, qr, qr_solve, band, band_solve, or on a GPU copy\n"
    "  type:   float, double, complex_float or complex_double\n";

class Options {
 public:
  explicit Options(std::span<char*> words) {
    const std::set<std::string> flags{"-verbose", "-help", "--help", "-h"};
    const std::set<std::string> valued{"-sheaf_device", "-kernels", "-types", "-sizes", "-count", "-output"};
    for (std::size_t k = 0; k < words.size(); ++k) {
      const std::string name = words[k];
      if (!flags.contains(name) && !valued.contains(name)) reject("there is no option '" + name + "'; try -help");
      if (valued.contains(name) && (++k == words.size() || *words[k] == '\0')) reject(name + " needs a value");
      values_[name] = words[k];
    }
  }

  bool has(const std::string& name) const { return values_.contains(name); }
  std::string text(const std::string& name, const std::string& otherwise = {}) const {
    return has(name) ? values_.at(name) : otherwise;
  }
  std::vector<std::string> list(const std::string& name, const std::string& otherwise = {}) const {
    std::vector<std::string> items;
    std::istringstream words(text(name, otherwise));
    while (std::getline(words, items.emplace_back(), ',')) {
    }
    items.pop_back();
    return items;
  }

 private:
  std::map<std::string, std::string> values_;
};

DeviceKind device_kind(const std::string& name) {
  if (name != "auto" && name != "cpu" && name != "gpu") reject("-sheaf_device is auto, cpu or gpu, not '" + name + "'");
  return name == "auto" ? DeviceKind::automatic : name == "cpu" ? DeviceKind::cpu : DeviceKind::gpu;
}

std::vector<Kernel> chosen_kernels(const Options& options, const Device& device) {
  const std::vector<Kernel> all = kernels_of(device);
  std::vector<Kernel> chosen;
  for (const std::string& name : options.list("-kernels")) {
    const auto found = std::ranges::find(all, name, &Kernel::name);
    if (found == all.end()) reject("there is no kernel called '" + name + "' to tune on this device; try -help");
    chosen.push_back(*found);
  }
  return chosen.empty() ? all : chosen;
}

std::string default_path(const std::string& model) {
  std::string slug;
  for (const unsigned char letter : model) {
    if (std::isalnum(letter) != 0) slug += static_cast<char>(std::tolower(letter));
    if (std::isalnum(letter) == 0 && !slug.ends_with('-')) slug += '-';
  }
  return "configs/tuning/" + slug + ".txt";
}

/// Readers see the old table or the new one, never a part.
void save(const Tuning& table, const fs::path& path) {
  const fs::path temporary = path.string() + ".part" + std::to_string(getpid());
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  std::ofstream file(temporary);
  file << table.text();
  file.close();
  if (file) fs::rename(temporary, path, error);
  if (file && !error) return;
  fs::remove(temporary, error);
  reject("cannot write " + path.string());
}

/// The smallest size that a measurement at `size` may stand for.
int lowest_size(const Kernel& kernel, int size) {
  const auto step = std::ranges::lower_bound(kernel.sizes, size);
  if (step == kernel.sizes.end()) return std::max(kernel.sizes.back(), size * 3 / 4) + 1;
  return step == kernel.sizes.begin() ? 1 : step[-1] + 1;
}

/// Returns whether every result that it checked was right.
bool tune_kernel(const Search& search, const std::set<int>& sizes, Tuning& table, const fs::path& path,
                 bench::Progress& progress) {
  const std::string& kernel = search.kernel.name;
  bool right = true;
  int previous = 0;
  for (const int size : sizes) {
    progress.begin(kernel + ' ' + search.type.name + ' ' + std::to_string(size));
    const Finding found = find_launch(search, std::max(previous + 1, lowest_size(search.kernel, size)), size);
    std::cout << kernel << ' ' << search.type.name << ' ' << found.lowest_size << ".." << size << ": "
              << describe(found.launch);
    if (!found.right) std::cout << " gave a WRONG result, so the default stays";
    if (found.right && found.launch) std::cout << ", " << std::fixed << std::setprecision(2) << 1 / found.ratio << "x";
    std::cout << std::endl;
    table.set_range(kernel, search.type.name, found.lowest_size, size, found.right ? found.launch : std::nullopt);
    save(table, path);
    right = right && found.right;
    previous = size;
  }
  return right;
}

bool tune(const Options& options) {
  std::vector<bench::NumberType> types;
  for (const std::string& name : options.list("-types", "double")) types.push_back(bench::NumberType::called(name));
  std::set<int> sizes;
  for (const std::string& size : options.list("-sizes"))
    sizes.insert(bench::whole_number(size, 1, 4096, "-sizes takes numbers"));
  const int count =
      options.has("-count") ? bench::whole_number(options.text("-count"), 1, 1 << 26, "-count takes a number") : 0;

  const std::shared_ptr<Device> device = open_device({device_kind(options.text("-sheaf_device", "auto"))});
  const std::vector<Kernel> kernels = chosen_kernels(options, *device);
  const DeviceProperties& properties = device->properties();
  const std::string& model = properties.model;
  const fs::path path = fs::weakly_canonical(fs::absolute(options.text("-output", default_path(model))));
  Tuning table = fs::exists(path) ? Tuning::load(path, model) : Tuning::shipped(model);
  save(table, path);
  std::cout << "Tuning " << model << " into " << path.string() << std::endl;

  const auto sizes_of = [&](const Kernel& kernel) {
    return sizes.empty() ? std::set<int>(kernel.sizes.begin(), kernel.sizes.end()) : sizes;
  };
  std::size_t searches = 0;
  for (const Kernel& kernel : kernels) searches += types.size() * sizes_of(kernel).size();
  bench::Progress progress(searches);
  bool right = true;
  for (const Kernel& kernel : kernels) {
    for (const bench::NumberType& type : types) {
      const Search search{*device, kernel, type, count, options.has("-verbose") ? &std::cout : nullptr};
      right = tune_kernel(search, sizes_of(kernel), table, path, progress) && right;
    }
  }
  return right;
}

}  // namespace
}  // namespace sheaf::tune

int main(int argc, char** argv) {
  using namespace sheaf::tune;
  bool right = true;
  try {
    const Options options(std::span(argv, argc).subspan(1));
    if (options.has("-help") || options.has("--help") || options.has("-h")) {
      std::cout << usage;
    } else {
      right = tune(options);
    }
  } catch (const std::exception& error) {
    std::cerr << "sheaf-tune: " << error.what() << '\n';
    right = false;
  }
  sheaf::stop_kokkos();
  return right ? 0 : 1;
}
