// From a row's number to its input, its levels of maxima and its outputs.
#pragma once

#include "select/cuda/row.cuh"
#include "topk/cuda/kernels.h"

namespace kbest::topk {

template <class T>
class RowAccess {
public:
    using Bits = select::Bits<T>;
    using Row = select::Row<T>;

    // `row` counts from the start of the batch.
    __device__ RowAccess(const Batch& batch, unsigned row) : batch_(batch), row_(row) {
        outer_ = batch.firstRow + row;
        if (batch.problem.inner != 1) {
            inner_ = outer_ % batch.problem.inner;
            outer_ /= batch.problem.inner;
        }
    }

    // The row's items, up to its length.
    __device__ Row Input() const {
        const Problem& problem = batch_.problem;
        return Row::Of(InputData(), problem.inputStrides.along, Length());
    }

    // Level `level` of the pyramid over `input`; level 0 is `input` itself.
    __device__ Row Level(const Row& input, const Pyramid& pyramid, int level) const {
        Row row = input;
        for (int i = 0; i < level; ++i) {
            row = {MaximaData(pyramid.maxima[i]), 1, row.Groups(pyramid.maxima[i].groupShift), 0};
        }
        return row;
    }

    __device__ Bits* MaximaData(const Pyramid::Maxima& maxima) const {
        return reinterpret_cast<Bits*>(batch_.scratch + maxima.offset) + row_ * maxima.pitch;
    }

    // An empty item gives index -1 and the worst value.
    __device__ void Write(unsigned slot, const select::ItemOf<T>& item) const {
        const Problem& problem = batch_.problem;
        const auto key = static_cast<Bits>(item.key);
        Bits value = select::FromKey<T>(key, problem.largest);
        if (item.IsEmpty()) {
            value = select::WorstValue<T>(problem.largest);
        } else if (select::IsAmbiguous<T>(key, problem.largest)) {
            value = InputData()[item.Index() * problem.inputStrides.along];
        }
        static_cast<Bits*>(problem.values)[Offset(problem.valueStrides, slot)] = value;

        if (problem.index == nullptr) return;
        const std::int64_t at = Offset(problem.indexStrides, slot);
        const auto index = static_cast<std::int32_t>(item.Index());
        if (problem.indexIs64) {
            static_cast<std::int64_t*>(problem.index)[at] = index;
        } else {
            static_cast<std::int32_t*>(problem.index)[at] = index;
        }
    }

    // The block writes items[0, count) to slots from `first` on, and empties the rest up to `end`.
    __device__ void WriteAll(const select::ItemOf<T>* items, unsigned count, unsigned first,
                             unsigned end) const {
        for (unsigned i = threadIdx.x; first + i < end; i += blockDim.x) {
            Write(first + i, i < count ? items[i] : select::ItemOf<T>{});
        }
    }

    // How many real results the row has.
    __device__ unsigned Winners(const Row& input) const {
        return min(static_cast<unsigned>(batch_.problem.k), input.length);
    }

private:
    __device__ std::int64_t Offset(const Strides& strides, unsigned along = 0) const {
        return outer_ * strides.outer + inner_ * strides.inner + along * strides.along;
    }

    __device__ const Bits* InputData() const {
        return static_cast<const Bits*>(batch_.problem.input) + Offset(batch_.problem.inputStrides);
    }

    __device__ unsigned Length() const {
        const Problem& problem = batch_.problem;
        if (problem.lengths == nullptr) return static_cast<unsigned>(problem.n);
        const std::int64_t at = Offset(problem.lengthStrides);
        const std::int64_t length = problem.lengthsAre64
                                        ? static_cast<const std::int64_t*>(problem.lengths)[at]
                                        : static_cast<const std::int32_t*>(problem.lengths)[at];
        if (length >= 0 && length <= problem.n) return static_cast<unsigned>(length);
        if (problem.faultFlag != nullptr) *problem.faultFlag = problem.faultCode;
        return length < 0 ? 0U : static_cast<unsigned>(problem.n);
    }

    const Batch& batch_;
    unsigned row_;
    std::int64_t outer_;
    std::int64_t inner_ = 0;
};

// log2 of the elements in a group of 2^groupShift vectors.
template <class T>
__device__ int GroupBits(int groupShift) {
    return groupShift + __popc(select::Vector<T>::kWidth - 1);
}

}  // namespace kbest::topk
