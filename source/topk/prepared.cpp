#include "topk/prepared.h"

#include <kbest/log.h>

#include <memory>

#include "core/faults.h"
#include "topk/stage.h"

namespace kbest::topk {
namespace {

void LogCall(const Call& call) {
    const XTensor& a = call.Input();
    const TopKPlan plan = call.Explain(call.Limits());
    Log(LogLevel::Debug, kOperator, ": ", DataTypeName(a.dataType), " ", a.ShapeString(), " on device ",
        a.devID, ", dim ", call.Dim(), ", k ", call.GetSettings().k, ": ", TopKAlgorithmName(plan.algorithm),
        " (", plan.kernel, "; ", plan.reason, "), ", plan.launch, ", ", plan.scratchBytes,
        " bytes of scratch");
}

XTensor* ValuesOf(const Operands& operands) { return operands.values ? operands.values->tensor : nullptr; }

// The call has made a new output in its placeholder. The caller gets it, and the placeholder only its layout.
void HandOver(core::Placeholder& placeholder, core::Target target) {
    if (!target.isNew) return;
    *target.tensor = std::move(*placeholder.Get());
    placeholder.Describe(target.tensor);
}

// The destructor of a global or of another thread-local object may still call TopK after this one has run.
thread_local bool hasDroppedLastCall = false;

struct LastCall {
    ~LastCall() { hasDroppedLastCall = true; }

    // It is on the heap, since static thread-local storage is taken from the stack of every thread.
    std::unique_ptr<std::optional<Prepared>> prepared = std::make_unique<std::optional<Prepared>>();
};

}  // namespace

Prepared::Prepared(const Operands& operands, const Settings& settings, const Context& context)
    : input_(operands.input),
      values_(ValuesOf(operands)),
      index_(operands.index.tensor),
      lengths_(operands.lengths),
      status_(operands.status),
      call_({input_.Get(),
             operands.values ? std::optional(core::Target(values_.Get(), operands.values->isNew))
                             : std::nullopt,
             {index_.Get(), operands.index.isNew},
             lengths_.Get(),
             status_.Get()},
            settings, context),
      rows_(call_.WritesNothing() ? std::nullopt : std::optional<core::Rows>(std::in_place, call_)),
      prepared_(call_, *this) {
    if (operands.values) HandOver(values_, *operands.values);
    HandOver(index_, operands.index);
}

bool Prepared::Adopt(const Operands& operands, const Settings& settings, const Context& context) {
    // A null pointer for the values is an error, and not a call for the indices alone.
    const bool hasSameOutputs = operands.values.has_value() == (values_.Get() != nullptr);
    if (settings != call_.GetSettings() || !hasSameOutputs || !input_.PointTo(operands.input) ||
        !lengths_.PointTo(operands.lengths) || !status_.PointTo(operands.status))
        return false;
    call_.MoveTo(context);
    if (operands.index.isNew) {
        const Shape shape = call_.ShapeOf(core::Sized("k", settings.k));
        if (operands.values) call_.Make(*operands.values, shape, call_.Input().dataType);
        call_.Make(operands.index, shape, settings.indexType);
    }
    if (!values_.PointTo(ValuesOf(operands)) || !index_.PointTo(operands.index.tensor)) return false;
    call_.CheckAddresses();
    return true;
}

void Prepared::Run() {
    if (call_.GetContext().dryRun == nullptr) {
        call_.RequireLimitsFit();
        if (rows_ && IsLogEnabled(LogLevel::Debug)) LogCall(call_);
    }
    prepared_.Run();
}

void Prepared::operator()(core::Stages& stages) const {
    if (rows_) {
        rows_->Load(stages);
        Select(stages, call_.ProblemOf(*rows_), call_.GetSettings().algorithm, call_.Limits());
        rows_->Store(stages);
    }
    // The backends only clamp a length. They take the rows in the order of their strides, and so cannot name
    // one.
    const XTensor* lengths = call_.AllTensors()[core::kExtra];
    if (lengths == nullptr) return core::ClearStatus(stages);
    core::SettleByRange(stages, *lengths, call_.Length(), core::Cause::kTopKLength);
}

void RunPrepared(const Operands& operands, const Settings& settings, const Context& context) {
    if (hasDroppedLastCall) return Prepared(operands, settings, context).Run();
    thread_local const LastCall lastCall;
    std::optional<Prepared>& last = *lastCall.prepared;
    if (!last || !last->Adopt(operands, settings, context)) last.emplace(operands, settings, context);
    last->Run();
}

}  // namespace kbest::topk
