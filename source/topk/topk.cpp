// TopK's front. A decoder makes the same call at every step, and checking and planning it take longer than
// the rest of its time on the host, launches aside. So each thread keeps its last call prepared.
#include <kbest/log.h>
#include <kbest/topk.h>

#include <memory>

#include "core/faults.h"
#include "core/prepared_call.h"
#include "topk/call.h"
#include "topk/cuda/planner.h"
#include "topk/stage.h"

namespace kbest {
namespace topk {
namespace {

void LogCall(const Call& call) {
    const XTensor& a = call.Input();
    const TopKPlan plan = call.Explain(call.Limits());
    Log(LogLevel::Debug, kOperator, ": ", DataTypeName(a.dataType), " ", a.ShapeString(), " on device ",
        a.devID, ", dim ", call.Dim(), ", k ", call.GetSettings().k, ": ", TopKAlgorithmName(plan.algorithm),
        " (", plan.kernel, "; ", plan.reason, "), ", plan.launch, ", ", plan.scratchBytes,
        " bytes of scratch");
}

// A TopK that serves any later call with the same settings and layouts.
class Prepared {
public:
    // Checks and plans, and makes the new outputs. The context must last until the run.
    Prepared(const Operands& operands, const Settings& settings, const Context& context)
        : input_(operands.input),
          values_(ValuesOf(operands)),
          index_(operands.index.tensor),
          lengths_(operands.lengths),
          status_(operands.status),
          call_(OnPlaceholders(operands), settings, context),
          rows_(call_.WritesNothing() ? std::nullopt : std::optional<core::Rows>(std::in_place, call_)),
          prepared_(call_, *this),
          madeOutputs_(operands.index.isNew) {
        if (!madeOutputs_) return;
        if (operands.values) values_.HandOver(*operands.values->tensor);
        index_.HandOver(*operands.index.tensor);
    }

    // Does the same for a call that differs from the prepared one only in its addresses and its context, with
    // no checks but theirs. Returns false for any other call.
    bool Adopt(const Operands& operands, const Settings& settings, const Context& context) {
        // A null pointer for the values is an error, and not a call for the indices alone.
        const bool hasSameOutputs = operands.values.has_value() == (values_.Get() != nullptr);
        if (settings != call_.GetSettings() || !hasSameOutputs || !input_.PointTo(operands.input) ||
            !lengths_.PointTo(operands.lengths) || !status_.PointTo(operands.status))
            return false;
        call_.MoveTo(context);
        if (operands.index.isNew) {
            // Only then are new outputs sure to match, so that none is made in vain.
            if (!madeOutputs_) return false;
            const Shape shape = call_.ShapeOf(core::Sized("k", settings.k));
            if (operands.values) call_.Make(*operands.values, shape, call_.Input().dataType);
            call_.Make(operands.index, shape, settings.indexType);
        }
        if (!values_.PointTo(ValuesOf(operands)) || !index_.PointTo(operands.index.tensor)) return false;
        call_.CheckAddresses();
        return true;
    }

    void Run() {
        if (call_.GetContext().dryRun == nullptr) {
            call_.RequireLimitsFit();
            if (rows_ && IsLogEnabled(LogLevel::Debug)) LogCall(call_);
        }
        prepared_.Run();
    }

    // The work of each run.
    void operator()(core::Stages& stages) const {
        if (rows_) {
            rows_->Load(stages);
            Select(stages, call_.ProblemOf(*rows_), call_.GetSettings().algorithm, call_.Limits());
            rows_->Store(stages);
        }
        // The backends only clamp a length. They take the rows in the order of their strides, and so cannot
        // name one.
        const XTensor* lengths = call_.AllTensors()[core::kExtra];
        if (lengths == nullptr) return core::ClearStatus(stages);
        core::SettleByRange(stages, *lengths, call_.Length(), core::Cause::kTopKLength);
    }

private:
    static XTensor* ValuesOf(const Operands& operands) {
        return operands.values ? operands.values->tensor : nullptr;
    }

    Operands OnPlaceholders(const Operands& given) {
        Operands own{
            input_.Get(), given.values, {index_.Get(), given.index.isNew}, lengths_.Get(), status_.Get()};
        if (own.values) own.values->tensor = values_.Get();
        return own;
    }

    core::Placeholder input_, values_, index_, lengths_, status_;
    Call call_;
    mutable std::optional<core::Rows> rows_;  // absent if the result is empty
    core::PreparedCall prepared_;
    bool madeOutputs_;
};

// The destructor of a global or of another thread-local object may still call TopK after this one has run.
thread_local bool hasDroppedLastCall = false;

struct LastCall {
    ~LastCall() { hasDroppedLastCall = true; }

    // It is on the heap, since static thread-local storage is taken from the stack of every thread.
    std::unique_ptr<std::optional<Prepared>> prepared = std::make_unique<std::optional<Prepared>>();
};

void Run(const XTensor* a, std::optional<core::Target> b, core::Target index, int dim, std::int64_t k,
         const TopKOptions& options) {
    const Operands operands{a, b, index, options.lengths, options.status};
    const Settings settings(dim, k, options);
    if (hasDroppedLastCall) return Prepared(operands, settings, options.context).Run();
    thread_local const LastCall lastCall;
    std::optional<Prepared>& last = *lastCall.prepared;
    if (!last || !last->Adopt(operands, settings, options.context))
        last.emplace(operands, settings, options.context);
    last->Run();
}

}  // namespace
}  // namespace topk

void _TopK(const XTensor* a, XTensor* b, XTensor* index, int dim, std::int64_t k,
           const TopKOptions& options) {
    topk::Run(a, b, index, dim, k, options);
}

void TopK(InputTensor a, OutputTensor b, OutputTensor index, int dim, std::int64_t k,
          const TopKOptions& options) {
    topk::Run(a.tensor, b.tensor, index.tensor, dim, k, options);
}

void TopK(InputTensor a, OutputTensor b, int dim, std::int64_t k, const TopKOptions& options) {
    topk::Run(a.tensor, b.tensor, nullptr, dim, k, options);
}

TopKResult TopK(InputTensor a, int dim, std::int64_t k, const TopKOptions& options) {
    TopKResult result;
    topk::Run(a.tensor, core::New(result.values), core::New(result.index), dim, k, options);
    return result;
}

void TopKIndices(InputTensor a, OutputTensor index, int dim, std::int64_t k, const TopKOptions& options) {
    topk::Run(a.tensor, std::nullopt, index.tensor, dim, k, options);
}

XTensor TopKIndices(InputTensor a, int dim, std::int64_t k, const TopKOptions& options) {
    XTensor index;
    topk::Run(a.tensor, std::nullopt, core::New(index), dim, k, options);
    return index;
}

std::size_t TopKScratchBytes(InputTensor a, int dim, std::int64_t k, const TopKOptions& options) {
    return detail::ScratchBytesOf(options, [&](const TopKOptions& dry) { TopK(a, dim, k, dry); });
}

void CudaTopKRadixSelect(const XTensor* a, XTensor* b, XTensor* index, int dim, std::int64_t k,
                         const TopKOptions& options) {
    const topk::Call call({a, b, index, options.lengths, options.status}, {dim, k, options}, options.context);
    const DeviceLimits* gpu = call.Limits();
    if (options.algorithm != TopKAlgorithm::Auto && options.algorithm != TopKAlgorithm::Radix) {
        core::Fail("CudaTopKRadixSelect", "the algorithm is ", TopKAlgorithmName(options.algorithm),
                   " but must be auto or radix; TopK takes the others");
    }
    TopKOptions forced = options;
    const bool fits = gpu == nullptr || k <= topk::MaxK(TopKAlgorithm::Radix, a->dataType, *gpu);
    forced.algorithm = fits ? TopKAlgorithm::Radix : TopKAlgorithm::Sort;
    topk::Run(a, b, index, dim, k, forced);
}

}  // namespace kbest
