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

Supervisor Supervision::supervisor(const MemberResult* results, int earlier_iterations) {
  if (!rule_ && !logger_) return {};
  return [this, results, earlier_iterations](std::span<MemberNews> news) {
    std::vector<Offset> shared;
    for (MemberNews& item : news) {
      MemberProgress progress = item.progress;
      progress.iterations += earlier_iterations;
      item.verdict = members_.leads(item.result) ? ask(item.result, progress) : Verdict::proceed;
      if (item.result < members_.spanning) shared.push_back(static_cast<Offset>(item.verdict));
    }
    if (!shared.empty()) ranks_.maximum(shared);
    for (std::size_t k = 0; k < shared.size(); ++k) news[k].verdict = static_cast<Verdict>(shared[k]);
    for (const MemberNews& item : news) {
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
