// sheaf-mutate READER COUNT FOLDER: checks a reader on seeded mutations of its samples, and prints how many it accepts.
// The samples, and an input that breaks a property, are left in FOLDER.
#include <array>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <random>

#include "tests/fuzz/readers.hpp"

namespace {

using namespace std::string_view_literals;

constexpr std::array words{"\n"sv,
                           "\r"sv,
                           " "sv,
                           "#"sv,
                           "%"sv,
                           "-"sv,
                           "0"sv,
                           "1"sv,
                           "nan"sv,
                           "1e999"sv,
                           "2147483647"sv,
                           "4294967297"sv,
                           "\0"sv,
                           "\xc2\xa0"sv,
                           "\x7f\xff\xff\xff"sv,
                           "\xff\xff\xff\xff"sv};

void mutate(std::string& bytes, const std::string& donor, std::mt19937& random) {
  const std::size_t place = random() % (bytes.size() + 1);
  const std::size_t length = 1 + random() % 12;
  const std::string_view word = words[random() % words.size()];
  switch (random() % 6) {
    case 0:
      bytes.replace(place, 1, 1, static_cast<char>(random()));
      break;
    case 1:
      bytes.replace(place, word.size(), word);
      break;
    case 2:
      bytes.insert(place, word);
      break;
    case 3:
      bytes.erase(place, length);
      break;
    case 4:
      bytes.insert(place, donor, random() % donor.size(), length);
      break;
    default:
      bytes.resize(place);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw std::invalid_argument("usage: sheaf-mutate READER COUNT FOLDER");
  const auto [name, check, samples] = sheaf::fuzz::reader_called(argv[1]);
  const std::filesystem::path folder = argv[3];
  create_directories(folder);
  for (std::size_t sample = 0; sample < samples.size(); ++sample) {
    std::ofstream(folder / ("sample" + std::to_string(sample)), std::ios::binary) << samples[sample];
    if (!check(samples[sample])) throw std::logic_error("sample " + std::to_string(sample) + " is refused");
  }
  std::mt19937 random(1);
  int accepted = 0;
  for (int left = std::stoi(argv[2]); left > 0; --left) {
    std::string bytes = samples[random() % samples.size()];
    do mutate(bytes, samples[random() % samples.size()], random);
    while (random() % 2 == 0);
    try {
      accepted += check(bytes) ? 1 : 0;
    } catch (...) {
      std::ofstream(folder / "failure", std::ios::binary) << bytes;
      throw;
    }
  }
  std::cout << accepted << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
