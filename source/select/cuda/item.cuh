// An item is a key and an index. No two items of a row are equal, so there are no ties among items, and no
// result depends on the order in which threads find them.
#pragma once

#include <cstdint>
#include <type_traits>

#include "select/order.h"

namespace kbest::select {

// The key of order.h in a whole register.
template <class T>
using Key = std::conditional_t<sizeof(T) == 8, unsigned long long, unsigned>;

template <class T>
inline constexpr Key<T> kGreatestKey = static_cast<Bits<T>>(~Bits<T>{0});

template <class T>
__device__ Key<T> KeyOf(Bits<T> bits, Ranking ranking) {
    if constexpr (std::is_same_v<T, float>) {
        // Adding zero turns -0.0 into +0.0 and every NaN into 0x7FFFFFFF, on a pipe that is otherwise idle.
        unsigned plain = 0;
        asm("add.rn.f32 %0, %1, 0f00000000;" : "=r"(plain) : "r"(bits));
        const unsigned key = static_cast<int>(plain) < 0 ? 0U - plain : plain + Order<float>::kSign;
        return key ^ (ranking.largest ? 0U : ~0U);
    } else {
        return ToKey<T>(bits, ranking);
    }
}

// All zero bits make the empty item, whose index is -1 and which ranks below every real one.
template <class K>
struct alignas(2 * sizeof(K)) Item {
    unsigned invertedIndex;
    K key;

    __device__ static Item Of(K key, unsigned index) { return {~index, key}; }
    __device__ unsigned Index() const { return ~invertedIndex; }
    __device__ bool IsEmpty() const { return invertedIndex == 0; }

    __device__ bool Beats(const Item& other) const {
        if constexpr (sizeof(K) == 4) {
            return Packed() > other.Packed();
        } else {
            return key > other.key || (key == other.key && invertedIndex > other.invertedIndex);
        }
    }

private:
    __device__ unsigned long long Packed() const {
        return static_cast<unsigned long long>(key) << 32 | invertedIndex;
    }
};

template <class T>
using ItemOf = Item<Key<T>>;

}  // namespace kbest::select
