// XTensor's members that read or write many elements.
#include <kbest/error.h>
#include <kbest/memory.h>
#include <kbest/tensor_view.h>
#include <kbest/xtensor.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <random>
#include <system_error>

#include "chunks.h"
#include "copy/tensor_copy.h"
#include "element.h"
#include "tensor_access.h"

namespace kbest {
namespace {

using detail::TensorAccess;

void CheckRange(const char* op, const XTensor& tensor, const void* host, std::int64_t num, std::int64_t beg) {
    if (beg < 0 || num < 0 || beg > tensor.unitNum - num) {
        throw InvalidArgument(MakeMessage(op, ": ", num, " elements from offset ", beg, " do not fit the ",
                                          tensor.unitNum, " of shape ", tensor.ShapeString()));
    }
    if (host == nullptr && num > 0) throw InvalidArgument(MakeMessage(op, ": the host pointer is null"));
}

// Splits `num` elements from offset `beg` into at most 2 x order views, and calls copy(view, hostView) on
// each.
template <class Copy>
void ForEachPart(const XTensor& tensor, std::int64_t beg, std::int64_t num, const std::byte* host,
                 const Copy& copy) {
    while (num > 0) {
        // Descend until the run is contiguous, or is whole rows of what is left.
        XTensor part = TensorAccess::Alias(tensor, 0, tensor.GetShape(), tensor.strides);
        std::int64_t start = beg;
        while (!part.IsContiguous()) {
            const std::int64_t row = part.unitNum / part.dimSize[0];
            if (start % row == 0 && num >= row) {
                part = SliceView(part, 0, start / row, std::min(start / row + num / row, part.dimSize[0]));
                start = 0;
                break;
            }
            part = SelectView(part, 0, start / row);
            start %= row;
        }
        if (part.IsContiguous()) {
            part =
                SliceView(ReshapeView(part, {part.unitNum}), 0, start, std::min(start + num, part.unitNum));
        }

        XTensor hostPart = TensorAccess::Like("XTensor", part, {}, false);
        hostPart.data = const_cast<std::byte*>(host);  // NOLINT(cppcoreguidelines-pro-type-const-cast)
        copy(part, hostPart);
        host += part.GetDataSizeInChar();
        beg += part.unitNum;
        num -= part.unitNum;
    }
}

std::mt19937_64& Generator() {
    thread_local std::mt19937_64 generator;  // NOLINT(cert-msc32-c,cert-msc51-cpp): runs are repeatable
    return generator;
}

// Sets each element to shift + scale x a draw.
template <class Distribution>
void FillRandom(const char* op, XTensor& tensor, double shift, double scale) {
    CheckFloating(op, tensor);
    tensor.CheckWritable(op);
    Distribution draw;
    Generate(tensor,
             [&](std::int64_t) { return Encode(op, tensor.dataType, shift + scale * draw(Generator())); });
}

}  // namespace

void XTensor::SetData(const void* host, std::int64_t num, std::int64_t beg) {
    CheckWritable("SetData");
    CheckRange("SetData", *this, host, num, beg);
    ForEachPart(*this, beg, num, static_cast<const std::byte*>(host), [&](XTensor& part, XTensor& hostPart) {
        CopyUnchecked(hostPart, part, {.stream = stream_});
    });
}

void XTensor::GetData(void* host, std::int64_t num, std::int64_t beg) const {
    CheckReadable("GetData");
    CheckRange("GetData", *this, host, num, beg);
    ForEachPart(*this, beg, num, static_cast<const std::byte*>(host), [&](XTensor& part, XTensor& hostPart) {
        CopyUnchecked(part, hostPart, {.stream = stream_});
    });
}

void XTensor::SetZeroAll() { Fill("SetZeroAll", 0); }

void XTensor::Fill(const char* op, Number value) {
    const ElementBytes element = Encode(op, dataType, value);
    CheckWritable(op);
    if (unitNum == 0) return;
    if (IsContiguous()) {
        XMemFill(devID, data, element.data(), unitSize, unitNum, stream_);
    } else {
        const XTensor one = TensorAccess::Allocate(op, {}, dataType, {devID, nullptr, nullptr, stream_});
        XMemFill(devID, one.data, element.data(), unitSize, 1, stream_);
        constexpr std::int64_t kRepeat[kMaxOrder] = {};
        CopyUnchecked(TensorAccess::Alias(one, 0, GetShape(), kRepeat), *this, {.stream = stream_});
    }
    Finish(stream_);
}

void XTensor::SetDataRand(float lower, float upper) {
    if (!std::isfinite(lower) || !std::isfinite(upper) || lower > upper) {
        throw InvalidArgument(MakeMessage("SetDataRand: the range is ", lower, " to ", upper,
                                          " but must be finite and in order"));
    }
    FillRandom<std::uniform_real_distribution<double>>("SetDataRand", *this, lower, double{upper} - lower);
}

void XTensor::SetDataRandn(float mean, float standardDeviation) {
    if (!std::isfinite(mean) || !std::isfinite(standardDeviation) || standardDeviation < 0) {
        throw InvalidArgument(MakeMessage("SetDataRandn: the mean is ", mean, " and the deviation ",
                                          standardDeviation,
                                          " but both must be finite, and the deviation at least 0"));
    }
    FillRandom<std::normal_distribution<double>>("SetDataRandn", *this, mean, standardDeviation);
}

void SeedRandom(std::uint64_t seed) { Generator().seed(seed); }

void XTensor::BinaryRead(std::FILE* file, std::size_t /*offset*/) {
    constexpr const char* kOp = "BinaryRead";
    CheckWritable(kOp);
    NotNull(kOp, "the file", file);
    if (unitNum == 0) return;
    // Read it all first, so that a short file leaves the tensor as it was.
    const XTensor host = TensorAccess::Like(kOp, *this, {});
    const auto count = static_cast<std::int64_t>(std::fread(host.data, unitSize, unitNum, file));
    if (std::ferror(file) != 0) throw IOError(MakeMessage(kOp, ": ", std::generic_category().message(errno)));
    if (count != unitNum) {
        throw IOError(MakeMessage(kOp, ": the file ends after ", count, " of the ", unitNum,
                                  " elements of shape ", ShapeString()));
    }
    SetData(host.data, unitNum);
}

void XTensor::BinaryDump(std::FILE* file) const {
    CheckReadable("BinaryDump");
    NotNull("BinaryDump", "the file", file);
    ReadChunks(*this, 0, [&](std::span<const std::byte> bytes, std::int64_t) {
        if (std::fwrite(bytes.data(), 1, bytes.size(), file) != bytes.size()) {
            throw IOError(MakeMessage("BinaryDump: ", std::generic_category().message(errno)));
        }
    });
}

}  // namespace kbest
