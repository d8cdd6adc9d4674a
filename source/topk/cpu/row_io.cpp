#include "topk/cpu/row_io.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <type_traits>

namespace kbest::topk {
namespace {

using select::cpu::Candidates;
using select::cpu::KeyFor;

template <class Index, class Key>
void WriteIndex(const Problem& problem, RowID row, const Candidates<Key> winners) {
    Index* index = static_cast<Index*>(problem.index) + RowOffset(problem.indexStrides, row);
    const std::int64_t step = problem.indexStrides.along;
    const std::int64_t k = problem.k;
    for (std::int64_t i = 0; i < winners.count; ++i)
        index[i * step] = static_cast<Index>(winners.positions[i]);
    for (std::int64_t i = winners.count; i < k; ++i) index[i * step] = -1;
}

template <class T>
void WriteRow(const Problem& problem, RowID row, const Candidates<KeyFor<T>>& list) {
    const Candidates<KeyFor<T>> winners = list;
    const T* input = static_cast<const T*>(problem.input) + RowOffset(problem.inputStrides, row);
    T* values = static_cast<T*>(problem.values) + RowOffset(problem.valueStrides, row);
    const std::int64_t step = problem.valueStrides.along;
    const bool largest = problem.largest;
    for (std::int64_t i = 0; i < winners.count; ++i) {
        // Most values come from their keys, which saves a scattered read of the input.
        const auto key = select::cpu::ToOrderKey<T>(winners.keys[i]);
        select::Bits<T> bits = select::FromKey<T>(key, largest);
        if (select::IsAmbiguous<T>(key, largest)) {
            std::memcpy(&bits, input + winners.positions[i] * problem.inputStrides.along, sizeof(T));
        }
        std::memcpy(values + i * step, &bits, sizeof(T));
    }
    const select::Bits<T> filler = select::WorstValue<T>(largest);
    for (std::int64_t i = winners.count; i < problem.k; ++i)
        std::memcpy(values + i * step, &filler, sizeof(T));

    if (problem.index == nullptr) return;
    if (problem.indexIs64) {
        WriteIndex<std::int64_t>(problem, row, winners);
    } else {
        WriteIndex<std::int32_t>(problem, row, winners);
    }
}

}  // namespace

std::int64_t RowLength(const Problem& problem, RowID row) {
    if (problem.lengths == nullptr) return problem.n;
    const std::int64_t at = RowOffset(problem.lengthStrides, row);
    const std::int64_t given = problem.lengthsAre64 ? static_cast<const std::int64_t*>(problem.lengths)[at]
                                                    : static_cast<const std::int32_t*>(problem.lengths)[at];
    const std::int64_t length = std::clamp<std::int64_t>(given, 0, problem.n);
    if (length != given && problem.faultFlag != nullptr) {
        std::atomic_ref<int>(*problem.faultFlag).store(problem.faultCode, std::memory_order_relaxed);
    }
    return length;
}

template <class Key>
RowWriter<Key> ChooseRowWriter(TENSOR_DATA_TYPE type) {
    return select::cpu::VisitType(type, []<class T>(T) -> RowWriter<Key> {
        if constexpr (std::is_same_v<KeyFor<T>, Key>) return WriteRow<T>;
        return nullptr;
    });
}

template RowWriter<std::int32_t> ChooseRowWriter(TENSOR_DATA_TYPE type);
template RowWriter<std::int64_t> ChooseRowWriter(TENSOR_DATA_TYPE type);

}  // namespace kbest::topk
