// The block-level pieces, in kernels written as a user would write them.
#include <kbest/block/shared_layout.h>
#include <kbest/error.h>

#include <kbest/block/reduce.cuh>
#include <kbest/block/scan.cuh>
#include <numeric>
#include <random>

#include "helpers.h"

namespace kbest::test {
namespace {

// Whole and partial warps, and last warps with fewer lanes than the block has warps.
constexpr int kBlockSizes[] = {1, 16, 17, 31, 32, 33, 48, 64, 65, 100, 256, 500, 993, 1000, 1023, 1024};

// x -> scale * x + shift. Composing these is exact and associative but not commutative, so order shows.
struct Affine {
    unsigned scale;
    unsigned shift;
    bool operator==(const Affine&) const = default;
};

struct Compose {
    __host__ __device__ Affine operator()(Affine a, Affine b) const {
        return {a.scale * b.scale, a.shift * b.scale + b.shift};
    }
};

template <class T>
std::vector<T> RandomValues(int count) {
    std::mt19937 random(count);
    const auto draw = [&] { return static_cast<unsigned>(random()); };
    std::vector<T> values(count);
    for (T& value : values) {
        if constexpr (std::is_same_v<T, Affine>) {
            value = {draw() | 1, draw()};
        } else {
            value = static_cast<T>(1 + draw() % 1000);  // small whole numbers, so float sums are exact
        }
    }
    return values;
}

template <class T>
std::vector<T> Result(const std::shared_ptr<T>& memory, std::size_t count) {
    CheckCuda(cudaGetLastError(), "launch");
    return Download<T>(memory.get(), 0, count);
}

// A write to every slot, which would corrupt a slower warp's answer if the storage were still in use.
template <class T>
__device__ void Scribble(SharedArray<T> storage) {
    for (std::size_t i = threadIdx.x; i < storage.count; i += blockDim.x) storage.Data()[i] = T{};
    __syncthreads();
}

__global__ void ReverseEach(SharedArray<float> floats, SharedArray<int> ints, SharedArray<double> last,
                            double* data) {
    const unsigned i = threadIdx.x;
    if (i < 5) floats.Data()[i] = static_cast<float>(data[i]);
    if (i < 3) ints.Data()[i] = static_cast<int>(data[5 + i]);
    if (i == 0) *last.Data() = data[8];
    __syncthreads();
    if (i < 5) data[i] = floats.Data()[4 - i];
    if (i < 3) data[5 + i] = ints.Data()[2 - i];
    if (i == 1) data[8] = -*last.Data();
}

using BlockLayoutTest = GpuOnlyTest;

TEST_F(BlockLayoutTest, TheKernelSeesTheHostsArraysEvenAfterAnOddByte) {
    for (const int lead : {0, 1}) {
        SharedLayout layout;
        layout.Add<char>(lead);
        const auto floats = layout.Add<float>(5);
        const auto ints = layout.Add<int>(3);
        const auto last = layout.Add<double>(1);
        const auto data = Upload<double>({0.5, 1.5, 2.5, 3.5, 4.5, 6, 7, 8, 0.1}, 0);
        ReverseEach<<<1, 32, layout.Bytes()>>>(floats, ints, last, data.get());
        EXPECT_EQ(Result(data, 9), (std::vector<double>{4.5, 3.5, 2.5, 1.5, 0.5, 8, 7, 6, -0.1}));
    }
}

constexpr int kRounds = 8;

template <class T, class Op>
__global__ void __launch_bounds__(1024) ReduceRounds(T* data, Op op, SharedArray<T> storage) {
    for (int round = 0; round < kRounds; ++round) {
        T& mine = data[round * blockDim.x + threadIdx.x];
        mine = BlockReduce(mine, op, storage.Data());
        if (round % 2 == 1) Scribble(storage);
    }
}

template <class T, class Op>
void CheckReduce(Op op) {
    for (const int threads : kBlockSizes) {
        std::vector<T> values = RandomValues<T>(kRounds * threads);
        const auto data = Upload(values, 0);
        SharedLayout layout;
        const auto storage = layout.Add<T>(BlockReduceStorage(threads));
        ReduceRounds<<<1, threads, layout.Bytes()>>>(data.get(), op, storage);

        for (auto row = values.begin(); row != values.end(); row += threads) {
            std::fill_n(row, threads, std::accumulate(row + 1, row + threads, *row, op));
        }
        EXPECT_TRUE(Result(data, values.size()) == values) << threads << " threads";
    }
}

using BlockReduceTest = GpuOnlyTest;

TEST_F(BlockReduceTest, FloatSum) { CheckReduce<float>(SumOp{}); }
TEST_F(BlockReduceTest, DoubleMax) { CheckReduce<double>(MaxOp{}); }
TEST_F(BlockReduceTest, ShortMin) { CheckReduce<short>(MinOp{}); }
TEST_F(BlockReduceTest, KeepsThreadOrder) { CheckReduce<Affine>(Compose{}); }

// These have an instruction of their own from sm_80.
TEST_F(BlockReduceTest, Unsigned) {
    CheckReduce<unsigned>(SumOp{});
    CheckReduce<unsigned>(MaxOp{});
    CheckReduce<unsigned>(MinOp{});
}

// Scans data[0, count) in place, and has every thread store the last carry in `totals`.
template <int kGrain, class T, class Op>
__global__ void __launch_bounds__(1024)
    ScanTiles(T* data, int count, T* totals, ScanKind kind, Op op, T identity, SharedArray<T> storage) {
    using Scan = BlockScan<T, kGrain>;
    const int tile = Scan::TileSize(static_cast<int>(blockDim.x));
    T carry = identity;
    for (int start = 0; start <= count; start += tile) {
        carry = Scan::Run(data + start, data + start, min(tile, count - start), kind, op, identity, carry,
                          storage.Data());
        if (start == 0) Scribble(storage);
    }
    totals[threadIdx.x] = carry;
}

template <int kGrain, class T, class Op>
void CheckScan(Op op, T identity, int threads, int count, ScanKind kind) {
    // The items, one that must stay as it is, and the totals.
    std::vector<T> values = RandomValues<T>(count + 1 + threads);
    const auto data = Upload(values, 0);
    SharedLayout layout;
    const auto storage = layout.Add<T>(BlockScan<T, kGrain>::Storage(threads));
    ScanTiles<kGrain><<<1, threads, layout.Bytes()>>>(data.get(), count, data.get() + count + 1, kind, op,
                                                      identity, storage);

    T running = identity;
    for (int i = 0; i < count; ++i) {
        const T before = running;
        running = op(running, values[i]);
        values[i] = kind == ScanKind::Inclusive ? running : before;
    }
    std::fill(values.begin() + count + 1, values.end(), running);
    EXPECT_TRUE(Result(data, values.size()) == values)
        << threads << " threads, " << count << " items, kind " << static_cast<int>(kind);
}

template <int kGrain, class T, class Op>
void CheckScans(Op op, T identity) {
    for (const int threads : kBlockSizes) {
        const int tile = threads * kGrain;
        for (const int count : {0, 1, tile / 2, tile - 1, tile, tile + 1, 2 * tile + tile / 3}) {
            CheckScan<kGrain>(op, identity, threads, count, ScanKind::Inclusive);
            CheckScan<kGrain>(op, identity, threads, count, ScanKind::Exclusive);
        }
    }
}

using BlockScanTest = GpuOnlyTest;

TEST_F(BlockScanTest, UnsignedSumOfGrain7) { CheckScans<7>(SumOp{}, 0U); }
TEST_F(BlockScanTest, FloatSumOfGrain1) { CheckScans<1>(SumOp{}, 0.0F); }
TEST_F(BlockScanTest, DoubleMinOfGrain5) { CheckScans<5>(MinOp{}, 1e9); }
TEST_F(BlockScanTest, KeepsItemOrder) { CheckScans<3>(Compose{}, Affine{1, 0}); }

}  // namespace
}  // namespace kbest::test
