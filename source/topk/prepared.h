// TopK as a prepared call, which serves any later call with the same settings and layouts.
#pragma once

#include <optional>

#include "core/prepared_call.h"
#include "topk/call.h"

namespace kbest::topk {

class Prepared {
public:
    // Checks and plans, and makes the new outputs. The context must last until the run.
    Prepared(const Operands& operands, const Settings& settings, const Context& context);

    // Does the same for a call that differs from the prepared one only in its addresses and its context, with
    // no checks but theirs. Returns false for any other call.
    bool Adopt(const Operands& operands, const Settings& settings, const Context& context);

    void Run();

    // The work, for the prepared call.
    void operator()(core::Stages& stages) const;

private:
    core::Placeholder input_;
    core::Placeholder values_;
    core::Placeholder index_;
    core::Placeholder lengths_;
    core::Placeholder status_;
    Call call_;
    mutable std::optional<core::Rows> rows_;  // absent if the result is empty
    core::PreparedCall prepared_;
};

// A decoder makes the same call at every step, and checking and planning it take longer than the rest of its
// time on the host, launches aside. So each thread keeps its last call prepared.
void RunPrepared(const Operands& operands, const Settings& settings, const Context& context);

}  // namespace kbest::topk
