// Logits and their companions for the tests of BeamStep and Sample.
#pragma once

#include <gmock/gmock.h>
#include <kbest/kbest.h>

#include <algorithm>
#include <array>
#include <vector>

#include "support/bad_data.h"
#include "support/errors.h"
#include "support/views.h"

namespace kbest::test::logits {

// SplitMix64. Unlike the standard distributions, it gives the same numbers everywhere.
class Random {
public:
    explicit Random(std::uint64_t seed) : state_(seed) {}

    std::uint64_t Bits() {
        std::uint64_t z = state_ += 0x9E3779B97F4A7C15;
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
        z = (z ^ z >> 27) * 0x94D049BB133111EB;
        return z ^ z >> 31;
    }
    int Below(std::int64_t limit) { return static_cast<int>(Bits() % limit); }
    // Bell-shaped, with a standard deviation of 1.15.
    float Bell() {
        const std::uint64_t z = Bits();
        const auto sum = (z & 0xFFFF) + (z >> 16 & 0xFFFF) + (z >> 32 & 0xFFFF) + (z >> 48);
        return static_cast<float>(sum) * 0x1p-15F - 4;
    }
    template <class T>
    T Pick(std::initializer_list<T> items) {
        return items.begin()[Below(std::ssize(items))];
    }

private:
    std::uint64_t state_;
};

enum class Kind { Bell, Peaked, Ties, Equal, Ascending, Descending, Narrow, Masked, Clustered, Spaced, Last };
inline constexpr std::array kKinds = {Kind::Bell,      Kind::Peaked,     Kind::Ties,   Kind::Equal,
                                      Kind::Ascending, Kind::Descending, Kind::Narrow, Kind::Masked,
                                      Kind::Clustered, Kind::Spaced,     Kind::Last};

// Every row has a finite logit.
inline std::vector<float> MakeLogits(std::int64_t rows, int words, Kind kind, Random& random) {
    std::vector<float> logits;
    logits.reserve(rows * words);
    for (std::int64_t row = 0; row < rows; ++row) {
        const int spot = random.Below(words);
        const auto logitAt = [&](int word, float bell) -> float {
            switch (kind) {
                case Kind::Bell:
                    return bell;
                case Kind::Peaked:
                    return 6 * bell;
                case Kind::Ties:
                    return std::floor(bell);
                case Kind::Equal:
                    return 1.5F;
                case Kind::Ascending:
                    return 8.0F * word / words;
                case Kind::Descending:
                    return -8.0F * word / words;
                case Kind::Narrow:
                    return 1 + bell * 0x1p-18F;
                case Kind::Masked:
                    return word == spot || bell > 3.3F ? bell : -kInf;
                case Kind::Clustered:
                    return word >= spot && word < spot + 300 ? bell + 12 : bell;
                case Kind::Spaced:  // one lane's share
                    return word % 32 == spot % 32 ? bell + 12 : bell;
                case Kind::Last:  // the ends of chunks and of the row
                    return word % 1024 == 1023 || word == words - 1 ? bell + 12 : bell;
            }
            return 0;
        };
        for (int word = 0; word < words; ++word) logits.push_back(logitAt(word, random.Bell()));
    }
    return logits;
}

// Replaces each value by what a tensor of this type holds for it.
inline void RoundTo(TENSOR_DATA_TYPE type, std::vector<float>& values) {
    if (type == X_FLOAT) return;
    for (float& value : values) value = static_cast<float>(DecodeFloat(type, Encode(type, value)));
}

}  // namespace kbest::test::logits
