// FlashInfer's samplers from logits to words, in the sequence of kernels that its Python package chooses.
#include <flashinfer/sampling.cuh>

#include "flashinfer_topk.h"

namespace kbest::bench {
namespace {

namespace sampling = flashinfer::sampling;

constexpr std::uint64_t kSeed = 1;
// Its reproducible scans are slower, and the peer gets its best time.
constexpr bool kDeterministic = false;

// For a small k in a large vocabulary it draws among the k best. Otherwise it masks the others.
bool DrawsFromShortlist(const Call& call) {
    return call.filters.topK > 0 && call.filters.topK <= 256 && call.n >= 65536;
}

struct Buffers {
    explicit Buffers(const Call& call) : width(DrawsFromShortlist(call) ? call.filters.topK : call.n) {
        ScratchCursor cursor(call.scratch);
        rowStates = reinterpret_cast<sampling::RadixRowState*>(cursor.Take<std::byte>(kRowStateBytes));
        kept = cursor.Take<float>(call.filters.topK > 0 ? call.outer * width : 0);
        probs = cursor.Take<float>(call.outer * width);
        shortlist = cursor.Take<int>(call.outer * call.filters.topK);
        isValid = cursor.Take<bool>(call.outer);
        bytes = cursor.Used();
    }

    std::int64_t width;  // of a row of `kept` and `probs`
    sampling::RadixRowState* rowStates;
    float* kept;
    float* probs;
    int* shortlist;
    bool* isValid;
    std::size_t bytes;
};

// From a place in each row's shortlist to its word.
__global__ void LookUpWords(const int* shortlist, int width, int rows, int* words) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < rows) words[row] = shortlist[row * width + words[row]];
}

// The logits that top-k leaves.
float* KeepBest(const Call& call, const Buffers& buffers) {
    float* logits = static_cast<float*>(call.input);
    const std::int64_t k = call.filters.topK;
    if (k == 0) return logits;
    if (DrawsFromShortlist(call)) {
        Check(sampling::TopKDispatch(logits, buffers.shortlist, buffers.kept, call.outer, k, call.n,
                                     buffers.rowStates, /*sorted_output=*/true, kDeterministic,
                                     sampling::TopKTieBreak::None, call.stream));
    } else {
        Check(sampling::RadixTopKMaskLogitsMultiCTA<float, int>(logits, buffers.kept, nullptr, call.outer, k,
                                                                call.n, buffers.rowStates, call.stream));
    }
    return buffers.kept;
}

}  // namespace

Plan Prepare(const Call& call) {
    RequireFloatRows(call);
    Require(call.dataType == X_FLOAT, "its samplers take f32 only");
    Require(call.filters.minP == 0 || call.filters.topP == 1, "takes top-p or min-p, not both");
    if (call.filters.topK > 0) RequireRowFitsSharedMemory(call);
    return {Buffers(call).bytes};
}

void Run(const Call& call) {
    const auto [topK, topP, minP] = call.filters;
    if (topK == 0 && topP == 1 && minP == 0) {
        return Check(sampling::SamplingFromLogits<float, int>(static_cast<float*>(call.input), call.index,
                                                              nullptr, call.outer, call.n, kDeterministic,
                                                              nullptr, kSeed, nullptr, 0, call.stream));
    }

    const Buffers buffers(call);
    const bool startsEarly = DeviceAttribute(cudaDevAttrComputeCapabilityMajor) >= 9;
    Check(sampling::OnlineSoftmax<float>(KeepBest(call, buffers), buffers.probs, call.outer, buffers.width,
                                         nullptr, /*temperature_val=*/1, nullptr, 0, startsEarly,
                                         call.stream));
    if (minP > 0) {
        Check(sampling::MinPSamplingFromProb<float, int>(
            buffers.probs, nullptr, call.index, buffers.isValid, nullptr, call.outer, minP, buffers.width,
            kDeterministic, nullptr, kSeed, nullptr, 0, call.stream));
    } else {
        Check(sampling::TopPSamplingFromProb<float, int>(
            buffers.probs, call.index, buffers.isValid, nullptr, nullptr, call.outer, topP, buffers.width,
            kDeterministic, nullptr, kSeed, nullptr, 0, call.stream));
    }
    if (DrawsFromShortlist(call)) {
        constexpr int kThreads = 256;
        LookUpWords<<<(call.outer + kThreads - 1) / kThreads, kThreads, 0, call.stream>>>(
            buffers.shortlist, buffers.width, call.outer, call.index);
    }
}

}  // namespace kbest::bench
