// How a TopK problem runs on a GPU, as plain values that the kernels take as arguments. Each kernel's file
// describes its algorithm, and select/cuda/sizes.h defines the words that they share.
#pragma once

#include <kbest/topk_algorithm.h>

#include <cstddef>
#include <cstdint>
#include <variant>

#include "select/cuda/sizes.h"

namespace kbest::topk {

// Shared memory for a row's RowAddresses.
inline constexpr std::size_t kAddressesBytes = 32;

// Short rows in registers: each lane keeps its best items with sorting networks. See network.cu.
struct NetworkPlan {
    static constexpr const char* kName = "sorting networks";
    static constexpr int kThreads = 128;
    static constexpr int kMinKept = 4;
    static constexpr int kMaxKept = 16;
    static constexpr std::int64_t kMaxLength = 0xFFFF;

    int kept = 0;       // items that a lane keeps: 4, 8 or 16
    int laneShift = 0;  // 2^laneShift lanes share a row
    SharedArray<std::byte> results;
    std::size_t sharedBytes = 0;

    [[nodiscard]] std::int64_t Blocks(std::int64_t rows) const {
        return math::CeilDiv(rows, kThreads >> laneShift);
    }
};

// Each thread keeps a heap for one stripe of a row. See heap.cu.
struct HeapPlan {
    static constexpr const char* kName = "shared-memory heaps";

    int threads = 0;
    int rowShift = 0;      // a block takes 2^rowShift rows, each in threads >> rowShift stripes
    int parts = 0;         // parts of each stripe, whose maxima give the row a bound; 0 for no bound
    int sampleStride = 0;  // the first bound comes from one item in so many
    SharedArray<std::byte> heaps;
    SharedArray<std::byte> maxima;
    SharedArray<std::byte> bounds;
    std::size_t sharedBytes = 0;

    [[nodiscard]] std::int64_t Blocks(std::int64_t rows) const { return math::CeilDiv(rows, 1 << rowShift); }
};

// Levels of group maxima in scratch. Level 0 is the input, and maxima[i] is level i + 1. See pyramid.cu.
struct Pyramid {
    static constexpr int kMaxLevels = 3;
    static constexpr int kThreads = 256;

    struct Maxima {
        int groupShift = 0;       // each maximum covers 2^groupShift vectors of the level below,
        int inputBits = 0;        // and so 2^inputBits elements of the input
        std::uint32_t pitch = 0;  // elements from row to row
        std::size_t offset = 0;   // in scratch
    };
    int levels = 0;
    bool bypassesCache = false;     // the input is too large for L2, which had better keep the maxima
    Maxima maxima[kMaxLevels + 1];  // maxima[levels] describes a BlockRadixPlan's fused level
};

// One block selects and sorts a row's best k in shared memory, from a pyramid's top down. See block_radix.cu.
struct BlockRadixPlan {
    static constexpr const char* kName = "block radix select";

    Pyramid pyramid;
    bool hasFusedLevel = false;  // one more level of maxima, which this kernel computes into shared memory
    int threads = 0;
    int clusterSize = 1;         // blocks that share the reading for the fused level
    std::uint32_t capacity = 0;  // items in each buffer
    select::SelectorLayout selector;
    SharedArray<std::byte> addresses;
    SharedArray<std::uint64_t> arrivals;  // the mbarrier that counts bytes sent by the other blocks
    SharedArray<std::byte> firstBuffer;
    SharedArray<std::byte> secondBuffer;  // holds the fused level until that has been read
    std::size_t sharedBytes = 0;
};

// A cluster takes the maxima of a row's stripes, and reads only the best stripes again. See stripes.cu.
struct StripesPlan {
    static constexpr const char* kName = "stripe maxima";
    static constexpr int kStripes = 8;  // of each thread
    static constexpr int kMostThreads = 512;

    BlockRadixPlan block;  // with no levels: it sorts the candidates, or the row's best if they overflow
    select::Quorum quorum;
    SharedArray<std::byte> parts;
    SharedArray<unsigned> counts;  // candidates in this block's list, and in all the lists together
    std::size_t sharedBytes = 0;
};

// A cluster reads a row once, and keeps the items that reach a bound guessed from a sample. See sieve.cu.
struct SievePlan {
    static constexpr const char* kName = "sieve";
    static constexpr int kLoads = 8;  // vectors that a thread holds at once
    static constexpr std::size_t kCounterBytes = 160;

    int threads = 0;
    int clusterSize = 1;
    select::Quorum quorum;
    unsigned spacing = 1;              // the sample is one vector in so many
    bool samplesWholeVectors = false;  // otherwise only their first elements count
    unsigned prefetchedTiles = 0;      // tiles that each warp brings into L2 while the bound is found
    unsigned samePartRate = 0;         // in units of 2^-32: how often a sample joins the previous one's part

    unsigned capacity = 0;     // items in a block's list
    unsigned leastSlices = 1;  // the results are cut by rank into at least so many slices
    unsigned sliceSlack = 0;   // how many ranks past its exact end a slice may reach
    unsigned sliceCapacity = 0;

    select::SelectorLayout selector;
    SharedArray<std::byte> parts;
    SharedArray<std::byte> counters;
    SharedArray<std::byte> addresses;
    SharedArray<std::byte> list;
    SharedArray<std::byte> slice;
    std::size_t sharedBytes = 0;

    // The part whose maximum the sample with this number raises, before wrapping around the count of parts.
    [[nodiscard]] KBEST_HOST_DEVICE unsigned PartOfSample(unsigned sample) const {
        return sample - static_cast<unsigned>(std::uint64_t{sample} * samePartRate >> 32);
    }
};

// A sample sort of a great many winners. See bucket_sort.cu.
struct BucketPlan {
    static constexpr int kThreads = 512;
    static constexpr unsigned kTileItems = 8192;
    static constexpr unsigned kMostBuckets = 1024;
    static constexpr unsigned kSamplesPerBucket = 12;

    unsigned count = 0;  // buckets in a row, a power of two; 0 to use the merge sort instead
    unsigned tiles = 0;
    unsigned capacity = 0;  // the largest bucket that shared memory holds
    std::size_t splittersOffset = 0;
    std::size_t startsOffset = 0;  // for each tile: where each bucket starts in it, and where the last ends
    std::size_t spareOffset = 0;   // k items a row, to merge-sort a bucket that exceeds the capacity
    select::SelectorLayout selector;
    SharedArray<std::byte> list;  // comes last: each launch adds the room that it needs
};

// Many blocks share each row's radix select, and a merge or sample sort follows. See grid_radix.cu.
struct GridRadixPlan {
    static constexpr const char* kName = "grid radix select and segmented sort";
    static constexpr int kThreads = 512;
    static constexpr int kCollectThreads = 256;
    static constexpr int kDigitBits = 11;            // a count pass narrows the window by at least this much
    static constexpr int kCollectBytes = 32768;      // of items that a block gathers at once
    static constexpr int kSortBytesPerGrain = 2048;  // a merge sort's block size times the size of an item
    static constexpr int kCountBlocksPerMultiprocessor = 3;
    static constexpr std::size_t kRowStateBytes = 64;

    struct Level {
        int countPasses = 0;
        std::int64_t countBlocks = 1;  // for each row; a single block repeats its pass until it is done
        std::int64_t collectBlocks = 1;
    };
    Pyramid pyramid;  // at most one level
    Level levels[2];
    BucketPlan buckets;

    std::size_t statesOffset = 0;
    std::size_t histogramsOffset = 0;
    std::size_t undecidedOffset = 0;
    std::size_t itemsOffset[2] = {};  // k items a row: the winners; the best groups, then the sort's spare
    select::SelectorLayout selector;
    SharedArray<std::byte> buffer;
    std::size_t sharedBytes = 0;
};

struct CudaPlan {
    TopKAlgorithm algorithm = TopKAlgorithm::Auto;  // the family chosen; never Auto in a finished plan
    const char* reason = "";
    std::int64_t batchRows = 0;  // rows that run at once and share the scratch
    std::size_t scratchBytes = 0;
    std::variant<NetworkPlan, HeapPlan, BlockRadixPlan, StripesPlan, SievePlan, GridRadixPlan> kernel;
};

}  // namespace kbest::topk
