// Tuning tables: how they are read, and that no table can change an answer.
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "tests/dense/checks.hpp"
#include "tests/library/support.hpp"

namespace sheaf::test {
namespace {

const std::string heading = "format 1\ndevice Some GPU\n";

std::array<int, 3> found(const Tuning& table, const char* kernel, const char* type, int size) {
  const Launch launch = table.find(kernel, type, size).value_or(Launch{-1, -1, -1});
  return {launch.lanes, launch.threads, launch.panel};
}
constexpr std::array no_row{-1, -1, -1};

TEST(TuningTables, GiveTheRowWithTheLowestLimitThatFits) {
  const Tuning table = Tuning::parse(heading + "lu double 32 16 64 8\nlu double 8 4 128 0\ngemm float 9 1 32 2", "t");
  EXPECT_EQ(found(table, "lu", "double", 0), (std::array{4, 128, 0}));
  EXPECT_EQ(found(table, "lu", "double", 8), (std::array{4, 128, 0}));
  EXPECT_EQ(found(table, "lu", "double", 9), (std::array{16, 64, 8}));
  EXPECT_EQ(found(table, "lu", "double", 33), no_row);
  EXPECT_EQ(found(table, "lu", "float", 1), no_row);
  EXPECT_EQ(found(table, "gemm", "float", 10), no_row);
  EXPECT_EQ(found(table, "copy", "float", 1), no_row);
}

TEST(TuningTables, ReadAlikeFromAnyEditor) {
  const std::string plain = Tuning::parse(heading + "lu complex_double 8 4 128 0\n", "t").text();
  for (const char* text : {"format 1\r\ndevice Some GPU\r\n\r\nlu complex_double 8 4 128 0\r\n",
                           "format 1\ndevice Some GPU\n# A note\rlu complex_double 8 4 128 0\r",
                           "\xEF\xBB\xBF# A note\n FORMAT 1 # here\nDevice\tSome   GPU\nLU Complex_Double 8 4 128 0#x"})
    EXPECT_EQ(Tuning::parse(text, "t").text(), plain);
}

TEST(TuningTables, LetARangeReplaceTheRowsWithinIt) {
  Tuning table("model");
  table.set("lu", "double", 20, {2, 32, 4});
  table.set_range("lu", "double", 17, 24, Launch{8, 64, 0});
  EXPECT_EQ(table.find("lu", "double", 16).value_or(Launch{}).lanes, 2);
  EXPECT_EQ(table.find("lu", "double", 18).value_or(Launch{}).lanes, 8);
}

TEST(TuningTables, SurviveBeingWrittenAndRead) {
  Tuning table("Some GPU (80 GB)");
  table.set("band_solve", "complex_float", std::numeric_limits<int>::max(), {512, 512, 1024});
  table.set("copy", "float", 0, {1, 1, 0});
  const Tuning again = Tuning::parse(table.text(), "t");
  EXPECT_EQ(again.text(), table.text());
  EXPECT_EQ(found(again, "band_solve", "complex_float", 1 << 30), (std::array{512, 512, 1024}));
  EXPECT_EQ(found(again, "copy", "float", 0), (std::array{1, 1, 0}));
}

TEST(TuningTables, NameTheFileAndLineOfEachFault) {
  const std::vector<std::array<std::string, 3>> faults{
      {"", "1", "ends before"},
      {"format 1\n", "1", "ends before"},
      {"\n{\"format\": 1}", "2", "format 1"},
      {"format 2\n", "1", "'format 1', not 'format 2'"},
      {std::string("\xff\xfe#\0", 4), "1", "UTF-16"},
      {heading + "\x1b" + std::string(999, 'u') + " double 8 4 128 0", "3", "'\\x1b" + std::string(39, 'u') + "...'"},
      {"format 1 2\ndevice x\n", "1", "format 1"},
      {"format 1\nlu double 8 4 128 0\n", "2", "device"},
      {"format 1\ndevice\n", "2", "device"},
      {heading + "ul double 8 4 128 0", "3", "no kernel called 'ul'"},
      {heading + "# A note\n\nlu half 8 4 128 0", "5", "no type called 'half'"},
      {heading + "lu double 8 4 128", "3", "four whole numbers"},
      {heading + "lu double 8 4 128 0 1", "3", "four whole numbers"},
      {heading + "lu double 8 4 128 0.5", "3", "four whole numbers"},
      {heading + "lu double 8 4 many 0", "3", "four whole numbers"},
      {heading + "lu double 99999999999 4 128 0", "3", "four whole numbers"},
      {heading + "lu double -1 4 128 0", "3", "not negative"},
      {heading + "lu double 8 3 128 0", "3", "powers of two"},
      {heading + "lu double 8 0 128 0", "3", "powers of two"},
      {heading + "lu double 8 4 1024 0", "3", "powers of two"},
      {heading + "lu double 8 4 128 -1", "3", "panel"},
      {heading + "lu double 8 4 128 1025", "3", "panel"},
      {heading + "lu double 8 4 128 0\r\nLU double 8 2 64 0", "4", "earlier row"}};
  for (const auto& fault : faults) {
    const std::string message = error_of([&] { Tuning::parse(fault[0], "my.table"); });
    EXPECT_TRUE(message.starts_with("my.table:" + fault[1] + ": ")) << fault[0] << " gave " << message;
    EXPECT_PRED_FORMAT2(testing::IsSubstring, fault[2], message) << fault[0];
  }
}

TEST(TuningTables, LoadOnlyForTheirOwnDevice) {
  const std::string path = testing::TempDir() + "sheaf-tuning-" + std::to_string(getpid());
  const auto refusal = [](const std::string& from, const char* model) {
    return error_of([&] { Tuning::load(from, model); });
  };
  EXPECT_EQ(refusal(path, "Some GPU"), path + ": the tuning table cannot be read");
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "cannot be read", refusal(testing::TempDir(), "Some GPU"));
  std::ofstream(path) << heading << "qr float 5 2 64 4\n";
  EXPECT_EQ(found(Tuning::load(path, "some gpu"), "qr", "float", 5), (std::array{2, 64, 4}));
  EXPECT_EQ(refusal(path, "Other"), path + ": the table is for 'Some GPU', but the device is 'Other'");
  std::ofstream(path, std::ios::app) << "qr\n";
  EXPECT_TRUE(refusal(path, "Some GPU").starts_with(path + ":4: "));
  std::ofstream(path) << heading << std::string(1 << 20, '\n');
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "1 MiB", refusal(path, "Some GPU"));
  std::filesystem::remove(path);
  EXPECT_EQ(found(Tuning::shipped("Some GPU"), "lu", "double", 8), no_row);
}

/// While it lives, the device's table holds one launch for everything.
class Forced {
 public:
  Forced(Type type, const Launch& launch)
      : before_(std::exchange(device().tuning(), Tuning())),
        trace_(__FILE__, __LINE__,
               testing::Message() << "lanes " << launch.lanes << ", threads " << launch.threads << ", panel "
                                  << launch.panel) {
    for (const char* kernel :
         {"copy", "gemm", "solve", "trsm", "lu", "cholesky", "qr", "qr_solve", "band", "band_solve"})
      device().tuning().set(kernel, name_of(type), std::numeric_limits<int>::max(), launch);
  }
  ~Forced() { device().tuning() = before_; }

 private:
  Tuning before_;
  testing::ScopedTrace trace_;
};

TEST(AnyLaunch, GivesRightAnswers) {
  seed_entries(5);
  constexpr std::array panels{0, 1, 2, 3, 8, 16, 1024};
  int turn = 0;
  for (int lanes = 1; lanes <= Tuning::most_threads; lanes *= 2) {
    for (int threads = 1; threads <= Tuning::most_threads; threads *= 2) {
      ++turn;
      const Type type = all_types.at((turn + turn / 10) % 4);
      const Forced forced(type, {lanes, threads, panels.at(turn % 7)});
      const Group group{.rows = 7 + turn % 13,
                        .depth = 1 + turn % 4,
                        .count = lanes < 64 ? 9 : 3,
                        .in = all_layouts.at(turn / 3 % 6),
                        .op = all_ops.at(turn / 2 % 3),
                        .beta = 1};
      for (const auto check : all_checks) check(type, {group});
    }
  }
}

/// With a panel of 0, the lanes choose among the kernels that hold a member in registers.
TEST(AnyLaunch, InRegistersGivesRightAnswers) {
  seed_entries(6);
  int turn = 0;
  for (const Type type : all_types) {
    for (int lanes = 1; lanes <= Tuning::most_threads; lanes *= 2) {
      for (const int n : {1, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 40, 48, 56, 64, 80, 96, 104, 128, 144, 160}) {
        if (n > 5 * lanes || (n > 3 && 4 * n < lanes) || (!device().is_gpu() && lanes > 8)) continue;
        if (n > 64 && (lanes < 128 || type != Type::real64) && lanes != 32) continue;
        const Forced forced(type, {lanes, 1 << ++turn % 10, 0});
        check_lu(type, {{.rows = n,
                         .depth = 1 + turn % 2,
                         .count = n > 32 ? 1 : 1 + 40 / lanes,
                         .in = all_layouts.at(turn % 6),
                         .op = all_ops.at(turn / 2 % 3),
                         .pivots = turn % 7 != 0}});
      }
    }
  }
  const Forced widest(Type::real64, {Tuning::most_threads, Tuning::most_threads, 0});
  check_lu(Type::real64, {{.rows = 143, .count = 2}});
}

}  // namespace
}  // namespace sheaf::test
