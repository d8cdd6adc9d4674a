#include "topk/cpu/row_io.h"

#include <algorithm>
#include <cstring>
#include <type_traits>
#include <utility>

#include "select/paths.h"

namespace kbest::topk {
namespace {

using select::cpu::Kernels;
using select::cpu::KeyFor;

// Where all slots have winners, and both lie in runs of neighbours, it calls write(entry, count, slots) for
// each run. Returns whether that was so, and every call succeeded.
template <class Key, class Write>
bool WriteRuns(const Table& table, RowID first, std::int64_t k, const Winners<Key>& winners, Write write) {
    struct Axis {
        std::int64_t count, entries, slots;  // the last two are steps
        bool Follows(std::int64_t length) const {
            return count == 1 || (entries == length && slots == length);
        }
    };
    Axis run{k, winners.pitch, table.strides.along};
    Axis other{winners.rows, winners.rowPitch, table.strides.inner};
    if (!run.Follows(1) || run.count == 1) std::swap(run, other);
    if (!run.Follows(1) || winners.list.count < k) return false;
    if (other.Follows(run.count)) run.count *= std::exchange(other.count, 1);
    if (run.count < select::cpu::kMinRun) return false;

    auto* const slots = static_cast<std::byte*>(table(first.outer, first.inner).Bytes(0));
    for (std::int64_t i = 0; i < other.count; ++i) {
        if (!write(i * other.entries, run.count, slots + i * other.slots * UnitSize(table.type)))
            return false;
    }
    return true;
}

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
void WriteValues(const Kernels<KeyFor<T>>& kernels, const Problem& problem, RowID first,
                 const Winners<KeyFor<T>>& winners) {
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
    const auto run = [&](std::int64_t entry, std::int64_t count, std::byte* slots) {
        const bool isWritten = kernels.writeValues(kernels.format, keys + entry, count, slots);
        select::CountPath(select::Path::CpuValuesWrittenAgain, !isWritten);
        return isWritten;
    };
    if (!WriteRuns(problem.values, first, problem.K(), winners, run))
        WriteSlots(problem.values, first, problem.K(), winners, select::WorstValue<T>(ranking), value);
}

template <class Index, class Key>
void WriteIndex(const Problem& problem, RowID first, const Winners<Key>& winners) {
    const Key* positions = winners.list.positions;
    const auto position = [=](std::int64_t /*r*/, std::int64_t entry) { return positions[entry]; };
    const auto run = [=](std::int64_t entry, std::int64_t count, std::byte* slots) {
        std::copy_n(positions + entry, count, reinterpret_cast<Index*>(slots));
        return true;
    };
    if (!WriteRuns(problem.index, first, problem.K(), winners, run))
        WriteSlots<Index>(problem.index, first, problem.K(), winners, -1, position);
}

template <class T>
void WriteRows(const Kernels<KeyFor<T>>& kernels, const Problem& problem, RowID first,
               const Winners<KeyFor<T>>& winners) {
    if (problem.values.IsPresent()) WriteValues<T>(kernels, problem, first, winners);
    if (!problem.index.IsPresent()) return;
    if (problem.index.type == X_INT64) {
        WriteIndex<std::int64_t>(problem, first, winners);
    } else {
        WriteIndex<std::int32_t>(problem, first, winners);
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
