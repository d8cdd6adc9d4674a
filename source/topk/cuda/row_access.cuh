// From a row's number to its input, its levels of maxima and its outputs.
#pragma once

#include "select/cuda/row.cuh"
#include "topk/cuda/kernels.h"

namespace kbest::topk {

// Where a row's input and outputs start.
template <class T>
struct RowAddresses {
    const select::Bits<T>* input;
    select::Bits<T>* values;
    std::int64_t firstIndex;  // an offset in Problem::index, in elements
};

template <class T>
struct RowOutput {
    using Bits = select::Bits<T>;

    const Batch& batch;
    RowAddresses<T> addresses;

    __device__ Bits ValueOf(const select::ItemOf<T>& item) const {
        const auto key = static_cast<Bits>(item.key);
        Bits value = select::FromKey<T>(key, batch.ranking);
        if (item.IsEmpty()) {
            value = select::WorstValue<T>(batch.ranking);
        } else if (select::IsAmbiguous<T>(key, batch.ranking)) {
            value = addresses.input[item.Index() * batch.problem.input.strides.along];
        }
        return value;
    }

    // An empty item gives index -1 and the worst value.
    __device__ void Write(unsigned slot, const select::ItemOf<T>& item) const {
        const Problem& problem = batch.problem;
        if (problem.values.IsPresent()) addresses.values[slot * problem.values.strides.along] = ValueOf(item);
        if (!problem.index.IsPresent()) return;
        const core::Row index{problem.index.data, addresses.firstIndex, problem.index.strides.along,
                              problem.index.type};
        index.SetIndex(slot, static_cast<std::int32_t>(item.Index()));
    }

    // The block writes items[0, count) to slots from `first` on, and empties the rest up to `end`.
    __device__ void WriteAll(const select::ItemOf<T>* items, unsigned count, unsigned first,
                             unsigned end) const {
#pragma unroll 1
        for (unsigned i = threadIdx.x; i < end - first; i += blockDim.x) {
            Write(first + i, i < count ? items[i] : select::ItemOf<T>{});
        }
    }
};

template <class T>
class RowAccess {
public:
    using Bits = select::Bits<T>;

    // `row` counts from the start of the batch.
    __device__ RowAccess(const Batch& batch, unsigned row) : batch_(batch), outer_(batch.firstRow + row) {
        if (batch.problem.input.inner != 1) {
            inner_ = outer_ % batch.problem.input.inner;
            outer_ /= batch.problem.input.inner;
        }
    }

    // All n items, whatever the row's length. It reads no memory, so it may come before AwaitEarlierKernels.
    __device__ select::Row<T> WholeInput() const {
        return select::Row<T>::Of(InputData(), batch_.problem.input.strides.along,
                                  static_cast<unsigned>(batch_.problem.N()));
    }

    // The row's items, up to its length.
    __device__ select::Row<T> Input() const {
        return select::Row<T>::Of(InputData(), batch_.problem.input.strides.along, Length());
    }

    __device__ RowOutput<T> Output() const {
        return {batch_,
                {InputData(), Own(batch_.problem.values).template Address<Bits>(),
                 Own(batch_.problem.index).start}};
    }

private:
    __device__ core::Row Own(const Table& table) const { return table(outer_, inner_); }
    __device__ const Bits* InputData() const { return Own(batch_.problem.input).template Address<Bits>(); }

    __device__ unsigned Length() const {
        const Problem& problem = batch_.problem;
        if (!problem.lengths.IsPresent()) return static_cast<unsigned>(problem.N());
        const std::int64_t length = Own(problem.lengths).Index();
        if (length >= 0 && length <= problem.N()) return static_cast<unsigned>(length);
        return length < 0 ? 0U : static_cast<unsigned>(problem.N());
    }

    const Batch& batch_;
    std::int64_t outer_;
    std::int64_t inner_ = 0;
};

// How many results a row has: k, unless its length is less.
template <class T>
__device__ unsigned ResultCount(const Batch& batch, const select::Row<T>& input) {
    return min(static_cast<unsigned>(batch.problem.K()), input.length);
}

template <class T>
__device__ select::Bits<T>* MaximaOf(const Batch& batch, const Pyramid::Maxima& maxima, unsigned row) {
    return batch.Scratch<select::Bits<T>>(maxima.offset) + std::size_t{row} * maxima.pitch;
}

// Level `level` of the pyramid over row `row`; level 0 is its input.
template <class T>
__device__ select::Row<T> LevelOf(const Batch& batch, const Pyramid& pyramid, unsigned row,
                                  const select::Row<T>& input, int level) {
    if (level == 0) return input;
    const Pyramid::Maxima& maxima = pyramid.maxima[level - 1];
    const auto length =
        static_cast<unsigned>(((std::int64_t{input.head + input.length} - 1) >> maxima.inputBits) + 1);
    return {MaximaOf<T>(batch, maxima, row), 1, length, 0};
}

// log2 of the elements in a group of 2^groupShift vectors.
template <class T>
__device__ int GroupBits(int groupShift) {
    return groupShift + __popc(select::Vector<T>::kWidth - 1);
}

}  // namespace kbest::topk
