// Lets a rank whose own work has failed still take part in the messages that its neighbours wait for.
#pragma once

#include <exception>

#include "mpi/communicator.hpp"

namespace sheaf {

class DeferredError {
 public:
  /// Runs `work`, unless earlier work has thrown.
  template <class Work>
  void attempt(const Work& work) noexcept {
    try {
      if (!error_) work();
    } catch (...) {
      error_ = std::current_exception();
    }
  }

  /// Collective. As Communicator::together().
  void raise(const Communicator& ranks) const {
    ranks.together([&] {
      if (error_) std::rethrow_exception(error_);
    });
  }

 private:
  std::exception_ptr error_;
};

}  // namespace sheaf
