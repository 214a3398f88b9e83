// Each thread of a team is a fibre that runs until it must wait, so a missing barrier shows as a wrong result.
#include <algorithm>
#include <boost/context/fiber.hpp>
#include <vector>

#include "kernels/backend/error.hpp"
#include "kernels/backend/host_memory_device.hpp"
#include "kernels/backend/open.hpp"
#include "kernels/backend/team.hpp"

namespace sheaf {
namespace gpu {

class Scheduler {
 public:
  struct Gate {
    int waiting = 0;
    Offset openings = 0;
  };

  void run(const char* label, const std::function<void(const Team&)>& body) {
    scratch.assign(divide_up(shape.scratch_bytes, sizeof(Scalar)), std::numeric_limits<Scalar>::quiet_NaN());
    mailbox.resize(shape.threads);
    lane_gates.assign(shape.threads / lanes, Gate{});
    team_gate = Gate{};
    while (std::ssize(stacks_) < shape.threads) stacks_.emplace_back(new char[stack_bytes]);
    waits_.assign(shape.threads, Wait{&closed_, closed_.openings - 1});
    int unfinished = shape.threads;
    for (int rank = 0; rank < shape.threads; ++rank) {
      fibres_.emplace_back(std::allocator_arg, KeptStack{stacks_[rank].get()}, [&, rank](Fibre&& previous) {
        fibres_[previous_] = std::move(previous);
        body(Team(*this, rank));
        --unfinished;
        waits_[rank] = {&closed_, closed_.openings};
        previous_ = rank;
        return std::move(fibres_[next_after(rank)]);
      });
    }
    fibres_.emplace_back();
    hand_over(shape.threads, 0);
    fibres_.clear();
    if (unfinished > 0) throw Error(Error::Cause::device, std::string(label) + ": not all reach a barrier");
  }

  void wait(int rank, Gate& gate, int expected) {
    waits_[rank] = {&gate, gate.openings};
    if (++gate.waiting == expected) {
      gate = {0, gate.openings + 1};
    } else {
      hand_over(rank, next_after(rank));
    }
  }

  TeamShape shape;
  int index = 0;
  std::vector<Scalar> scratch;
  std::vector<const void*> mailbox;
  std::vector<Gate> lane_gates;
  Gate team_gate;

 private:
  using Fibre = boost::context::fiber;
  /// Not a power of two, or the tops of all the stacks would compete for the same sets of the cache.
  static constexpr std::size_t stack_bytes = (64 << 10) + 560;
  struct KeptStack {
    char* memory;
    boost::context::stack_context allocate() const { return {stack_bytes, memory + stack_bytes}; }
    void deallocate(boost::context::stack_context& /*stack*/) const {}
  };

  /// A thread can go on once the gate has opened again.
  struct Wait {
    const Gate* gate;
    Offset openings;
  };

  /// The next thread in turn that can go on; or if there is none, the caller of run().
  int next_after(int rank) const {
    for (int tried = 0; tried < shape.threads; ++tried) {
      if (++rank == shape.threads) rank = 0;
      if (waits_[rank].gate->openings != waits_[rank].openings) return rank;
    }
    return shape.threads;
  }

  /// Switches take most of the emulator's time, so they go straight from one thread to the next.
  void hand_over(int from, int to) {
    previous_ = from;
    Fibre previous = std::move(fibres_[to]).resume();
    fibres_[previous_] = std::move(previous);
  }

  std::vector<std::unique_ptr<char[]>> stacks_;
  /// One for each thread, and then the caller of run().
  std::vector<Fibre> fibres_;
  std::vector<Wait> waits_;
  Gate closed_;
  int previous_ = 0;
};

int Team::index() const { return scheduler_.index; }
int Team::count() const { return static_cast<int>(scheduler_.shape.teams); }
int Team::size() const { return scheduler_.shape.threads; }
Scalar* Team::scratch() const { return scheduler_.scratch.data(); }
void Team::barrier() const { scheduler_.wait(rank_, scheduler_.team_gate, size()); }
void Team::lane_barrier() const { scheduler_.wait(rank_, scheduler_.lane_gates[rank_ / lanes], lanes); }

const void* const* Team::post(const void* value, int first) const {
  scheduler_.mailbox[rank_] = value;
  lane_barrier();
  return &scheduler_.mailbox[first];
}

void emulate_teams(const char* label, TeamShape shape, int max_threads, const std::function<void(const Team&)>& body) {
  if (shape.teams == 0) return;
  if (shape.threads > max_threads || shape.threads % lanes != 0 ||
      shape.scratch_bytes > DeviceProperties{}.scratch_bytes) {
    throw Error(Error::Cause::device, std::string(label) + ": no GPU could launch this shape");
  }
  static Scheduler scheduler;
  scheduler.shape = shape;
  for (scheduler.index = 0; scheduler.index < shape.teams; ++scheduler.index) scheduler.run(label, body);
}

}  // namespace gpu

std::shared_ptr<Device> open_gpu(const DeviceRequest& request, std::string& /*why_not*/) {
  start_kokkos(request);
  return std::make_shared<HostMemoryDevice>(
      DeviceProperties{DeviceKind::gpu, "emulated GPU", gpu::lanes, 1, request.poison, "emulated GPU"});
}

}  // namespace sheaf
