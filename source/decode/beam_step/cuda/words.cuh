// A warp's view of a stretch of one beam's words, with the call's options applied.
#pragma once

#include <kbest/dtype_traits.h>
#include <kbest/block/warp.cuh>

#include <cuda/std/limits>

#include "core/math/convert.h"
#include "decode/beam_step/cuda/kernels.h"

namespace kbest::beam {

using core::Cause;

inline constexpr float kInfinity = cuda::std::numeric_limits<float>::infinity();

// Slot i of lane l is word first + 32 i + l. Bit i of a mask is about slot i.
template <int kSlots>
struct Words {
    float x[kSlots];  // -inf past the row's end
    unsigned ruledOut;
    unsigned penalised;

    __device__ float Eligible(int i) const { return (ruledOut >> i & 1) != 0 ? -kInfinity : x[i]; }
    __device__ bool IsPenalised(int i) const { return (penalised >> i & 1) != 0; }
};

// Bit j of lane i becomes bit i of lane j. Each round swaps the off-diagonal blocks of half the last size.
__device__ inline unsigned Transposed(unsigned bits) {
    unsigned low = 0xFFFF;
#pragma unroll
    for (int size = kWarpSize / 2; size > 0; size /= 2, low ^= low << size) {
        const unsigned other = __shfl_xor_sync(kFullWarp, bits, size);
        bits = (LaneId() & size) != 0 ? (bits & ~low) | (other & ~low) >> size
                                      : (bits & low) | (other & low) << size;
    }
    return bits;
}

// All 32 lanes make the same calls.
template <class T, int kSlots>
class WordReader {
public:
    static constexpr unsigned kWords = kSlots * kWarpSize;

    __device__ WordReader(const Batch& batch, unsigned sentenceInBatch, unsigned beam, unsigned first)
        : problem_(batch.problem),
          sentence_(batch.firstSentence + sentenceInBatch),
          beam_(beam),
          first_(first) {
        const Problem& problem = problem_;
        if (!batch.hasWordRules) {
            isFinished_ = IsFinished();
            return;
        }
        // Loaded before the flag is looked at, so that the three waits overlap.
        const std::int64_t bannedCount = problem.banned.Count(sentence_ * problem.beams + beam);
        const std::int64_t repeatedCount = problem.repeated.Count(sentence_ * problem.beams + beam);
        isFinished_ = IsFinished();
        if (isFinished_) return;
        if (problem.banned.IsPresent()) ruledOut_ = Members(problem.banned, bannedCount, Cause::kBannedWord);
        if (problem.repeated.IsPresent())
            penalised_ = Members(problem.repeated, repeatedCount, Cause::kRepeatedWord);
        if (problem.forced.IsPresent()) {
            const std::int64_t forced = Item(problem.forced, 0);
            if (IsWord(forced, Cause::kForcedWord)) ruledOut_ = ~SlotOf(static_cast<unsigned>(forced));
        }
    }

    // Reports a bad entry in the beam's lists. Only the reader of its first words is sure to know of one.
    __device__ void ReportBadWords() const {
        if (fault_ != Cause::kNone) problem_.faults.Report(sentence_, fault_);
    }

    // Whether x is the logit for every word here, and none is special.
    __device__ bool IsPlain() const {
        return !isFinished_ && problem_.bias.data == nullptr &&
               !__any_sync(kFullWarp, (ruledOut_ | penalised_) != 0);
    }

    __device__ const T* Logits() const {
        return problem_.logits(sentence_, beam_).template Address<T>(first_);
    }

    __device__ Words<kSlots> Read() const {
        Words<kSlots> words{{}, ruledOut_, penalised_};
        if (isFinished_) {
            const unsigned pad = SlotOf(problem_.padWord);
#pragma unroll
            for (int i = 0; i < kSlots; ++i) words.x[i] = (pad >> i & 1) != 0 ? 0 : -kInfinity;
            return words;
        }
        if (problem_.logits.strides.along == 1 && first_ + kWords <= problem_.vocabulary) {
            // One instruction a load, where the general form takes five.
            const T* logits = Logits() + LaneId();
#pragma unroll
            for (int i = 0; i < kSlots; ++i) words.x[i] = math::Widen(logits[i * kWarpSize]);
        } else {
            ForEachSlot<T, kSlots>(problem_.logits, -kInfinity,
                                   [&](int i, float logit) { words.x[i] = logit; });
        }
        if (problem_.bias.IsPresent()) AddBias(words.x);
        return words;
    }

private:
    __device__ std::int64_t Item(const Table& list, std::int64_t i) const {
        return list(sentence_, beam_).Get(i);
    }

    __device__ bool IsFinished() const {
        return problem_.finished.IsPresent() && Item(problem_.finished, 0) != 0;
    }

    __device__ void Note(Cause cause) { fault_ = cause > fault_ ? cause : fault_; }

    __device__ bool IsWord(std::int64_t entry, Cause ifBad) {
        if (IsBadWord(entry, problem_.vocabulary)) Note(ifBad);
        return entry >= 0 && entry < problem_.vocabulary;
    }

    // This lane's mask of one word.
    __device__ unsigned SlotOf(unsigned word) const {
        const unsigned place = word - first_;
        return place < kWords && place % kWarpSize == LaneId() ? 1U << (place / kWarpSize) : 0;
    }

    // This lane's slots that are in the set.
    __device__ unsigned Members(const WordSet& set, std::int64_t count, Cause ifBad) {
        unsigned slots = set.mask != nullptr ? Masked(set.MaskOf(sentence_, beam_), ifBad) : 0;
        for (std::int64_t start = 0; start < count; start += kWarpSize) {
            const std::int64_t entry = start + LaneId() < count ? Item(set.list, start + LaneId()) : kNoWord;
            const auto word = static_cast<unsigned>(entry);
            unsigned hits = __ballot_sync(kFullWarp, IsWord(entry, ifBad) && word - first_ < kWords);
            for (; hits != 0; hits &= hits - 1)
                slots |= SlotOf(__shfl_sync(kFullWarp, word, __ffs(hits) - 1));
        }
        return slots;
    }

    // A mask's group is one slot of all the lanes, so lane i loads that of slot i.
    __device__ unsigned Masked(const MaskGroup* mask, Cause ifBad) {
        const unsigned group = first_ / kWarpSize + LaneId();
        const MaskGroup bits = LaneId() < kSlots && group < MaskGroups(problem_.vocabulary) ? mask[group] : 0;
        if (first_ == 0 && HasWord(mask, problem_.vocabulary)) Note(ifBad);
        return __any_sync(kFullWarp, bits != 0) ? Transposed(bits) : 0;
    }

    // Has kLoads loads in flight.
    template <class Element, int kLoads, class Use>
    __device__ void ForEachSlot(const Table& table, float pastTheEnd, const Use& use) const {
        const Element* at = table(sentence_, beam_).Address<Element>(first_ + LaneId());
        const int left = problem_.vocabulary - static_cast<int>(first_) - LaneId();
        const std::int64_t step = table.strides.along * kWarpSize;
#pragma unroll
        for (int start = 0; start < kSlots; start += kLoads) {
            Element loaded[kLoads];
#pragma unroll
            for (int i = 0; i < kLoads; ++i, at += step) {
                loaded[i] = math::Narrow<Element>(pastTheEnd);
                if ((start + i) * kWarpSize < left) loaded[i] = *at;
            }
#pragma unroll
            for (int i = 0; i < kLoads; ++i) use(start + i, math::Widen(loaded[i]));
            __syncwarp();
        }
    }

    __device__ void AddBias(float (&x)[kSlots]) const {
        constexpr int kLoads = 8;  // more would not fit in registers beside x
        const auto add = [&](int i, float bias) { x[i] = __fadd_rn(x[i], bias); };
        if (problem_.bias.type == X_FLOAT16) return ForEachSlot<Float16, kLoads>(problem_.bias, 0, add);
        if (problem_.bias.type == X_BFLOAT16) return ForEachSlot<BFloat16, kLoads>(problem_.bias, 0, add);
        ForEachSlot<float, kLoads>(problem_.bias, 0, add);
    }

    const Problem& problem_;
    std::int64_t sentence_;
    unsigned beam_;
    unsigned first_;
    bool isFinished_ = false;
    unsigned ruledOut_ = 0;
    unsigned penalised_ = 0;
    Cause fault_ = Cause::kNone;
};

}  // namespace kbest::beam
