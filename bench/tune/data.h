// Inputs for the tuner, made on the GPU, and a fingerprint of its outputs.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "topk/problem.h"

namespace kbest::tune {

enum class Data { Normal, Ascending, Descending, Equal, Narrow, Masked, Sawtooth, Few };
inline constexpr std::array<std::string_view, 8> kDataNames = {"normal", "ascending", "descending", "equal",
                                                               "narrow", "masked",    "sawtooth",   "few"};

// Fills `count` elements with copies of a contiguous [outer, n, inner] shape, each with its own random
// numbers.
void Fill(void* input, std::int64_t count, const topk::Problem& problem, Data data);

// Equal for equal contiguous int32 indices; the order within a row counts only if the problem is sorted.
std::uint64_t Fingerprint(const topk::Problem& problem);

}  // namespace kbest::tune
