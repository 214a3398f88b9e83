#include "tests/allocation/trials.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <random>

#include "kernels/backend/error.hpp"
#include "plugin/runtime.hpp"
#include "tests/allocation/heap.hpp"

namespace sheaf::test {
namespace {

constexpr unsigned patience_in_seconds = 60;

/// Of a fixed size, as it is written while allocations fail.
using Text = std::array<char, 512>;

void write_into(Text& text, const char* message) { std::snprintf(text.data(), text.size(), "%s", message); }

/// The trial in progress, for the watchdog.
Text present{};
Text first_message{};

void give_up(int /*signal*/) {
  const auto say = [](const char* text) { return write(STDERR_FILENO, text, std::strlen(text)); };
  say("hung: ");
  say(present.data());
  _exit(say("\n") > 0 ? 1 : 2);
}

PetscInt option(const char* name, PetscInt otherwise) {
  ok(PetscOptionsGetInt(nullptr, nullptr, name, &otherwise, nullptr));
  return otherwise;
}

PetscErrorCode keep_first_message(MPI_Comm, int, const char*, const char*, PetscErrorCode code, PetscErrorType type,
                                  const char* message, void*) {
  if (type == PETSC_ERROR_INITIAL && message != nullptr && first_message[0] == '\0') write_into(first_message, message);
  return code;
}

struct Outcome {
  PetscErrorCode code;
  bool was_refused;
  /// Whether all later allocations failed too, so that no message could be put together.
  bool was_starved;
  Text message;
  /// Of PETSc's next message. Ranks differ in it if they have not made the same objects.
  int tag = 0;
};

Outcome call_armed(const std::function<PetscErrorCode()>& call) {
  Faults& plan = faults();
  first_message = {};
  ok(PetscPushErrorHandler(keep_first_message, nullptr));
  plan.is_armed = true;
  const PetscErrorCode code = call();
  plan.is_armed = false;
  ok(PetscPopErrorHandler());
  Outcome outcome{code, plan.count > plan.first, plan.end == Faults::never, first_message};
  MPI_Comm inner = MPI_COMM_NULL;
  ok(PetscCommDuplicate(PETSC_COMM_WORLD, &inner, &outcome.tag));
  ok(PetscCommDestroy(&inner));
  if (outcome.was_refused) plan.first = Faults::never;
  return outcome;
}

bool on_any_rank(bool condition) {
  const int own = condition ? 1 : 0;
  return std::ranges::max(from_all_ranks(&own, 1)) != 0;
}

std::vector<std::int64_t> choose(std::int64_t count, std::int64_t most, unsigned seed) {
  std::vector<std::int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  if (most == 0 || most >= count) return numbers;
  std::ranges::shuffle(numbers, std::mt19937(seed));
  numbers.resize(most);
  return numbers;
}

}  // namespace

void Trial::attempt(const std::function<PetscErrorCode()>& call, Kind kind) {
  const Outcome own = call_armed(call);
  const std::vector<Outcome> all = from_all_ranks(&own, 1);
  const auto refused = std::ranges::find_if(all, &Outcome::was_refused);
  EXPECT_EQ(own.tag, all[0].tag);
  const bool must_fail = refused != all.end() && refused->code != 0 && (kind != Kind::local || own.was_refused);
  const std::string message = own.message.data();
  EXPECT_EQ(own.code, must_fail ? PETSC_ERR_MEM : 0) << message;
  if (must_fail) {
    EXPECT_TRUE(contains(message, "out of memory") || contains(message, " bytes")) << message;
    EXPECT_TRUE(refused->was_starved || message.ends_with(refused->message.data())) << message;
  }
  if (must_fail || (refused != all.end() && kind == Kind::degrading)) ok(call());
}

void Trial::run(const std::function<void()>& call, Kind kind) {
  attempt(
      [&]() -> PetscErrorCode {
        try {
          call();
          return PetscErrorCode(0);
        } catch (const Error& error) {
          write_into(first_message, error.what());
          return error.cause() == Error::Cause::out_of_memory ? PETSC_ERR_MEM : PETSC_ERR_LIB;
        } catch (const std::bad_alloc&) {
          write_into(first_message, "out of memory");
          return PETSC_ERR_MEM;
        }
      },
      kind);
}

void Trial::repeat(const std::function<PetscErrorCode()>& call) {
  const Faults saved = std::exchange(faults(), {});
  EXPECT_EQ(call_armed(call).code, 0);
  EXPECT_EQ(std::exchange(faults(), saved).count, 0) << "a repeated call allocated";
}

void fail_each_allocation(const std::function<void(Trial&)>& scenario) {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  std::signal(SIGALRM, give_up);
  const auto run = [&](int victim, std::int64_t number, bool starves) {
    std::snprintf(present.data(), present.size(), "%s.%s, allocation %lld%s on rank %d", test.test_suite_name(),
                  test.name(), static_cast<long long>(number), starves ? " and all later" : "", victim);
    SCOPED_TRACE(present.data());
    faults() = {};
    if (rank() == victim) faults() = {.first = number, .end = starves ? Faults::never : number + 1};
    Trial trial;
    alarm(patience_in_seconds);
    scenario(trial);
    alarm(0);
    return trial.records();
  };
  // The first run makes what lasts as long as the process.
  run(-1, -1, false);
  const Values expected = run(-1, -1, false);
  const std::vector<std::int64_t> counts = from_all_ranks(&faults().count, 1);
  // Without poison, small operations may be left to PETSc.
  EXPECT_TRUE(std::ranges::max(counts) > 0 || !plugin::device().properties().poison);
  for (int victim = 0; victim < ranks(); ++victim) {
    const PetscInt share = (option("-faults", 0) + ranks() - 1) / ranks();
    for (const std::int64_t number : choose(counts[victim], share, option("-seed", 0) + victim)) {
      const std::int64_t blocks = live_blocks();
      const bool is_same = [&] {
        const Values actual = run(victim, number, (number + option("-seed", 0)) % 2 != 0);
        return actual.size() == expected.size() &&
               std::memcmp(actual.data(), expected.data(), actual.size() * sizeof(double)) == 0;
      }();
      const std::int64_t leaked = live_blocks() - blocks;
      EXPECT_TRUE(is_same) << present.data();
      EXPECT_LE(leaked, 0) << present.data();
      if (on_any_rank(testing::Test::HasFailure())) return;
    }
  }
}

}  // namespace sheaf::test
