#include "solvers/krylov/supervision.hpp"

#include "kernels/backend/error.hpp"

namespace sheaf {

Verdict Supervision::ask(Index member, const MemberProgress& progress) {
  if (thrown_) return Verdict::diverged;
  try {
    if (logger_) logger_(members_.list[member], progress);
    return rule_ ? rule_(members_.list[member], progress) : Verdict::proceed;
  } catch (...) {
    thrown_ = std::current_exception();
    return Verdict::diverged;
  }
}

Supervisor Supervision::supervisor(const MemberResult* results, int earlier_iterations, bool on_all_ranks) {
  if (!rule_ && !logger_) return {};
  return [this, results, earlier_iterations, on_all_ranks](std::span<MemberNews> news) {
    std::vector<Scalar> shared(members_.spanning);
    for (MemberNews& item : news) {
      MemberProgress progress = item.progress;
      progress.iterations += earlier_iterations;
      item.verdict = members_.leads(item.result) ? ask(item.result, progress) : Verdict::proceed;
      if (item.result < members_.spanning) shared[item.result] = static_cast<int>(item.verdict);
    }
    static_assert(static_cast<int>(Verdict::proceed) == 0);
    if (on_all_ranks) members_.sum_spanning(ranks_, shared);
    for (MemberNews& item : news) {
      if (item.result < members_.spanning) item.verdict = static_cast<Verdict>(static_cast<int>(shared[item.result]));
      if (item.verdict == Verdict::diverged) given_up_.insert(results + item.result);
    }
  };
}

void Supervision::check() const {
  if (!rule_ && !logger_) return;
  if (thrown_ && ranks_.size() == 1) std::rethrow_exception(thrown_);
  ranks_.together([&] {
    try {
      if (thrown_) std::rethrow_exception(thrown_);
    } catch (const Error&) {
      throw;
    } catch (const std::exception& exception) {
      reject(std::string("the stopping rule or the logger failed: ") + exception.what());
    } catch (...) {
      reject("the stopping rule or the logger failed");
    }
  });
}

}  // namespace sheaf
