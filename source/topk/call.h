// The checked arguments of a TopK, for the operator and for the explanation of its plan.
#pragma once

#include <kbest/topk.h>

#include <optional>

#include "core/rows.h"
#include "topk/problem.h"

namespace kbest::topk {

inline constexpr const char* kOperator = "TopK";

class Call : public core::Call {
public:
    // `index` may be null, or else `b` absent. The options must outlive the call.
    Call(const XTensor* a, std::optional<core::Target> b, core::Target index, int dim, std::int64_t k,
         const TopKOptions& options);

    [[nodiscard]] Problem ProblemOf(const core::Rows& rows) const;
    // The limits to plan for, or null for the CPU.
    [[nodiscard]] const DeviceLimits* Limits() const;
    // `gpu` is null for the CPU.
    [[nodiscard]] TopKPlan Explain(const DeviceLimits* gpu) const;

    // That the call's GPU can run what is planned for the options' limits.
    void RequireLimitsFit() const;

private:
    const TopKOptions& options_;
};

// That the limits describe some GPU.
void CheckLimits(const DeviceLimits& limits);

}  // namespace kbest::topk
