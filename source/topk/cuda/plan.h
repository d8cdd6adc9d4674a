// How a TopK problem runs on a GPU, as plain values. docs/algorithms.md explains each kernel.
#pragma once

#include <kbest/block/shared_layout.h>
#include <kbest/topk_algorithm.h>

#include <cstddef>
#include <cstdint>
#include <variant>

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

// Many blocks a row select the best k into scratch, and a segmented merge sort orders them.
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
    std::variant<NetworkPlan, HeapPlan, BlockRadixPlan, SegmentedSortPlan> kernel;
};

}  // namespace kbest::topk
