#include "topk/cuda/shapes.h"

#include <kbest/scratch_layout.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace kbest::topk {
namespace {

using detail::ScratchLayout;
using select::CeilDiv;
using select::SelectorLayout;
using std::int64_t;
using std::size_t;

// Keeps every grid, and every row number within a batch, in 31 bits.
constexpr int64_t kMaxBlocks = int64_t{1} << 30;

// Up to this k, scratch stays within an eighth of the input plus kScratchAllowance.
constexpr int64_t kSmallScratchK = 2048;
constexpr size_t kScratchAllowance = size_t{4} << 20;

size_t ItemBytes(TENSOR_DATA_TYPE dataType) { return select::ItemBytes(UnitSize(dataType)); }

int GroupBits(const Problem& problem, int groupShift) {
    return std::countr_zero(static_cast<unsigned>(VectorWidth(problem))) + groupShift;
}

// Describes the level above those that the pyramid has, and returns its length.
int64_t DescribeNextLevel(const Problem& problem, int64_t lengthBelow, int groupShift, Pyramid& pyramid) {
    const int64_t length = GroupCount(problem, lengthBelow, groupShift);
    const int64_t width = VectorWidth(problem);
    const int bitsBelow = pyramid.levels == 0 ? 0 : pyramid.maxima[pyramid.levels - 1].inputBits;
    pyramid.maxima[pyramid.levels] = {groupShift, bitsBelow + GroupBits(problem, groupShift),
                                      static_cast<std::uint32_t>((length + width - 1) & -width), 0};
    return length;
}

int64_t AddLevel(const Problem& problem, int64_t lengthBelow, int groupShift, Pyramid& pyramid) {
    const int64_t length = DescribeNextLevel(problem, lengthBelow, groupShift, pyramid);
    ++pyramid.levels;
    pyramid.bypassesCache = InputBytes(problem) > kCachedBytes;
    return length;
}

size_t LevelBytes(const Problem& problem, const Pyramid::Maxima& maxima) {
    return static_cast<size_t>(maxima.pitch) * UnitSize(problem.input.type);
}

size_t PyramidBytes(const Problem& problem, const Pyramid& pyramid) {
    size_t bytes = 0;
    for (int i = 0; i < pyramid.levels; ++i) bytes += LevelBytes(problem, pyramid.maxima[i]);
    return bytes;
}

void PlacePyramid(const Problem& problem, int64_t rows, Pyramid& pyramid, ScratchLayout& scratch) {
    for (int i = 0; i < pyramid.levels; ++i)
        pyramid.maxima[i].offset = scratch.Add(rows * LevelBytes(problem, pyramid.maxima[i]));
}

// An upper limit on the blocks that any kernel launches for one row.
int64_t MostBlocksPerRow(const Problem& problem) { return problem.N() / 256 + 16; }

// Room for what a tight bound admits from random data, so that one pass is nearly always enough.
int64_t CandidateCapacity(int64_t k) {
    return k + std::max(3 * k / 8, std::min<int64_t>(k, select::kMaxBoundedK)) + 40;
}

// Lays out the shared memory of a block radix select.
void PlaceBlock(const Problem& problem, int64_t capacity, size_t fusedBytes, SharedLayout& shared,
                BlockRadixPlan& plan) {
    const size_t bufferBytes = static_cast<size_t>(capacity) * ItemBytes(problem.input.type);
    plan.capacity = static_cast<std::uint32_t>(capacity);
    plan.selector = SelectorLayout::AddTo(shared, UnitSize(problem.input.type), plan.threads);
    plan.arrivals = shared.Add<std::uint64_t>(1);
    plan.addresses = shared.AddBytes(kAddressesBytes);
    plan.firstBuffer = shared.AddBytes(bufferBytes);
    plan.secondBuffer = shared.AddBytes(std::max(bufferBytes, fusedBytes));
    plan.sharedBytes = shared.Bytes();
}

// The plan has no buckets if they would not fit. Shared memory holds three times the average bucket, which
// about one bucket in a million exceeds.
BucketPlan PlanBuckets(const Problem& problem, int64_t bucketItems, const DeviceLimits& limits) {
    if (bucketItems == 0 || !problem.sorted || UnitSize(problem.input.type) > 4) return {};
    BucketPlan plan;
    SharedLayout shared;
    plan.selector = SelectorLayout::AddTo(shared, 4, BucketPlan::kThreads);
    plan.list = shared.AddBytes(0);
    const auto most =
        static_cast<int64_t>((limits.sharedBytesPerBlock - shared.Bytes()) / select::ItemBytes(4));
    const int64_t count = std::min({math::CeilPowerOfTwo(problem.K() / bucketItems),
                                    math::FloorPowerOfTwo(most / 2 / BucketPlan::kSamplesPerBucket),
                                    int64_t{BucketPlan::kMostBuckets}});
    const int64_t room = 3 * CeilDiv(problem.K(), count);
    if (count < 2 || room > most || most < BucketPlan::kTileItems + 2 * BucketPlan::kMostBuckets) return {};
    plan.count = static_cast<unsigned>(count);
    plan.tiles = static_cast<unsigned>(CeilDiv<int64_t>(problem.K(), BucketPlan::kTileItems));
    plan.capacity = static_cast<unsigned>(std::max<int64_t>(room, plan.tiles + 1));
    return plan;
}

// The count passes that narrow a window by so many bits.
int PassesOver(int bits) { return CeilDiv(bits, GridRadixPlan::kDigitBits); }

// The grids and passes for a level of `length` elements, of which `slots` vectors are read.
GridRadixPlan::Level PlanLevel(const Problem& problem, int64_t length, int64_t slots, int64_t batchRows,
                               const DeviceLimits& limits) {
    using Plan = GridRadixPlan;
    Plan::Level level;
    const auto collectSlots =
        static_cast<int64_t>(Plan::kCollectBytes / ItemBytes(problem.input.type)) / VectorWidth(problem);
    level.collectBlocks = CeilDiv(slots, collectSlots);

    // Each block adds a whole histogram to the row's, so it should count many more items than that.
    const int64_t resident =
        int64_t{limits.multiprocessors} *
        std::min(limits.threadsPerMultiprocessor / Plan::kThreads, Plan::kCountBlocksPerMultiprocessor);
    level.countBlocks =
        std::max<int64_t>(std::min(resident / batchRows, slots / (2 * int64_t{Plan::kThreads})), 1);
    if (problem.K() < length) {
        const auto indexBits =
            static_cast<int>(std::bit_width(static_cast<std::uint64_t>(length - 1) / select::kFewItems));
        level.countPasses =
            level.countBlocks == 1 ? 1 : PassesOver(8 * UnitSize(problem.input.type)) + PassesOver(indexBits);
    }
    return level;
}

}  // namespace

int64_t BatchRows(const Problem& problem, int64_t blocksPerRow, size_t scratchPerRow) {
    int64_t most = std::max<int64_t>(kMaxBlocks / blocksPerRow, 1);
    if (scratchPerRow > 0) {
        const double smallScratch = InputBytes(problem) / 8 + kScratchAllowance - 8 * kMemAlignment;
        const double cap =
            problem.K() <= kSmallScratchK ? std::min<double>(smallScratch, kScratchCap) : kScratchCap;
        most = std::clamp<int64_t>(static_cast<int64_t>(cap / static_cast<double>(scratchPerRow)), 1, most);
    }
    return Rows(problem) <= most ? Rows(problem) : CeilDiv(Rows(problem), CeilDiv(Rows(problem), most));
}

int64_t GroupCount(const Problem& problem, int64_t length, int groupShift) {
    return ((length + VectorWidth(problem) - 2) >> GroupBits(problem, groupShift)) + 1;
}

int64_t MaxHeapK(TENSOR_DATA_TYPE dataType, const DeviceLimits& limits) {
    return static_cast<int64_t>(limits.sharedBytesPerBlock / (kWarp * ItemBytes(dataType)));
}

int64_t MaxBlockRadixK(TENSOR_DATA_TYPE dataType, const DeviceLimits& limits) {
    const size_t fixed = select::SelectorStateBytes(UnitSize(dataType)) +
                         select::HistogramSize(1024) * sizeof(unsigned) + 2 * kSharedAlignment +
                         kAddressesBytes;
    const size_t forBuffers = limits.sharedBytesPerBlock - std::min(fixed, limits.sharedBytesPerBlock);
    const auto most =
        static_cast<int64_t>(forBuffers / 2 / kSharedAlignment * kSharedAlignment / ItemBytes(dataType));
    return most >= CandidateCapacity(select::kMaxBoundedK) ? most : 0;
}

std::optional<CudaPlan> PlanFor(const Problem& problem, const NetworkShape& shape,
                                const DeviceLimits& /*limits*/) {
    if (problem.K() > NetworkPlan::kMaxKept || problem.N() > NetworkPlan::kMaxLength) return std::nullopt;
    NetworkPlan plan;
    plan.kept =
        std::max(static_cast<int>(std::bit_ceil(static_cast<unsigned>(problem.K()))), NetworkPlan::kMinKept);
    plan.laneShift = shape.laneShift;
    SharedLayout shared;
    const size_t rows = NetworkPlan::kThreads >> shape.laneShift;
    plan.results = shared.AddBytes(rows * (plan.kept + 1) * ItemBytes(problem.input.type));
    plan.sharedBytes = shared.Bytes();
    return CudaPlan{TopKAlgorithm::Heap, "", BatchRows(problem, 1), 0, plan};
}

std::optional<CudaPlan> PlanFor(const Problem& problem, const HeapShape& shape, const DeviceLimits& limits) {
    HeapPlan plan;
    plan.threads = shape.threads;
    plan.rowShift = shape.rowShift;
    SharedLayout shared;
    plan.heaps =
        shared.AddBytes(static_cast<size_t>(problem.K()) * shape.threads * ItemBytes(problem.input.type));
    if (shape.sampleStride > 0) {
        plan.sampleStride = shape.sampleStride;
        // The k-th best of 2k maxima lets through 1.4 times as much as the k-th best of the sample itself.
        plan.parts = static_cast<int>(CeilDiv<int64_t>(2 * problem.K(), shape.threads >> shape.rowShift));
        const size_t keyBytes = ItemBytes(problem.input.type) / 2;
        plan.maxima = shared.AddBytes(keyBytes * plan.parts * shape.threads);
        plan.bounds = shared.AddBytes(keyBytes << shape.rowShift);
    }
    plan.sharedBytes = shared.Bytes();
    if (plan.sharedBytes > limits.sharedBytesPerBlock) return std::nullopt;
    return CudaPlan{TopKAlgorithm::Heap, "", BatchRows(problem, 1), 0, plan};
}

std::optional<CudaPlan> PlanFor(const Problem& problem, const BlockRadixShape& shape,
                                const DeviceLimits& limits) {
    if (shape.clusterSize > limits.maxClusterSize) return std::nullopt;
    BlockRadixPlan plan;
    plan.threads = shape.threads;
    plan.clusterSize = shape.clusterSize;
    int64_t length = problem.N();
    for (int i = 0; i < shape.levels; ++i)
        length = AddLevel(problem, length, shape.groupShifts[i], plan.pyramid);
    plan.hasFusedLevel = shape.fusedShift != kNoGroups;
    const int64_t fusedLength =
        plan.hasFusedLevel ? DescribeNextLevel(problem, length, shape.fusedShift, plan.pyramid) : 0;

    const bool hasTightBound = shape.levels > 0 || plan.hasFusedLevel || problem.K() <= select::kMaxBoundedK;
    const int64_t capacity = hasTightBound ? CandidateCapacity(problem.K()) : problem.K();
    SharedLayout shared;
    PlaceBlock(problem, capacity, fusedLength * UnitSize(problem.input.type), shared, plan);
    if (plan.sharedBytes > limits.sharedBytesPerBlock) return std::nullopt;

    const int64_t batchRows =
        BatchRows(problem, MostBlocksPerRow(problem), PyramidBytes(problem, plan.pyramid));
    ScratchLayout scratch;
    PlacePyramid(problem, batchRows, plan.pyramid, scratch);
    return CudaPlan{TopKAlgorithm::Radix, "", batchRows, scratch.Bytes(), plan};
}

std::optional<CudaPlan> PlanFor(const Problem& problem, const StripesShape& shape,
                                const DeviceLimits& limits) {
    const int64_t parts = int64_t{kWarp} << shape.setShift;
    const int64_t stripes = std::min(int64_t{shape.threads} * shape.clusterSize * StripesPlan::kStripes,
                                     problem.N() / VectorWidth(problem));
    if (!IsContiguousFloats(problem) || shape.clusterSize > limits.maxClusterSize ||
        shape.threads > StripesPlan::kMostThreads || 4 * problem.K() > 3 * parts || parts > stripes) {
        return std::nullopt;
    }
    StripesPlan plan;
    plan.block.threads = shape.threads;
    plan.block.clusterSize = shape.clusterSize;
    plan.quorum = select::Quorum::Proving(static_cast<unsigned>(problem.K()), shape.setShift);
    // In a sorted or tied row, all the items of a stripe's best vector reach the bound together.
    const int64_t reaching = ((int64_t{plan.quorum.quota} + 2) << shape.setShift) * VectorWidth(problem) + 32;
    SharedLayout shared;
    PlaceBlock(problem, std::max({reaching, CandidateCapacity(problem.K()), int64_t{4} * shape.threads}), 0,
               shared, plan.block);
    plan.parts = shared.AddBytes(2 * sizeof(unsigned) * select::PartBoundSize(plan.quorum));
    plan.counts = shared.Add<unsigned>(2);
    plan.sharedBytes = shared.Bytes();
    if (plan.sharedBytes > limits.sharedBytesPerBlock) return std::nullopt;
    return CudaPlan{TopKAlgorithm::Radix, "", BatchRows(problem, shape.clusterSize), 0, plan};
}

std::optional<CudaPlan> PlanFor(const Problem& problem, const GridRadixShape& shape,
                                const DeviceLimits& limits) {
    using Plan = GridRadixPlan;
    const size_t itemBytes = ItemBytes(problem.input.type);
    Plan plan;
    SharedLayout shared;
    plan.selector = SelectorLayout::AddTo(shared, UnitSize(problem.input.type), Plan::kThreads);
    // The block that takes the ends of an unaligned row has up to two vectors more.
    plan.buffer = shared.AddBytes(Plan::kCollectBytes + 2 * itemBytes * VectorWidth(problem));
    plan.sharedBytes = shared.Bytes();

    const bool hasGroups = shape.groupShift != kNoGroups;
    const int64_t groups = hasGroups ? AddLevel(problem, problem.N(), shape.groupShift, plan.pyramid) : 0;
    BucketPlan& buckets = plan.buckets = PlanBuckets(problem, shape.bucketItems, limits);
    const size_t listBytes = problem.K() * itemBytes;
    const bool mergesTiles =
        problem.sorted && listBytes > size_t{Plan::kSortBytesPerGrain} * select::kSortGrain;
    const int64_t vectors = GroupCount(problem, problem.N(), 0);
    // Only rows that several blocks count need a histogram in scratch.
    const bool mayShareRows = PlanLevel(problem, problem.N(), vectors, 1, limits).countBlocks > 1;

    // Each array in scratch, with its bytes for one row.
    const std::pair<size_t*, size_t> arrays[] = {
        {&plan.statesOffset, Plan::kRowStateBytes},
        {&plan.histogramsOffset, mayShareRows ? plan.selector.histogram.count * sizeof(unsigned) : 0},
        {&plan.undecidedOffset, select::kFewItems * itemBytes},
        {&plan.itemsOffset[0], problem.sorted ? listBytes : 0},
        {&plan.itemsOffset[1], hasGroups || buckets.count > 0 || mergesTiles ? listBytes : 0},
        {&buckets.splittersOffset, buckets.count * itemBytes},
        {&buckets.startsOffset, (buckets.count + size_t{1}) * buckets.tiles * sizeof(std::uint16_t)},
        {&buckets.spareOffset, buckets.count > 0 ? listBytes : 0}};
    size_t rowBytes = PyramidBytes(problem, plan.pyramid);
    for (const auto& [offset, bytes] : arrays) rowBytes += bytes;
    const int64_t batchRows = BatchRows(problem, MostBlocksPerRow(problem), rowBytes);

    const int64_t slots = hasGroups ? std::min(problem.K(), groups) << shape.groupShift : vectors;
    plan.levels[0] = PlanLevel(problem, problem.N(), slots, batchRows, limits);
    if (hasGroups)
        plan.levels[1] = PlanLevel(problem, groups, GroupCount(problem, groups, 0), batchRows, limits);
    if (!mayShareRows) plan.levels[0].countBlocks = 1;

    ScratchLayout scratch;
    for (const auto& [offset, bytes] : arrays) *offset = scratch.Add(batchRows * bytes);
    PlacePyramid(problem, batchRows, plan.pyramid, scratch);
    return CudaPlan{TopKAlgorithm::Sort, "", batchRows, scratch.Bytes(), plan};
}

}  // namespace kbest::topk
