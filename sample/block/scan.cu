// Turns sentence lengths into offsets: one block scans them a tile at a time, and the last tile is partial.
#include <kbest/block/shared_layout.h>

#include <kbest/block/scan.cuh>
#include <numeric>

#include "harness.h"

namespace {

using Scan = kbest::BlockScan<int, 7>;
constexpr int kThreads = 128;

__global__ void Offsets(int* lengths, int count, kbest::SharedArray<int> storage) {
    constexpr int kTile = Scan::TileSize(kThreads);
    int carry = 0;
    for (int start = 0; start < count; start += kTile) {
        carry = Scan::Run(lengths + start, lengths + start, min(kTile, count - start),
                          kbest::ScanKind::Exclusive, kbest::SumOp{}, 0, carry, storage.Data());
    }
}

bool Run() {
    constexpr int kSentences = 2000;
    std::vector<int> lengths(kSentences);
    for (int i = 0; i < kSentences; ++i) lengths[i] = 3 + i % 40;

    kbest::SharedLayout layout;
    const auto storage = layout.Add<int>(Scan::Storage(kThreads));
    const auto offsets = RunOnGpu(
        lengths, [&](int* data) { Offsets<<<1, kThreads, layout.Bytes()>>>(data, kSentences, storage); });

    std::printf("the last sentence starts at word %d\n", offsets.back());
    std::exclusive_scan(lengths.begin(), lengths.end(), lengths.begin(), 0);
    return offsets == lengths;
}

}  // namespace

int main() { return RunSample(Run); }
