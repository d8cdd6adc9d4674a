// Grid and block sizes, in integers: a float ceiling falls short above 2^24 items.
#include <kbest/devices.h>
#include <kbest/error.h>

#include <algorithm>
#include <bit>

namespace kbest {
namespace {

std::int64_t CeilDiv(std::int64_t a, std::int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }

void CheckCount(const char* caller, const char* name, std::int64_t count, std::int64_t least) {
    if (count >= least) return;
    throw InvalidArgument(MakeMessage(caller, ": ", name, " is ", count, " but must be at least ", least));
}

int BlocksFor(const char* caller, std::int64_t items, int threads, int limit) {
    const std::int64_t blocks = CeilDiv(items, threads);
    if (blocks <= limit) return static_cast<int>(blocks);
    throw InvalidArgument(MakeMessage(caller, ": ", items, " items need ", blocks,
                                      " blocks but that axis of the grid holds only ", limit));
}

void Store(int* sizes, int x, int y) {
    sizes[0] = x;
    sizes[1] = y;
    sizes[2] = 0;
}

int StoreEmpty(int* grid, int* block) {
    Store(grid, 0, 0);
    Store(block, 0, 0);
    return 1;
}

}  // namespace

int XDevice::GetCudaThread(std::int64_t n, int* grid, int* block) const {
    const char* const caller = "GetCudaThread";
    CheckCount(caller, "n", n, 0);
    if (n == 0) return StoreEmpty(grid, block);
    Store(grid, BlocksFor(caller, n, GPUMaxThreadNumPerBlock, GPUMaxGridSize[0]), 0);
    Store(block, GPUMaxThreadNumPerBlock, 0);
    return 0;
}

int XDevice::GetCudaThread2D(std::int64_t n, std::int64_t m, int nLimit, int* grid, int* block) const {
    const char* const caller = "GetCudaThread2D";
    CheckCount(caller, "n", n, 0);
    CheckCount(caller, "m", m, 0);
    if (n == 0 || m == 0) return StoreEmpty(grid, block);
    CheckCount(caller, "nLimit", nLimit, 1);

    const std::int64_t limit = GPUMaxThreadNumPerBlock;
    // Clamping the factors first keeps the product from overflowing.
    const std::int64_t items = std::min(n, limit) * std::min(m, limit);
    const std::int64_t threads = std::clamp<std::int64_t>(items, GPUWarpSize, limit);
    const auto wanted = static_cast<unsigned>(std::min<std::int64_t>({n, nLimit, limit}));
    const auto x = static_cast<int>(std::bit_ceil(wanted));
    const auto y = static_cast<int>(CeilDiv(threads, x));
    Store(grid, BlocksFor(caller, n, x, GPUMaxGridSize[0]), BlocksFor(caller, m, y, GPUMaxGridSize[1]));
    Store(block, x, y);
    return 0;
}

}  // namespace kbest
