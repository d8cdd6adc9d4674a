// TopKDistinct's pass on the host: a thread keeps a sorted list, whose last value rejects almost every item.
#include <kbest/dtype_traits.h>

#include <algorithm>
#include <array>

#include "core/for_each.h"
#include "ranking/distinct/problem.h"
#include "select/row_keys.h"

namespace kbest::ranking {
namespace {

template <class T>
void ScanPiece(const DistinctScan::Task& task, int k, bool largest) {
    struct Entry {
        select::Bits<T> key;
        int position;
    };
    std::array<Entry, kCpuScanWidth>
        best;  // NOLINT(cppcoreguidelines-pro-type-member-init): filled up to count
    int count = 0;
    select::Bits<T> leastKey = 0;
    for (std::int64_t i = task.begin; i < task.end; ++i) {
        const int position = task.Position(i);
        if (position < 0) continue;
        const select::Bits<T> key = select::KeyAs<T>(task.input, position, largest);
        if (key < leastKey || key > task.greatestKey) continue;

        Entry* const end = best.data() + count;
        Entry* const place =
            std::partition_point(best.data(), end, [key](Entry entry) { return entry.key > key; });
        if (place != end && place->key == key) continue;
        count = std::min(count + 1, k);
        for (Entry* later = best.data() + count - 1; later > place; --later) *later = later[-1];
        *place = {key, position};
        if (count == k) leastKey = best[k - 1].key;
    }
    for (int slot = 0; slot < k; ++slot)
        task.found.At<int>(task.firstSlot + slot) = slot < count ? best[slot].position : -1;
}

}  // namespace

void RunDistinctScan(const DistinctScan& scan) {
    const auto scanPiece = select::DispatchKeyType(
        scan.input.type, []<class T>(std::type_identity<T>) { return &ScanPiece<T>; });
    const std::int64_t tasks = scan.TaskCount();
    const std::int64_t length = scan.candidates.data == nullptr ? scan.input.length : scan.candidates.length;
    const bool isWorthThreads = tasks > 1 && length >= core::kMinThreadItems / scan.input.RowCount();
    core::ParallelFor(isWorthThreads ? core::CpuThreads() : 1, tasks,
                      [&](std::int64_t task) { scanPiece(scan.TaskAt(task), scan.k, scan.largest); });
}

}  // namespace kbest::ranking
