// The checked arguments of a TopK, for the operator and for the explanation of its plan.
#pragma once

#include <kbest/topk.h>

#include <optional>

#include "core/rows.h"
#include "topk/problem.h"

namespace kbest::topk {

inline constexpr const char* kOperator = "TopK";

// All of a call but its tensors and its context.
struct Settings {
    Settings(int myDim, std::int64_t myK, const TopKOptions& options)
        : dim(myDim),
          k(myK),
          largest(options.largest),
          isSorted(options.isSorted),
          indexType(options.indexType),
          algorithm(options.algorithm),
          limits(options.limits) {}

    bool operator==(const Settings&) const = default;

    int dim;
    std::int64_t k;
    bool largest;
    bool isSorted;
    TENSOR_DATA_TYPE indexType;
    TopKAlgorithm algorithm;
    std::optional<DeviceLimits> limits;
};

// `index` may be null, or else `values` absent.
struct Operands {
    const XTensor* input;
    std::optional<core::Target> values;
    core::Target index;
    const XTensor* lengths;
    XTensor* status;
};

class Call : public core::Call {
public:
    Call(const Operands& operands, const Settings& settings, const Context& context);

    [[nodiscard]] const Settings& GetSettings() const { return settings_; }
    [[nodiscard]] Problem ProblemOf(const core::Rows& rows) const;
    // The limits to plan for, or null for the CPU.
    [[nodiscard]] const DeviceLimits* Limits() const;
    // `gpu` is null for the CPU.
    [[nodiscard]] TopKPlan Explain(const DeviceLimits* gpu) const;

    // That the call's GPU can run what is planned for the settings' limits.
    void RequireLimitsFit() const;

private:
    Settings settings_;
};

// That the limits describe some GPU.
void CheckLimits(const DeviceLimits& limits);

}  // namespace kbest::topk
