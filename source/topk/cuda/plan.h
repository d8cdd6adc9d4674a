// How a TopK problem runs on a GPU, as plain values. docs/algorithms.md explains each kernel.
#pragma once

#include <kbest/block/shared_layout.h>
#include <kbest/topk_algorithm.h>

#include <cstddef>
#include <cstdint>
#include <variant>

#include "select/cuda/sizes.h"

namespace kbest::topk {

// Short rows in registers: each lane keeps its best `kept` items by sorting networks.
struct NetworkPlan {
    static constexpr int kThreads = 128;
    static constexpr int kMinKept = 4;
    static constexpr int kMaxKept = 16;
    static constexpr std::int64_t kMaxLength = 0xFFFF;

    int kept = 0;       // 4, 8 or 16
    int laneShift = 0;  // 2^laneShift lanes a row
    SharedArray<std::byte> results;
    std::size_t sharedBytes = 0;
};

// A heap a thread. Neighbouring threads take neighbouring rows, and each row is dealt out in stripes.
struct HeapPlan {
    int threads = 0;
    int rowShift = 0;  // 2^rowShift rows a block, each in threads >> rowShift stripes
    int parts = 0;     // of a stripe, whose maxima give the row a bound; 0 for no bound
    int sampleStride = 0;
    SharedArray<std::byte> heaps;
    SharedArray<std::byte> maxima;
    SharedArray<std::byte> bounds;
    std::size_t sharedBytes = 0;
};

// Rows of group maxima in scratch. Level 0 is the input, and maxima[i] is level i + 1.
struct Pyramid {
    static constexpr int kMaxLevels = 3;
    static constexpr int kThreads = 256;

    struct Maxima {
        int groupShift = 0;       // one maximum for 2^groupShift vectors of the level below
        int inputBits = 0;        // which stands for 2^inputBits elements of the input
        std::uint32_t pitch = 0;  // elements from row to row
        std::size_t offset = 0;   // in scratch
    };
    int levels = 0;
    bool bypassesCache = false;     // the input is too large for L2, which had better keep the maxima
    Maxima maxima[kMaxLevels + 1];  // the spare one describes a summit
};

// One block selects and sorts a row's best k in shared memory, walking down a pyramid of maxima.
struct BlockRadixPlan {
    static constexpr std::size_t kPlacesBytes = 32;

    Pyramid pyramid;
    bool hasSummit = false;  // one more level of maxima, which the kernel takes itself into shared memory
    int threads = 0;
    int clusterSize = 1;         // blocks that share the reading for the summit
    std::uint32_t capacity = 0;  // items in each buffer
    SharedArray<std::byte> state;
    SharedArray<unsigned> histogram;
    SharedArray<std::byte> places;        // the row's OutputPlaces
    SharedArray<std::uint64_t> arrivals;  // counts the summit's bytes from other blocks
    SharedArray<std::byte> firstBuffer;
    SharedArray<std::byte> secondBuffer;  // holds the summit until that has been read
    std::size_t sharedBytes = 0;
};

// A cluster deals a contiguous row of floats out in stripes, and reads only the best of them again.
struct StripesPlan {
    static constexpr int kStripes = 8;  // of each thread
    static constexpr int kMostThreads = 512;

    BlockRadixPlan
        block;  // with no groups: it orders the candidates, or selects from the row if they overflow
    select::Quorum quorum;
    SharedArray<std::byte> parts;
    SharedArray<unsigned> counts;  // of the block's list, and of all that the leader has gathered
    std::size_t sharedBytes = 0;
};

// A cluster reads a contiguous row of floats once, and keeps the items that reach a bound in shared memory.
struct SievePlan {
    static constexpr int kLoads = 8;  // vectors that a thread holds at once
    static constexpr std::size_t kCounterBytes = 160;

    int threads = 0;
    int clusterSize = 1;
    select::Quorum quorum;
    unsigned spacing = 1;              // the bound is guessed from one vector in so many
    bool samplesWholeVectors = false;  // or only their first elements
    unsigned tilesAhead = 0;           // that each warp brings into L2 meanwhile
    unsigned repeats = 0;              // of 2^32 samples, those that go to the same part as the one before

    unsigned capacity = 0;     // of a block's list
    unsigned leastSlices = 1;  // of neighbouring ranks; a full cluster has one for each block
    unsigned sliceSlack = 0;   // how far past its rank a slice may end
    unsigned sliceCapacity = 0;

    SharedArray<std::byte> state;
    SharedArray<unsigned> histogram;
    SharedArray<std::byte> parts;
    SharedArray<std::byte> counters;
    SharedArray<std::byte> places;  // the row's OutputPlaces
    SharedArray<std::byte> list;
    SharedArray<std::byte> slice;
    std::size_t sharedBytes = 0;

    // The number under which a sample is hinted.
    [[nodiscard]] KBEST_HOST_DEVICE unsigned HintNumber(unsigned sample) const {
        return sample - static_cast<unsigned>(std::uint64_t{sample} * repeats >> 32);
    }
};

// Sorts a great many winners in two passes: sampled splitters cut them into buckets, and a block sorts each.
struct BucketPlan {
    static constexpr int kThreads = 512;
    static constexpr unsigned kTileItems = 8192;
    static constexpr unsigned kMostBuckets = 1024;
    static constexpr unsigned kSamplesPerBucket = 12;

    unsigned count = 0;  // a power of two; 0 to merge instead
    unsigned tiles = 0;
    unsigned room = 0;  // items of a bucket that shared memory holds
    std::size_t splittersOffset = 0;
    std::size_t startsOffset = 0;  // of each bucket in each tile, and then its end
    std::size_t spareOffset = 0;   // k items a row

    // Of the kernels that sample and that sort a bucket. `list` is the samples twice over, or the room.
    SharedArray<std::byte> state;
    SharedArray<unsigned> histogram;
    SharedArray<std::byte> list;
};

// Many blocks a row select the best k into scratch, and buckets or a segmented merge sort order them.
struct SegmentedSortPlan {
    static constexpr int kThreads = 512;
    static constexpr int kCollectThreads = 256;
    static constexpr int kDigitBits = 11;            // a count pass narrows the range by at least this much
    static constexpr int kCollectBytes = 32768;      // of items that a block gathers at once
    static constexpr int kSortBytesPerGrain = 2048;  // a sorting block has one thread for each item of this
    static constexpr int kCountBlocksPerMultiprocessor = 3;
    static constexpr std::size_t kRowStateBytes = 64;

    struct Level {
        int countPasses = 0;
        std::int64_t countBlocks = 1;  // a row; a lone block repeats its pass until it is done
        std::int64_t collectBlocks = 1;
    };
    Pyramid pyramid;  // at most one level
    Level levels[2];
    BucketPlan buckets;

    std::size_t statesOffset = 0;
    std::size_t histogramsOffset = 0;
    std::size_t undecidedOffset = 0;
    std::size_t itemsOffset[2] = {};  // k items a row in each
    SharedArray<std::byte> state;
    SharedArray<unsigned> histogram;
    SharedArray<std::byte> buffer;
    std::size_t sharedBytes = 0;
};

struct CudaPlan {
    TopKAlgorithm algorithm = TopKAlgorithm::Auto;  // the family chosen; never Auto in a finished plan
    const char* reason = "";
    std::int64_t batchRows = 0;  // rows that run at once and share the scratch
    std::size_t scratchBytes = 0;
    std::variant<NetworkPlan, HeapPlan, BlockRadixPlan, StripesPlan, SievePlan, SegmentedSortPlan> kernel;
};

}  // namespace kbest::topk
