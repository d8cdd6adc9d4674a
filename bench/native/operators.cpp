// Every operator, through the public API, on the CPU or on GPU 0.
#include "core/vector_targets.h"

#include <hwy/targets.h>
#include <kbest/kbest.h>
#include <omp.h>

#include <string_view>
#include <vector>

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
    std::int64_t beams;
    float topP;
    TENSOR_DATA_TYPE dataType;
    int devID;
    int threads;
    const void* input;
    const float* beamScores;
    void* values;
    int* index;
    int* parents;
    CUstream_st* stream;
    int repeats;  // a short call on the CPU would otherwise be lost in the cost of calling it from Python
};

namespace {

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
    if (name == "beam_step") {
        const Shape best{call.outer, call.k};
        return BeamStep(input({call.outer, call.beams, call.n / call.beams}),
                        WrapTensor(call.beamScores, {call.outer, call.beams}, devID), floats(best),
                        ints(call.parents, best), ints(call.index, best), call.k, {.context = context});
    }
    if (name == "sample") {
        return Sample(input({call.outer, call.n}), ints(call.index, {call.outer}), floats({call.outer}),
                      {.topK = call.k, .topP = call.topP, .context = context});
    }
    if (name == "topk") return TopK(a, values(call.k), index(call.k), 1, call.k, {.context = context});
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
