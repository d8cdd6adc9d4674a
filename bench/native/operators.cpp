// Every operator, through the public API, on the CPU or on GPU 0.
#include "core/vector_targets.h"

#include <hwy/targets.h>
#include <kbest/kbest.h>
#include <omp.h>

#include <string_view>
#include <vector>

#include "filters.h"
#include "guard.h"
#include "maximum.h"

namespace kbest::bench {

// An operator along the middle axis of a contiguous [outer, n, inner] tensor. Mirrored in native.py.
struct OperatorCall {
    const char* name;
    std::int64_t outer;
    std::int64_t n;  // for beam_step, beams x words
    std::int64_t inner;
    std::int64_t k;
    TENSOR_DATA_TYPE dataType;
    int devID;
    int threads;
    const void* input;
    void* values;
    int* index;
    int* parents;
    CUstream_st* stream;
    int repeats;  // a short call on the CPU would otherwise be lost in the cost of calling it from Python

    bool sorted;      // for topk
    Filters filters;  // for sample

    // For beam_step. An option is null where it is not set.
    std::int64_t beams;
    const float* beamScores;
    const void* bias;     // [words], of the input's type
    const int* allowed;   // a bit mask for each beam
    const int* repeated;  // repeatedCount words for each beam
    std::int64_t repeatedCount;
    float repetitionPenalty;
};

namespace {

void RunBeamStep(const OperatorCall& call, const Context& context) {
    const int devID = call.devID;
    const std::int64_t words = call.n / call.beams;
    BeamStepOptions options{.context = context};
    XTensor bias;
    XTensor allowed;
    XTensor repeated;
    if (call.bias != nullptr) {
        bias = WrapTensor(call.bias, {words}, call.dataType, devID);
        options.logitBias = &bias;
    }
    if (call.allowed != nullptr) {
        allowed = WrapTensor(call.allowed, {call.outer, call.beams, (words + 31) / 32}, devID);
        options.allowedWords = &allowed;
    }
    if (call.repeated != nullptr) {
        repeated = WrapTensor(call.repeated, {call.outer, call.beams, call.repeatedCount}, devID);
        options.repeatedWords = &repeated;
        options.repetitionPenalty = call.repetitionPenalty;
    }
    const Shape best{call.outer, call.k};
    BeamStep(WrapTensor(call.input, {call.outer, call.beams, words}, call.dataType, devID),
             WrapTensor(call.beamScores, {call.outer, call.beams}, devID),
             WrapTensor(call.values, best, X_FLOAT, devID), WrapTensor(call.parents, best, devID),
             WrapTensor(call.index, best, devID), call.k, options);
}

void Run(const OperatorCall& call) {
    const int devID = call.devID;
    const Context context{.stream = devID < 0 ? Stream() : Stream::Borrow(devID, call.stream)};
    const auto input = [&](const Shape& shape) {
        return WrapTensor(call.input, shape, call.dataType, devID);
    };
    const auto floats = [&](const Shape& shape) { return WrapTensor(call.values, shape, X_FLOAT, devID); };
    const auto ints = [&](int* data, const Shape& shape) { return WrapTensor(data, shape, devID); };
    const auto values = [&](std::int64_t n) {
        return WrapTensor(call.values, {call.outer, n, call.inner}, call.dataType, devID);
    };
    const auto index = [&](std::int64_t n) { return ints(call.index, {call.outer, n, call.inner}); };
    const XTensor a = input({call.outer, call.n, call.inner});

    const std::string_view name = call.name;
    if (name == "beam_step") return RunBeamStep(call, context);
    if (name == "sample") {
        const auto [topK, topP, minP] = call.filters;
        return Sample(input({call.outer, call.n}), ints(call.index, {call.outer}), floats({call.outer}),
                      {.topK = topK, .topP = topP, .minP = minP, .context = context});
    }
    if (name == "topk")
        return TopK(a, values(call.k), index(call.k), 1, call.k,
                    {.isSorted = call.sorted, .context = context});
    if (name == "maximum") {
        *static_cast<double*>(call.values) = Maximum(call.input, a.unitNum, a.unitSize, call.threads);
        return;
    }
    if (name == "sort") return Sort(a, values(call.n), index(call.n), 1, {.context = context});
    if (name == "cumsum") return CumSum(a, values(call.n), 1, {.context = context});
    if (name == "log_softmax") return LogSoftmax(a, values(call.n), 1, {.context = context});
    if (name == "sum") return ReduceSum(a, values(1), 1, {.context = context});
    if (name == "mean") return ReduceMean(a, values(1), 1, {.context = context});
    if (name == "max") return ReduceMax(a, values(1), 1, {.context = context});
    if (name == "argmax") return ArgMax(a, index(1), 1, {.context = context});
    throw Unsupported(MakeMessage("no operator is named ", name));
}

}  // namespace

KBEST_BENCH_EXPORT int BenchRun(const OperatorCall* call) {
    return Guard([call] {
        if (call->devID < 0) omp_set_num_threads(call->threads);
        for (int i = 0; i < call->repeats; ++i) Run(*call);
        return std::string();
    });
}

// Limits the CPU's kernels to one instruction set, named as Highway names it.
KBEST_BENCH_EXPORT int BenchUseVectors(const char* name) {
    return Guard([name] {
        static const std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
        std::string names;
        for (const std::int64_t target : targets) {
            names += MakeMessage(names.empty() ? "" : ", ", hwy::TargetName(target));
            if (std::string_view(name) != hwy::TargetName(target)) continue;
            hwy::SetSupportedTargetsForTest(target);
            return std::string();
        }
        throw Unsupported(MakeMessage("this machine has no ", name, " vectors, only ", names));
    });
}

}  // namespace kbest::bench
