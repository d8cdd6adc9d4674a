// Lets a warp read a range of one beam's logits, with the call's bias, bans and penalties applied.
#pragma once

#include <kbest/dtype_traits.h>
#include <kbest/block/warp.cuh>

#include <cuda/std/limits>

#include "core/math/convert.h"
#include "decode/beam_step/cuda/kernels.h"
#include "select/order.h"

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

// Shared memory for the calling warp's mask.
__device__ inline MaskGroup* WarpMask() {
    __shared__ MaskGroup masks[1024];
    return masks + WarpId() * kWarpSize;
}

// All 32 lanes make the same calls. `first` is a multiple of 32. The logits have one of Types, which is
// looked up at run time so that most kernels are compiled only once.
// kIsPlain leaves out the code for a bias and for word rules.
template <int kSlots, class Types = FloatTypes, bool kIsPlain = false>
class WordReader {
public:
    static constexpr unsigned kWords = kSlots * kWarpSize;

    // It reads no memory, so a kernel may make one while the kernel before still runs.
    __device__ WordReader(const Batch& batch, unsigned sentenceInBatch, unsigned beam, unsigned first)
        : problem_(batch.problem),
          place_(batch.firstSentence + sentenceInBatch),
          sentence_(place_),
          beam_(beam),
          first_(first),
          hasRules_(!kIsPlain && batch.hasWordRules),
          logits_(FirstOf<Types>(problem_.logits(place_, beam_))) {}

    // Open and then ReadOpened.
    __device__ Words<kSlots> Read() {
        Open();
        return ReadOpened();
    }

    // Finds out whether the beam has logits.
    __device__ void Open() {
        const Problem& problem = problem_;
        int slot = 0;
        // Loaded before the flag is looked at, so that the loads' latencies overlap.
        if (hasRules_) {
            if (problem.slots != nullptr) {
                slot = problem.slots[place_];
                sentence_ = max(slot, 0);  // a place that is skipped makes these loads too, and uses none
            }
            if (problem.banned.spans != nullptr)
                banned_ = problem.banned.spans[sentence_ * problem.beams + beam_];
            if (problem.repeated.spans != nullptr)
                repeated_ = problem.repeated.spans[sentence_ * problem.beams + beam_];
            if (problem.forced.IsPresent()) forced_ = problem.forced(sentence_).Get();
        }
        isFinished_ = problem.IsFinished(sentence_, beam_) | (slot < 0);
    }

    // Finds the words that are ruled out or penalised. Call it with the logits' loads in flight.
    __device__ void ReadRules() {
        const Problem& problem = problem_;
        if (!hasRules_) return;
        MaskGroup allowed = ~0U;
        if (problem.allowed.IsPresent() && LaneId() < kSlots && OwnGroup() * kWarpSize < problem.vocabulary)
            allowed = problem.allowed(place_, beam_).template At<MaskGroup>(OwnGroup());
        if (problem.banned.IsPresent()) ruledOut_ = Members(problem.banned, banned_, Cause::kBannedWord);
        if (problem.repeated.IsPresent())
            penalised_ = Members(problem.repeated, repeated_, Cause::kRepeatedWord);
        ruledOut_ |= ~allowed;
        if (forced_ == kNoWord) return;
        if (IsBadWord(forced_, problem.vocabulary)) return Note(Cause::kForcedWord);
        ruledOut_ = forced_ / kWarpSize == OwnGroup() ? ~BitOf(static_cast<unsigned>(forced_)) : ~0U;
    }

    // After ReadRules, reports a bad entry in the beam's lists. Only the reader of its first words is sure to
    // know of one.
    __device__ void ReportBadWords() const {
        if (fault_ != Cause::kNone) problem_.faults.Report(sentence_, fault_);
    }

    // Whether x is the logit for every word here.
    __device__ bool ReadsPlainLogits() const { return !isFinished_ && !problem_.bias.IsPresent(); }
    __device__ const void* Logits() const { return logits_; }

    // The two sets as masks: bit j of lane i is about word first + 32 i + j.
    __device__ MaskGroup RuledOut() const { return ruledOut_; }
    __device__ MaskGroup Penalised() const { return penalised_; }

    __device__ Words<kSlots> ReadOpened() {
        Words<kSlots> words{{}, 0, 0};
        if (isFinished_) {
#pragma unroll
            for (int i = 0; i < kSlots; ++i)
                words.x[i] = first_ + i * kWarpSize + LaneId() == problem_.padWord ? 0 : -kInfinity;
            return words;
        }
        unsigned bits[kSlots];
        unsigned minusInfinity = 0;
        ForOwnType([&]<class T>(std::type_identity<T>) { minusInfinity = select::Order<T>::kLeast; });
        Load(logits_, SizeOf<Types>(problem_.logits.type), problem_.logits.strides.along, 0, minusInfinity,
             bits);
        ReadRules();
        ForOwnType([&]<class T>(std::type_identity<T>) {
#pragma unroll
            for (int i = 0; i < kSlots; ++i) words.x[i] = Widen<T>(bits[i]);
        });
        if (!kIsPlain && problem_.bias.IsPresent()) AddBias(words.x);
        if (!hasRules_) return words;
        if (__any_sync(kFullWarp, ruledOut_ != 0)) words.ruledOut = Transposed(ruledOut_);
        if (__any_sync(kFullWarp, penalised_ != 0)) words.penalised = Transposed(penalised_);
        return words;
    }

private:
    template <class Function>
    __device__ void ForOwnType(const Function& function) const {
        DispatchDataType<Types>(problem_.logits.type, function);
    }

    template <class Set>
    __device__ static int SizeOf(TENSOR_DATA_TYPE type) {
        return DispatchDataType<Set>(
            type, []<class T>(std::type_identity<T>) { return static_cast<int>(sizeof(T)); });
    }

    template <class Set>
    __device__ const void* FirstOf(const core::Row& row) const {
        return static_cast<const std::byte*>(row.data) +
               (row.start + first_ * row.stride) * SizeOf<Set>(row.type);
    }

    template <class T>
    __device__ static float Widen(unsigned bits) {
        return math::Widen(math::BitCast<T>(static_cast<select::Bits<T>>(bits)));
    }

    __device__ void Note(Cause cause) { fault_ = cause > fault_ ? cause : fault_; }

    // The number of the group that this lane holds.
    __device__ unsigned OwnGroup() const { return first_ / kWarpSize + LaneId(); }

    // This lane's part of the mask of a set. `span` is the beam's, if the set has spans.
    __device__ MaskGroup Members(const WordSet& set, WordSpan span, Cause ifBad) {
        MaskGroup group = 0;
        if (set.mask != nullptr) {
            const MaskGroup* const mask = set.MaskOf(sentence_, beam_);
            if (LaneId() < kSlots && OwnGroup() < MaskGroups(problem_.vocabulary)) group = mask[OwnGroup()];
            if (first_ == 0 && HasWord(mask, problem_.vocabulary)) Note(ifBad);
        }
        const unsigned count = set.spans != nullptr ? span.count : static_cast<unsigned>(set.list.length);
        if (count == 0) return group;

        // Each entry that lies in this range sets its bit in a mask in shared memory.
        MaskGroup* const own = WarpMask();
        own[LaneId()] = group;
        __syncwarp();
        const core::Row list = set.spans != nullptr ? core::Row{const_cast<int*>(span.words), 0, 1, X_INT}
                                                    : set.list(sentence_, beam_);
        if (list.type == X_INT && list.stride == 1) {
            Mark<4>(count, own, [at = list.Address<int>()](unsigned i) { return at[i]; });
        } else {
            Mark<1>(count, own, [&](unsigned i) { return list.Get(i); });
        }
        if (first_ == 0 && set.spans == nullptr && HasBadEntry(list, count)) Note(ifBad);
        __syncwarp();
        return own[LaneId()];
    }

    template <int kLoads, class Entry>
    __device__ void Mark(unsigned count, MaskGroup* mask, const Entry& entry) const {
        using Word = std::make_unsigned_t<decltype(entry(0))>;
        const unsigned words =
            min(kWords, static_cast<unsigned>(max(problem_.vocabulary - static_cast<int>(first_), 0)));
#pragma unroll 1
        for (unsigned start = LaneId(); start < count; start += kLoads * kWarpSize) {
            Word places[kLoads];
#pragma unroll
            for (int i = 0; i < kLoads; ++i)
                places[i] = start + i * kWarpSize < count ? entry(start + i * kWarpSize) : kNoWord;
#pragma unroll
            for (Word place : places) {
                place -= first_;
                if (place < words) atomicOr(mask + place / kWarpSize, BitOf(static_cast<unsigned>(place)));
            }
        }
    }

    // Each lane checks its own share of the list, so the lanes' answers may differ.
    __device__ bool HasBadEntry(const core::Row& list, unsigned count) const {
        bool hasBad = false;
#pragma unroll 1
        for (unsigned i = LaneId(); i < count; i += kWarpSize)
            hasBad |= IsBadWord(list.Get(i), problem_.vocabulary);
        return hasBad;
    }

    // The bits of the slots from `firstSlot` on, where `start` is the element of word `first`.
    template <int kCount>
    __device__ void Load(const void* start, int size, std::int64_t stride, int firstSlot, unsigned pastTheEnd,
                         unsigned (&loaded)[kCount]) const {
        const int own = firstSlot * kWarpSize + LaneId();
        const auto load = [&]<class Element>(const Element* at) {
            if (stride == 1 && first_ + kWords <= problem_.vocabulary) {
                // One instruction a load, where the general form takes five.
#pragma unroll
                for (int i = 0; i < kCount; ++i) loaded[i] = at[own + i * kWarpSize];
                return;
            }
            at += own * stride;
            const int left = problem_.vocabulary - static_cast<int>(first_) - own;
#pragma unroll
            for (int i = 0; i < kCount; ++i, at += stride * kWarpSize)
                loaded[i] = i * kWarpSize < left ? *at : pastTheEnd;
        };
        size == 2 ? load(static_cast<const std::uint16_t*>(start))
                  : load(static_cast<const std::uint32_t*>(start));
    }

    __device__ void AddBias(float (&x)[kSlots]) const {
        constexpr int kLoads = kSlots < 16 ? kSlots : 16;  // more would not fit in registers beside x
        const core::Row bias = problem_.bias(sentence_, beam_);
#pragma unroll
        for (int slot = 0; slot < kSlots; slot += kLoads) {
            unsigned terms[kLoads];
            Load(FirstOf<FloatTypes>(bias), SizeOf<FloatTypes>(bias.type), bias.stride, slot, 0, terms);
            DispatchDataType<FloatTypes>(bias.type, [&]<class T>(std::type_identity<T>) {
#pragma unroll
                for (int i = 0; i < kLoads; ++i) x[slot + i] = __fadd_rn(x[slot + i], Widen<T>(terms[i]));
            });
        }
    }

    const Problem& problem_;
    std::int64_t place_;
    std::int64_t sentence_;
    unsigned beam_;
    unsigned first_;
    bool hasRules_;
    const void* logits_;
    bool isFinished_ = false;
    WordSpan banned_;
    WordSpan repeated_;
    std::int64_t forced_ = kNoWord;
    MaskGroup ruledOut_ = 0;
    MaskGroup penalised_ = 0;
    Cause fault_ = Cause::kNone;
};

}  // namespace kbest::beam
