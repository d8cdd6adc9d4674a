#include "support/reference.h"

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <vector>

#include "support/encoding.h"
#include "support/parallel.h"

namespace kbest::test {
namespace {

bool IsLess(std::int64_t a, std::int64_t b) { return a < b; }
bool IsLess(double a, double b) { return a < b || (std::isnan(b) && !std::isnan(a)); }

template <class Number>
struct Item {
    Number value;
    std::int64_t position;
};

// Leaves the best k of a row's first `length` items in `items`, best first.
template <class Number>
void SelectRow(const Rows& input, std::int64_t start, std::int64_t length, std::int64_t k, bool largest,
               std::vector<Item<Number>>& items) {
    const auto comesFirst = [largest](const Item<Number>& a, const Item<Number>& b) {
        if (IsLess(a.value, b.value)) return !largest;
        if (IsLess(b.value, a.value)) return largest;
        return a.position < b.position;
    };
    const auto keepBest = [&] {
        if (std::ssize(items) <= k) return;
        std::nth_element(items.begin(), items.begin() + k, items.end(), comesFirst);
        items.resize(k);
    };

    items.clear();
    for (std::int64_t i = 0; i < length; ++i) {
        const std::uint64_t bits = input.Bits(start + i * input.inner);
        if constexpr (std::is_integral_v<Number>) {
            items.push_back({RankOfInteger(input.dataType, bits), i});
        } else {
            items.push_back({DecodeFloat(input.dataType, bits), i});
        }
        if (std::ssize(items) > 4 * k + 16384) keepBest();  // bounds the memory of a huge row
    }
    keepBest();
    std::sort(items.begin(), items.end(), comesFirst);
}

template <class Number>
Selection Select(const Rows& input, std::int64_t k, bool largest, std::span<const std::int64_t> lengths) {
    Selection best{Rows(input.dataType, input.outer, k, input.inner),
                   Rows(X_INT64, input.outer, k, input.inner)};
    const std::uint64_t worst = largest ? LeastBits(input.dataType) : GreatestBits(input.dataType);
    ParallelFor(input.Count(), input.n, [&](std::int64_t begin, std::int64_t end) {
        std::vector<Item<Number>> items;
        for (std::int64_t row = begin; row < end; ++row) {
            const std::int64_t length =
                lengths.empty() ? input.n : std::clamp<std::int64_t>(lengths[row], 0, input.n);
            const std::int64_t start = input.Start(row);
            SelectRow(input, start, length, k, largest, items);
            std::int64_t slot = best.values.Start(row);
            for (std::int64_t rank = 0; rank < k; ++rank, slot += input.inner) {
                const std::int64_t position = rank < length ? items[rank].position : -1;
                best.index.SetBits(slot, position);
                best.values.SetBits(slot, position < 0 ? worst : input.Bits(start + position * input.inner));
            }
        }
    });
    return best;
}

}  // namespace

Selection ReferenceTopK(const Rows& input, std::int64_t k, bool largest,
                        std::span<const std::int64_t> lengths) {
    return IsInteger(input.dataType) ? Select<std::int64_t>(input, k, largest, lengths)
                                     : Select<double>(input, k, largest, lengths);
}

Selection Keeping(const Selection& ranked, std::int64_t k,
                  const std::function<bool(std::int64_t, std::int64_t)>& keeps, bool largest) {
    const Rows& all = ranked.values;
    const std::vector<std::int64_t> noLengths(all.Count());
    Selection kept = ReferenceTopK(all, k, largest, noLengths);
    for (std::int64_t row = 0; row < all.Count(); ++row) {
        for (std::int64_t rank = 0, slot = 0; rank < all.n && slot < k; ++rank) {
            if (!keeps(row, rank)) continue;
            const std::int64_t from = all.Start(row) + rank * all.inner;
            const std::int64_t to = kept.values.Start(row) + slot++ * all.inner;
            kept.values.SetBits(to, all.Bits(from));
            kept.index.SetBits(to, ranked.index.Bits(from));
        }
    }
    return kept;
}

bool AreEqual(const Rows& values, std::int64_t row, std::int64_t rank, std::int64_t otherRank) {
    const std::uint64_t a = values.Bits(values.Start(row) + rank * values.inner);
    const std::uint64_t b = values.Bits(values.Start(row) + otherRank * values.inner);
    if (IsInteger(values.dataType)) return a == b;
    const double x = DecodeFloat(values.dataType, a);
    const double y = DecodeFloat(values.dataType, b);
    return !IsLess(x, y) && !IsLess(y, x);
}

}  // namespace kbest::test
