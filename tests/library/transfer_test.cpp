#include <cstring>

#include "kernels/backend/helper_threads.hpp"
#include "kernels/backend/host_threads.hpp"
#include "kernels/backend/staging_device.hpp"
#include "tests/library/support.hpp"

namespace sheaf::test {
namespace {

/// Runs its queue as late as it may, so that a buffer which is used again too soon spoils the data.
class LateDevice final : public StagingDevice {
 public:
  LateDevice(int threads, bool can_pin) : StagingDevice({}, threads), can_pin_(can_pin) {}
  ~LateDevice() override {
    close();
    free_buffers();
  }
  void fence() override {
    for (const auto& work : std::exchange(queue_, {})) work();
  }
  int direct_copies = 0;

 private:
  bool owns(const void* pointer) const {
    return std::ranges::any_of(blocks_, [&](const std::vector<char>& block) {
      return std::less_equal<const void*>()(block.data(), pointer) &&
             std::less<const void*>()(pointer, block.data() + block.size());
    });
  }
  Route route(const void* to, const void* from) const override {
    return owns(to) == owns(from) ? Route::direct : owns(to) ? Route::from_pageable : Route::to_pageable;
  }
  void copy_directly(void* to, const void* from, std::size_t bytes) override {
    ++direct_copies;
    queue_.emplace_back([=] { std::memcpy(to, from, bytes); });
  }
  void* obtain(const char* /*label*/, std::size_t bytes, Memory memory) override {
    return memory == Memory::pinned && !can_pin_ ? nullptr : blocks_.emplace_back(bytes).data();
  }
  void give_back(void* /*pointer*/, Memory /*memory*/) noexcept override {}

  bool can_pin_;
  std::vector<std::vector<char>> blocks_;
  std::vector<std::function<void()>> queue_;
};

/// Queues copies that depend on each other, of odd sizes and places, with one fence at the end.
void expect_ordered_copies(Device& where, std::size_t bytes) {
  std::vector<std::uint32_t> words(bytes / 2 + 1);
  for (std::size_t k = 0; k < words.size(); ++k) words[k] = std::uint32_t(k) * 2654435761U;
  const char* const first = reinterpret_cast<const char*>(words.data()) + 1;
  const char* const second = first + bytes;
  const Array<char> one(where, "test", bytes);
  const Array<char> other(where, "test", bytes + 3);
  std::vector<char> back(2 * bytes + 1, 7);
  where.copy(one.data(), first, bytes);
  where.copy(other.data() + 3, one.data(), bytes);
  where.copy(one.data(), second, bytes);
  where.copy(back.data(), other.data() + 3, bytes);
  where.copy(back.data() + bytes, one.data(), bytes);
  where.copy(one.data(), first, bytes);
  where.fence();
  EXPECT_EQ(std::memcmp(back.data(), first, 2 * bytes), 0) << bytes;
  EXPECT_EQ(back.back(), 7);
}

constexpr std::size_t least = StagingDevice::least_staged_bytes;

TEST(Transfer, LargeCopiesKeepTheirOrder) {
  for (const std::size_t bytes : {5 * least + 11, 5 * least, least, least - 1}) expect_ordered_copies(device(), bytes);
}

TEST(Transfer, BuffersAreNotReusedWhileTheyCross) {
  const auto late = std::make_shared<LateDevice>(3, true);
  for (const std::size_t bytes : {5 * least + 11, 5 * least, 2 * least + 1, least}) expect_ordered_copies(*late, bytes);
  EXPECT_GT(late->direct_copies, 4 * 6);
}

TEST(Transfer, CopiesGoDirectlyWithOneCoreOrNoPinnedMemory) {
  for (const bool can_pin : {false, true}) {
    const auto late = std::make_shared<LateDevice>(can_pin ? 1 : 2, can_pin);
    expect_ordered_copies(*late, 6 * least);
    EXPECT_EQ(late->direct_copies, 6);
  }
  EXPECT_EQ(copy_thread_count({.node_ranks = 1 << 20}), 1);
}

TEST(HelperThreads, RunEachRangeOnceEvenWhenNested) {
  const auto helpers = HelperThreads::enlist(3);
  EXPECT_GT(host_thread_count(), 1);
  constexpr Offset side = 300;
  std::vector<int> visits(side * side);
  constexpr int rounds = 20;
  for (int round = 0; round < rounds; ++round) {
    for_each_range("test", side, 1, [&](Offset row, Offset /*end*/) {
      for_each_range("test", side, 7, [&](Offset begin, Offset end) {
        for (Offset k = begin; k < end; ++k) ++visits[row * side + k];
      });
    });
  }
  EXPECT_EQ(std::ranges::count(visits, rounds), side * side);
}

TEST(HelperThreads, PassOnAnExceptionAndStayUsable) {
  HelperThreads helpers(3);
  std::vector<int> visits(1000);
  const auto fail = [](Offset task) {
    if (task % 100 == 99) throw std::bad_alloc();
  };
  EXPECT_THROW(helpers.run(std::ssize(visits), HostTask(&fail)), std::bad_alloc);
  const auto visit = [&](Offset task) { ++visits[task]; };
  helpers.run(std::ssize(visits), HostTask(&visit));
  EXPECT_EQ(std::ranges::count(visits, 1), std::ssize(visits));
}

}  // namespace
}  // namespace sheaf::test
