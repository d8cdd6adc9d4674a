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

// All 32 lanes make the same calls. `first` is a multiple of 32.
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
            isFinished_ = problem.IsFinished(sentence_, beam);
            logits_ = problem.logits(sentence_, beam).template Address<T>(first);
            return;
        }
        // Loaded before the flag is looked at, so that the waits overlap.
        const std::int64_t place = problem.PlaceOf(sentence_);
        const WordList banned = problem.banned.ListOf(sentence_, beam, problem.beams);
        const WordList repeated = problem.repeated.ListOf(sentence_, beam, problem.beams);
        const std::int64_t forced = problem.forced.IsPresent() ? problem.forced(sentence_).Get() : kNoWord;
        isFinished_ = problem.IsFinished(sentence_, beam) | (place < 0);
        logits_ = problem.logits(place, beam).template Address<T>(first);
        if (isFinished_) return;
        if (problem.allowed.IsPresent() && LaneId() < kSlots && OwnGroup() * kWarpSize < problem.vocabulary)
            ruledOut_ = ~problem.allowed(place, beam).template At<MaskGroup>(OwnGroup());
        if (problem.banned.IsPresent()) ruledOut_ |= Members(problem.banned, banned, Cause::kBannedWord);
        if (problem.repeated.IsPresent())
            penalised_ = Members(problem.repeated, repeated, Cause::kRepeatedWord);
        if (IsWord(forced, Cause::kForcedWord)) ruledOut_ = ~GroupOf(static_cast<unsigned>(forced));
    }

    // Reports a bad entry in the beam's lists. Only the reader of its first words is sure to know of one.
    __device__ void ReportBadWords() const {
        if (fault_ != Cause::kNone) problem_.faults.Report(sentence_, fault_);
    }

    // Whether x is the logit for every word here.
    __device__ bool ReadsPlainLogits() const { return !isFinished_ && !problem_.bias.IsPresent(); }
    __device__ const T* Logits() const { return logits_; }

    // The two sets as masks: bit j of lane i is about word first + 32 i + j.
    __device__ MaskGroup RuledOut() const { return ruledOut_; }
    __device__ MaskGroup Penalised() const { return penalised_; }

    __device__ Words<kSlots> Read() const {
        Words<kSlots> words{{}, 0, 0};
        if (isFinished_) {
#pragma unroll
            for (int i = 0; i < kSlots; ++i)
                words.x[i] = first_ + i * kWarpSize + LaneId() == problem_.padWord ? 0 : -kInfinity;
            return words;
        }
        const std::int64_t stride = problem_.logits.strides.along;
        if (stride == 1 && first_ + kWords <= problem_.vocabulary) {
            // One instruction a load, where the general form takes five.
#pragma unroll
            for (int i = 0; i < kSlots; ++i) words.x[i] = math::Widen(logits_[i * kWarpSize + LaneId()]);
        } else {
            ForEachSlot<kSlots>(logits_, stride, -kInfinity, [&](int i, float logit) { words.x[i] = logit; });
        }
        if (problem_.bias.IsPresent()) AddBias(words.x);
        if (__any_sync(kFullWarp, ruledOut_ != 0)) words.ruledOut = Transposed(ruledOut_);
        if (__any_sync(kFullWarp, penalised_ != 0)) words.penalised = Transposed(penalised_);
        return words;
    }

private:
    __device__ void Note(Cause cause) { fault_ = cause > fault_ ? cause : fault_; }

    __device__ bool IsWord(std::int64_t entry, Cause ifBad) {
        if (IsBadWord(entry, problem_.vocabulary)) Note(ifBad);
        return entry >= 0 && entry < problem_.vocabulary;
    }

    // The number of the group that this lane holds.
    __device__ unsigned OwnGroup() const { return first_ / kWarpSize + LaneId(); }

    // This lane's part of the mask of one word.
    __device__ MaskGroup GroupOf(unsigned word) const {
        return word / kWarpSize == OwnGroup() ? BitOf(word) : 0;
    }

    // And of the mask of a set.
    __device__ MaskGroup Members(const WordSet& set, const WordList& list, Cause ifBad) {
        MaskGroup group = 0;
        if (set.mask != nullptr) {
            const MaskGroup* const mask = set.MaskOf(sentence_, beam_);
            if (LaneId() < kSlots && OwnGroup() < MaskGroups(problem_.vocabulary)) group = mask[OwnGroup()];
            if (first_ == 0 && HasWord(mask, problem_.vocabulary)) Note(ifBad);
        }
        for (std::int64_t start = 0; start < list.count; start += kWarpSize) {
            const std::int64_t entry =
                start + LaneId() < list.count ? set.Entry(list, start + LaneId()) : kNoWord;
            const auto word = static_cast<unsigned>(entry);
            unsigned hits = __ballot_sync(kFullWarp, IsWord(entry, ifBad) && word - first_ < kWords);
            for (; hits != 0; hits &= hits - 1)
                group |= GroupOf(__shfl_sync(kFullWarp, word, __ffs(hits) - 1));
        }
        return group;
    }

    // `start` is the element of word `first`. Has kLoads loads in flight.
    template <int kLoads, class Element, class Use>
    __device__ void ForEachSlot(const Element* start, std::int64_t stride, float pastTheEnd,
                                const Use& use) const {
        const Element* at = start + LaneId() * stride;
        const int left = problem_.vocabulary - static_cast<int>(first_) - LaneId();
#pragma unroll
        for (int slot = 0; slot < kSlots; slot += kLoads) {
            Element loaded[kLoads];
#pragma unroll
            for (int i = 0; i < kLoads; ++i, at += stride * kWarpSize) {
                loaded[i] = math::Narrow<Element>(pastTheEnd);
                if ((slot + i) * kWarpSize < left) loaded[i] = *at;
            }
#pragma unroll
            for (int i = 0; i < kLoads; ++i) use(slot + i, math::Widen(loaded[i]));
            __syncwarp();
        }
    }

    __device__ void AddBias(float (&x)[kSlots]) const {
        constexpr int kLoads = kSlots < 8 ? kSlots : 8;  // more would not fit in registers beside x
        const core::Row bias = problem_.bias(sentence_, beam_);
        const auto add = [&](int i, float term) { x[i] = __fadd_rn(x[i], term); };
        if (bias.type == X_FLOAT16)
            return ForEachSlot<kLoads>(bias.Address<Float16>(first_), bias.stride, 0, add);
        if (bias.type == X_BFLOAT16)
            return ForEachSlot<kLoads>(bias.Address<BFloat16>(first_), bias.stride, 0, add);
        ForEachSlot<kLoads>(bias.Address<float>(first_), bias.stride, 0, add);
    }

    const Problem& problem_;
    std::int64_t sentence_;
    unsigned beam_;
    unsigned first_;
    const T* logits_;
    bool isFinished_;
    MaskGroup ruledOut_ = 0;
    MaskGroup penalised_ = 0;
    Cause fault_ = Cause::kNone;
};

}  // namespace kbest::beam
