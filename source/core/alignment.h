// Whether rows can be moved in packs of several items.
#pragma once

#include <cstdint>

#include "core/table.h"

namespace kbest::core {

// Whether the row is dense, and starts at a multiple of this many items. One that is absent does.
inline bool IsAligned(const Row& row, std::int64_t items) {
    if (row.data == nullptr) return true;
    return row.stride == 1 &&
           reinterpret_cast<std::uintptr_t>(row.Bytes(0)) % (items * UnitSize(row.type)) == 0;
}

// The same for every row, whose length must also be a multiple.
inline bool IsAligned(const Table& table, std::int64_t items) {
    if (!table.IsPresent()) return true;
    return IsAligned(table(0), items) && table.length % items == 0 && table.strides.outer % items == 0 &&
           table.strides.inner % items == 0;
}

}  // namespace kbest::core
