// Says on standard error how far a long run has come.
#pragma once

#include <chrono>
#include <cstdio>
#include <string>

namespace sheaf::bench {

class Progress {
 public:
  explicit Progress(std::size_t steps) : steps_(steps) {}

  void begin(const std::string& step) {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
    std::fflush(stdout);  // The last step's results come first.
    std::fprintf(stderr, "[%zu of %zu, at %.0f s] %s\n", ++begun_, steps_, elapsed.count(), step.c_str());
  }

 private:
  std::size_t steps_;
  std::size_t begun_ = 0;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace sheaf::bench
