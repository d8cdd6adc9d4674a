// The kernel that draws from whole rows. A cluster holds a row in its shared memory, finds the maximum,
// fills a histogram with the weights, and selects the words at which the filters cut and the drawn word.
#include <kbest/dtype_traits.h>
#include <kbest/launch.cuh>

#include <algorithm>

#include "decode/sample/cuda/radix_select.cuh"

namespace kbest::sampling {
namespace {

// Two such blocks, or three of 256 threads, leave each thread the registers to weigh eight words at once.
constexpr int kMostThreads = 384;

struct Shared {
    SelectorStorage selector;
    alignas(RowDraw) std::byte draw[sizeof(RowDraw)];
};

template <class T>
__device__ Drawn Draw(const Problem& problem, const RowDraw& draw, RadixSelector<T>& selector) {
    // Only top-k and top-p need the words that min-p drops.
    const bool hasTopK = draw.TopK() < problem.vocabulary;
    const bool needsAll = hasTopK || draw.HasTopP();
    Totals all = selector.FillHistogram(needsAll ? 1 : draw.LeastWeight(), draw.Scaling(), hasTopK);
    if (!hasTopK) all.count = problem.vocabulary;
    const std::uint64_t minPSum =
        needsAll && draw.LeastWeight() > 1 ? selector.SumWeightsFrom(draw.LeastWeight()) : all.sum;
    return DrawFromWholeRow(draw, all, minPSum, selector);
}

template <class T>
__global__ void __launch_bounds__(kMostThreads, 2)
    WholeRowKernel(const __grid_constant__ Problem problem, std::int64_t firstRow, unsigned capacity) {
    __shared__ Shared shared;
    extern __shared__ uint4 copy[];
    const std::int64_t row = firstRow + Cluster::Id();
    const Slice<T> slice(problem, row, reinterpret_cast<select::Vector<T>*>(copy), capacity);
    RadixSelector<T> selector(slice, shared.selector);
    __syncthreads();
    PrefetchArgument(problem);
    AwaitEarlierKernels();
    AdmitNextKernel();

    // One thread reads the settings while the logits arrive.
    slice.StartCopy();
    RowDraw* const draw = reinterpret_cast<RowDraw*>(shared.draw);
    if (threadIdx.x == blockDim.x - 1) new (draw) RowDraw(problem, row, 0);
    slice.AwaitCopy();
    const float maximum = selector.Maximum();
    if (threadIdx.x == 0) draw->SetMaximum(maximum);
    __syncthreads();

    const Drawn drawn = draw->TakesBest() ? Drawn{selector.BestWord(draw->Scaling().maximum)}
                                          : Draw(problem, *draw, selector);
    // No block leaves while another may read its memory.
    Cluster::Arrive();
    if (threadIdx.x == 0 && Cluster::Rank() == 0)
        draw->TakesBest() ? draw->WriteBest(drawn.word) : draw->WriteDrawn(drawn);
    __syncwarp();
    Cluster::Wait();
}

LaunchShape ShapeFor(const Problem& problem, const DeviceLimits& limits) {
    const auto bytesAt = [&](int shift) {
        return std::size_t{SliceWords(problem.vocabulary, shift)} * UnitSize(problem.logits.type) +
               select::kVectorBytes;
    };
    const auto capacityAmong = [&](int blocks) {
        constexpr std::size_t kReserved = 1024;
        return std::clamp(limits.sharedBytesPerMultiprocessor / blocks - kReserved, 2 * sizeof(Shared),
                          limits.sharedBytesPerBlock) -
               sizeof(Shared);
    };
    // With few rows, the clusters grow until each multiprocessor has two blocks. Clusters of 16 blocks are
    // slow to schedule side by side, so they serve only up to four rows.
    const int mostBlocks = std::min(limits.maxClusterSize, problem.rows <= 4 ? 16 : 8);
    const auto canGrow = [&](int shift) {
        return 2 << shift <= mostBlocks && SliceWords(problem.vocabulary, shift) > 4096;
    };
    int shift = 0;
    while (canGrow(shift) && problem.rows << shift <= limits.multiprocessors) ++shift;
    // With many rows, three blocks to a multiprocessor hide latency best. Half of a slice may then come from
    // L2, which costs less than repeating the histogram searches in twice as many blocks.
    const int resident = problem.rows > limits.multiprocessors ? 3 : 2;
    while (canGrow(shift) && bytesAt(shift) > 9 * capacityAmong(resident) / 4) ++shift;
    const auto threads = std::clamp<int>(math::CeilPowerOfTwo(SliceWords(problem.vocabulary, shift) / 16), 64,
                                         resident == 3 ? 256 : kMostThreads);
    return {0, threads, std::min(bytesAt(shift), capacityAmong(resident)), 1 << shift};
}

}  // namespace

void DrawFromWholeRows(core::Stages& stages, const Problem& problem) {
    if (!stages.IsRunning()) return;
    LaunchShape shape = ShapeFor(problem, *stages.Gpu());
    const auto capacity = static_cast<unsigned>(shape.sharedBytes / select::kVectorBytes);
    const std::int64_t most = kMaxBlocks / shape.clusterSize;
    for (std::int64_t firstRow = 0; firstRow < problem.rows; firstRow += most) {
        shape.blocks = std::min(most, problem.rows - firstRow);
        DispatchDataType<FloatTypes>(problem.logits.type, [&]<class T>(std::type_identity<T>) {
            Launch<WholeRowKernel<T>>("Sample: whole rows", shape, stages.GpuStream(), problem, firstRow,
                                      capacity);
        });
    }
}

}  // namespace kbest::sampling
