// Appending the chosen lanes of a vector to an array. Compiled once for each Highway target.
#if defined(KBEST_SELECT_CPU_APPEND_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KBEST_SELECT_CPU_APPEND_INL_H
#undef KBEST_SELECT_CPU_APPEND_INL_H
#else
#define KBEST_SELECT_CPU_APPEND_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "topk/cpu/selector/keys-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::select::cpu::HWY_NAMESPACE {

// Bit i is lane i.
template <class D>
HWY_INLINE std::uint64_t MaskBits(D d, hn::Mask<D> mask) {
    // No wider than what is stored: a load that spans a recent store and other bytes would stall.
    std::array<std::uint8_t, 8> bytes;
    hn::StoreMaskBits(d, mask, bytes.data());
    hwy::UnsignedFromSize<(kLanes<D> + 7) / 8> bits = 0;
    std::memcpy(&bits, bytes.data(), sizeof bits);
    return bits;
}

// Moves the lanes of a mask to the front of any number of vectors.
template <class D>
class Packer {
public:
    using Lane = hn::TFromD<D>;

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_SSE4
    // With GCC, Highway 1.0.3's Compress copies its table to the stack on every call.
    HWY_INLINE explicit Packer(hn::Mask<D> mask) : bits_(MaskBits(D{}, mask)) {}
    HWY_INLINE std::int64_t Count() const { return std::popcount(bits_); }
    HWY_INLINE void Store(hn::Vec<D> v, Lane* to) const {
        const hn::Repartition<std::int32_t, D> words;
        const auto order = hn::SetTableIndices(words, kOrders[bits_].data());
        hn::StoreU(hn::BitCast(D{}, hn::TableLookupLanes(hn::BitCast(words, v), order)), D{}, to);
    }

private:
    static constexpr int kWordsPerLane = sizeof(Lane) / 4;
    alignas(64) static constexpr auto kOrders = [] {
        std::array<std::array<std::int32_t, kLanes<D> * kWordsPerLane>, 1U << kLanes<D>> orders{};
        for (unsigned bits = 0; bits < orders.size(); ++bits) {
            int filled = 0;
            for (int word = 0; word < kLanes<D> * kWordsPerLane; ++word) {
                if (((bits >> (word / kWordsPerLane)) & 1U) != 0) orders[bits][filled++] = word;
            }
        }
        return orders;
    }();
    std::uint64_t bits_;
#else
    HWY_INLINE explicit Packer(hn::Mask<D> mask) : mask_(mask) {}
    HWY_INLINE std::int64_t Count() const { return static_cast<std::int64_t>(hn::CountTrue(D{}, mask_)); }
    HWY_INLINE void Store(hn::Vec<D> v, Lane* to) const {
#if HWY_TARGET == HWY_AVX3
        // Highway's CompressStore is microcoded on Zen 4. Its Compress uses a table for 8-byte lanes, and
        // else the form that zeroes the other lanes, which on Zen 5 waits for its register's last value.
        if constexpr (sizeof(Lane) == 8) {
            _mm512_storeu_si512(to, _mm512_mask_compress_epi64(v.raw, mask_.raw, v.raw));
        } else {
            _mm512_storeu_si512(to, _mm512_mask_compress_epi32(v.raw, mask_.raw, v.raw));
        }
#else
        hn::StoreU(hn::Compress(v, mask_), D{}, to);
#endif
    }

private:
    hn::Mask<D> mask_;
#endif
};

// Writes a whole vector to each array, so lists can be compacted in place but need room past their end.
template <class D>
HWY_INLINE void Append(D /*d*/, hn::Mask<D> mask, hn::Vec<D> keys, hn::Vec<D> positions,
                       Candidates<hn::TFromD<D>>& list) {
    const Packer<D> packer(mask);
    packer.Store(keys, list.keys + list.count);
    packer.Store(positions, list.positions + list.count);
    list.count += packer.Count();
}

}  // namespace kbest::select::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
