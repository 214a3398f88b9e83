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
    callers_.resize(shape.threads);
    while (std::ssize(stacks_) < shape.threads) stacks_.emplace_back(new char[stack_bytes]);
    std::vector<Fibre> fibres;
    fibres.reserve(shape.threads);
    for (int rank = 0; rank < shape.threads; ++rank) {
      fibres.emplace_back(std::allocator_arg, KeptStack{stacks_[rank].get()}, [&, rank](Fibre&& caller) {
        callers_[rank] = std::move(caller);
        body(Team(*this, rank));
        ++progress_;
        return std::move(callers_[rank]);
      });
    }
    for (bool unfinished = true; unfinished;) {
      const Offset before = progress_;
      unfinished = false;
      for (Fibre& fibre : fibres) {
        if (fibre) fibre = std::move(fibre).resume();
        unfinished = unfinished || fibre;
      }
      if (progress_ == before) throw Error(Error::Cause::device, std::string(label) + ": not all reach a barrier");
    }
  }

  void wait(int rank, Gate& gate, int expected) {
    const Offset openings = gate.openings;
    ++progress_;
    if (++gate.waiting == expected) gate = {0, openings + 1};
    while (gate.openings == openings) callers_[rank] = std::move(callers_[rank]).resume();
  }

  TeamShape shape;
  int index = 0;
  std::vector<Scalar> scratch;
  std::vector<const void*> mailbox;
  std::vector<Gate> lane_gates;
  Gate team_gate;

 private:
  using Fibre = boost::context::fiber;
  static constexpr std::size_t stack_bytes = 64 << 10;
  struct KeptStack {
    char* memory;
    boost::context::stack_context allocate() const { return {stack_bytes, memory + stack_bytes}; }
    void deallocate(boost::context::stack_context& /*stack*/) const {}
  };

  std::vector<std::unique_ptr<char[]>> stacks_;
  std::vector<Fibre> callers_;
  Offset progress_ = 0;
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
