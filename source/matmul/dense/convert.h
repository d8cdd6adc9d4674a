// A change of float type, as a step of core::ForEach.
#pragma once

#include <cstdint>

#include "core/numbers.h"
#include "core/table.h"

namespace kbest::dense {

// Both tables have an `inner` of 1. Only `from` may be float64.
struct Convert {
    core::Table from;
    core::Table to;

    KBEST_HOST_DEVICE void operator()(std::int64_t row, std::int64_t i) const {
        core::SetFloat(to(row), i, core::NumberAt(from(row), i));
    }
};

}  // namespace kbest::dense
