// Seeded inputs of the kinds that break selection kernels, for every dtype.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>

#include "support/rows.h"

namespace kbest::test {

// For integers, the extremes of the type stand in for infinities and NaNs, and small numbers for zeros and
// denormals.
enum class DataKind {
    Normal,
    Ties,       // about four copies of each value
    FewValued,  // five values
    Ascending,  // strictly, where the type has enough values
    Descending,
    Sawtooth,
    AllEqual,
    Narrow,       // differs in the low bits only
    Masked,       // -inf but for a few items
    NanPayloads,  // normal, with NaNs of both signs; some rows are nearly all NaN
    SignedZeros,
    Infinities,
    Denormals,
    RandomBits,
    PackedWinners,   // one run of great values, and one of small values
    StridedWinners,  // the same at a power-of-two stride, as one thread's share would be
};

inline constexpr std::array kAllDataKinds = {
    DataKind::Normal,     DataKind::Ties,        DataKind::FewValued,     DataKind::Ascending,
    DataKind::Descending, DataKind::Sawtooth,    DataKind::AllEqual,      DataKind::Narrow,
    DataKind::Masked,     DataKind::NanPayloads, DataKind::SignedZeros,   DataKind::Infinities,
    DataKind::Denormals,  DataKind::RandomBits,  DataKind::PackedWinners, DataKind::StridedWinners,
};

const char* DataKindName(DataKind kind);

// The same arguments give the same bits on every machine.
Rows MakeRows(TENSOR_DATA_TYPE dataType, std::int64_t outer, std::int64_t n, std::int64_t inner,
              DataKind kind, std::uint64_t seed);

// One row of these numbers.
Rows RowOf(TENSOR_DATA_TYPE dataType, std::initializer_list<double> numbers);

// Float rows with x[i] = i.
Rows CountingRows(std::int64_t outer, std::int64_t n);

}  // namespace kbest::test
