#include "topk/cpu/row_io.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

namespace kbest::topk {
namespace {

using select::cpu::KeyFor;

// Stores make(row, entry) in each winner's slot, and the filler in the others.
template <class Word, class Key, class Make>
void WriteSlots(const Table& table, RowID first, std::int64_t k, const Winners<Key> winners, Word filler,
                Make make) {
    const Strides strides = table.strides;
    Word* slots = table(first.outer, first.inner).Address<Word>();
    const auto store = [=](std::int64_t r, std::int64_t i, Word word) {
        std::memcpy(slots + r * strides.inner + i * strides.along, &word, sizeof word);
    };
    // Rows that come together are neighbours in the output, so they make the inner loop.
    const std::int64_t count = winners.list.count;
    if (winners.rows > 1) {
        for (std::int64_t i = 0; i < count; ++i) {
            for (std::int64_t r = 0; r < winners.rows; ++r)
                store(r, i, make(r, i * winners.pitch + r * winners.rowPitch));
        }
    } else {
        for (std::int64_t i = 0; i < count; ++i) store(0, i, make(0, i * winners.pitch));
    }
    for (std::int64_t i = count; i < k; ++i) {
        for (std::int64_t r = 0; r < winners.rows; ++r) store(r, i, filler);
    }
}

template <class T>
void WriteRows(const Problem& problem, RowID first, const Winners<KeyFor<T>>& winners) {
    const select::Ranking ranking = problem.Ranking();
    const KeyFor<T>* keys = winners.list.keys;
    const KeyFor<T>* positions = winners.list.positions;
    const auto value = [=, &problem](std::int64_t r, std::int64_t entry) {
        // Most values come from their keys, which saves a scattered read of the input.
        const auto key = select::cpu::ToOrderKey<T>(keys[entry]);
        if (!select::IsAmbiguous<T>(key, ranking)) [[likely]]
            return select::FromKey<T>(key, ranking);
        const core::Row row = problem.input(first.outer, first.inner + r);
        select::Bits<T> bits = 0;
        std::memcpy(&bits, row.Address<T>(positions[entry]), sizeof bits);
        return bits;
    };
    if (problem.values.IsPresent())
        WriteSlots(problem.values, first, problem.K(), winners, select::WorstValue<T>(ranking), value);

    if (!problem.index.IsPresent()) return;
    const auto position = [=](std::int64_t /*r*/, std::int64_t entry) { return positions[entry]; };
    if (problem.index.type == X_INT64) {
        WriteSlots<std::int64_t>(problem.index, first, problem.K(), winners, -1, position);
    } else {
        WriteSlots<std::int32_t>(problem.index, first, problem.K(), winners, -1, position);
    }
}

}  // namespace

std::int64_t RowLength(const Problem& problem, RowID row) {
    if (!problem.lengths.IsPresent()) return problem.N();
    return std::clamp<std::int64_t>(problem.lengths(row.outer, row.inner).Index(), 0, problem.N());
}

template <class Key>
RowWriter<Key> ChooseRowWriter(TENSOR_DATA_TYPE type) {
    return select::DispatchKeyType(type, []<class T>(std::type_identity<T>) -> RowWriter<Key> {
        if constexpr (std::is_same_v<KeyFor<T>, Key>) return WriteRows<T>;
        return nullptr;
    });
}

template RowWriter<std::int32_t> ChooseRowWriter(TENSOR_DATA_TYPE type);
template RowWriter<std::int64_t> ChooseRowWriter(TENSOR_DATA_TYPE type);

}  // namespace kbest::topk
