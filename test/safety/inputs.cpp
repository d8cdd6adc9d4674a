#include "safety/inputs.h"

#include <kbest/error.h>
#include <kbest/tensor_copy.h>
#include <kbest/tensor_init.h>
#include <kbest/tensor_view.h>

#include <algorithm>
#include <array>

#include "support/data.h"
#include "support/encoding.h"

namespace kbest::test::safety {
namespace {

Rows MixedRows(TENSOR_DATA_TYPE type, std::int64_t count, std::int64_t n) {
    constexpr std::array kKinds = {DataKind::Normal, DataKind::FewValued, DataKind::Ascending,
                                   DataKind::Narrow};
    Rows rows(type, count, n, 1);
    for (std::int64_t row = 0; row < count; ++row) {
        const DataKind kind = kKinds[row % kKinds.size()];
        Rows one = MakeRows(type, 1, n, 1, kind, row);
        // That kind spans all of a 16-bit float's range, and a temperature would make it overflow.
        for (std::int64_t i = 0; kind == DataKind::Ascending && UnitSize(type) == 2 && i < n; ++i)
            one.SetBits(i, Encode(type, 6 * static_cast<double>(i) / static_cast<double>(n) - 3));
        std::ranges::copy(one.bytes, rows.bytes.begin() + row * std::ssize(one.bytes));
    }
    return rows;
}

Rows IntegersBelow(std::int64_t end, TENSOR_DATA_TYPE type, std::int64_t count) {
    Rows rows = MakeRows(type, 1, count, 1, DataKind::RandomBits, 1);
    for (std::int64_t i = 0; i < count; ++i) rows.SetBits(i, rows.Bits(i) % end);
    return rows;
}

// Fills `tensor` by repeating `first`, which holds its first entries along axis 0.
void Repeat(const Rows& first, XTensor& tensor) {
    const std::int64_t entries = tensor.dimSize[0];
    const std::int64_t count = first.Count() * first.n;
    tensor.SetData(first.bytes.data(), count);
    if (count == tensor.unitNum) return;
    // From a copy, since it is costly to prove that two interleaved slices are apart.
    XTensor source = SliceView(tensor, 0, 0, count / (tensor.unitNum / entries));
    source = CopyToDevice(source, tensor.devID);
    const std::int64_t period = source.dimSize[0];
    const std::int64_t rounds = entries / period;
    const auto repeated = [&](const XTensor& one, std::int64_t roundStride) {
        std::vector<std::int64_t> sizes = {rounds, period};
        sizes.insert(sizes.end(), one.dimSize + 1, one.dimSize + one.order);
        std::vector<std::int64_t> strides = {roundStride};
        strides.insert(strides.end(), one.strides, one.strides + one.order);
        return WrapStrided(one.data, sizes, strides, one.dataType, one.devID);
    };
    CopyValues(repeated(source, 0), repeated(tensor, period * tensor.strides[0]));
    CopyValues(SliceView(source, 0, 0, entries % period), SliceView(tensor, 0, rounds * period, entries));
    Context{}.Synchronize();
}

}  // namespace

std::string InputShape::ToString() const {
    return MakeMessage(DataTypeName(type), " [", batch, ", ", beams, ", ", n, "], k ", k,
                       isStrided ? ", strided" : "");
}

Inputs::Inputs(const InputShape& inputShape, int devID, XMem* pool) : shape(inputShape) {
    const auto [type, batch, beams, n, k, isStrided] = shape;
    const std::int64_t rows = std::min(batch, kBatchPeriod) * beams;
    const auto make = [&](const Shape& sizes, const Rows& first) {
        XTensor tensor = MakeTensor(sizes, first.dataType, devID, {.mem = pool});
        Repeat(first, tensor);
        return tensor;
    };
    if (isStrided) {
        // A small one is laid out on the host, so that compute-sanitizer sees only the operators' kernels.
        XTensor storage = batch <= kBatchPeriod ? MakeTensor({n, batch, beams}, type)
                                                : MakeTensor({n, batch, beams}, type, devID, {.mem = pool});
        x = PermuteView(storage, {1, 2, 0});
        Repeat(MixedRows(type, rows, n), x);
        storage.SetDevice(devID, pool);
        x = PermuteView(storage, {1, 2, 0});
    } else {
        x = make({batch, beams, n}, MixedRows(type, rows, n));
    }
    beamScores = make({batch, beams}, MixedRows(X_FLOAT, 1, rows));
    lengths = make({batch, beams}, IntegersBelow(n + 1, X_INT, rows));
    seeds = make({batch, beams}, IntegersBelow(1 << 30, X_INT64, rows));
    words = make({batch, beams, k}, IntegersBelow(n, X_INT, rows * k));
    parents = make({batch, beams}, IntegersBelow(beams, X_INT, rows));
    bias = make({n}, MixedRows(type, 1, n));
    Rows ones(type, 1, n * kPicks, 1);
    for (const std::int64_t place : {n / 5 * kPicks, n * kPicks - 1}) ones.SetBits(place, Encode(type, 1));
    picks = make({n, kPicks}, ones);
}

Contents ContentsOf(const std::vector<XTensor>& tensors) {
    Contents contents;
    for (const XTensor& tensor : tensors) contents.push_back(BytesOf(tensor));
    return contents;
}

Contents ContentsOf(const Inputs& in) {
    return {BytesOf(in.x),     BytesOf(in.beamScores), BytesOf(in.lengths), BytesOf(in.seeds),
            BytesOf(in.words), BytesOf(in.parents),    BytesOf(in.bias),    BytesOf(in.picks)};
}

}  // namespace kbest::test::safety
