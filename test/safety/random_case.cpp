#include "safety/random_case.h"

#include <kbest/kbest.h>
#include <omp.h>

#include <bit>
#include <functional>
#include <optional>

#include "support/adversaries.h"
#include "support/encoding.h"
#include "support/tensors.h"
#include "support/topk_case.h"
#include "support/views.h"

namespace kbest::test::safety {
namespace {

using std::int64_t;

// Ranks become neighbouring values of the type, around zero, and saturate at its infinities.
std::uint64_t BitsOfRank(TENSOR_DATA_TYPE type, int64_t rank) {
    if (IsUnsigned(type)) return FromSignedBits(type, BitsOfRank(SignedTypeOf(type), rank));
    const auto greatest = static_cast<int64_t>(GreatestBits(type));
    rank = std::clamp(rank, -greatest, greatest);
    return IsInteger(type) || rank >= 0 ? rank : SignBit(type) | -rank;
}

class RandomCase {
public:
    RandomCase(int devID, std::uint64_t seed, int64_t number, CaseResult& result)
        : devID_(devID), random_(seed * 0x9E3779B97F4A7C15 + number), result_(result) {}

    void Run(int64_t mostElements) {
        const bool isSort = OneIn(5);
        DrawShape(isSort, std::min(DrawMostElements(), mostElements));
        Note(isSort ? "Sort of " : "TopK of ", DataTypeName(type_), ' ', Shape(sizes_).ToString(), ", dim ",
             dim_, ", k ", k_, largest_ ? ", largest" : ", smallest");
        const Rows input = DrawData();
        result_.elements = input.Count() * input.n;
        omp_set_num_threads(static_cast<int>(1 + Below(4)));

        RandomView a(sizes_, type_, devID_, random_);
        a.view.SetData(input.bytes.data(), a.view.unitNum);
        sizes_[dim_] = k_;
        RandomView values(sizes_, type_, devID_, random_);
        RandomView index(sizes_, OneIn(2) ? X_INT : X_INT64, devID_, random_);
        XTensor* const indexOrNull = OneIn(8) ? nullptr : &index.view;
        const bool isInPlace = isSort && OneIn(4);
        XTensor& output = isInPlace ? a.view : values.view;
        if (isSort) {
            CallSort(a.view, output, indexOrNull);
        } else {
            CallTopK(a.view, output, indexOrNull);
        }

        const testing::AssertionResult holds = HoldsSelection(ReferenceTopK(input, k_, largest_, lengths_),
                                                              output, indexOrNull, dim_, isSorted_);
        Require(holds, holds.message());
        Require(isInPlace || ToRows(a.view, dim_).bytes == input.bytes, "the input changed");
        Require(a.GapsAreIntact() && values.GapsAreIntact() && index.GapsAreIntact(),
                "something was written outside a view");
    }

private:
    int64_t Below(int64_t end) { return static_cast<int64_t>(random_() % end); }
    bool OneIn(int64_t count) { return Below(count) == 0; }
    const auto& OneOf(const auto& items) { return items[Below(std::ssize(items))]; }

    // Small sizes are as likely as large ones, and a quarter lie beside a power of two.
    int64_t SizeUpTo(int64_t most) {
        const int64_t power = int64_t{1} << Below(static_cast<int64_t>(std::bit_width<std::uint64_t>(most)));
        return std::clamp<int64_t>(power + (OneIn(4) ? Below(3) - 1 : Below(power)), 1, most);
    }

    void Note(const auto&... parts) { result_.description += MakeMessage(parts...); }

    static void Require(bool holds, const char* failure) {
        if (!holds) throw Error(failure);
    }

    // A GPU's rarer kernels begin at larger sizes, and its small cases cost as much as middling ones.
    int64_t DrawMostElements() {
        if (devID_ >= 0) return OneIn(400) ? 1 << 24 : (OneIn(8) ? 1 << 20 : 1 << 17);
        if (OneIn(200)) return OneIn(20) ? 1 << 22 : 1 << 19;
        return OneIn(10) ? 1 << 16 : 1 << 13;
    }

    void DrawShape(bool isSort, int64_t most) {
        type_ = OneOf(kAllDataTypes);
        largest_ = OneIn(2);
        const int64_t n = OneIn(2) ? SizeUpTo(most) : std::max(SizeUpTo(most), SizeUpTo(most));
        k_ = isSort ? n : SizeUpTo(OneIn(2) ? std::min<int64_t>(n, 200) : n);
        if (!isSort && OneIn(10)) k_ = n + 1 - k_;

        sizes_.resize(1 + Below(OneIn(4) ? kMaxOrder : 3));
        dim_ = OneIn(2) ? static_cast<int>(sizes_.size()) - 1 : static_cast<int>(Below(std::ssize(sizes_)));
        int64_t rowsLeft = most / n;
        for (int axis = 0; axis < std::ssize(sizes_); ++axis) {
            sizes_[axis] =
                axis == dim_ ? n : SizeUpTo(sizes_.size() > 3 ? std::min<int64_t>(rowsLeft, 5) : rowsLeft);
            if (axis != dim_) rowsLeft /= sizes_[axis];
        }
    }

    Rows DrawData() {
        const auto product = [&](auto first, auto last) {
            return std::accumulate(first, last, int64_t{1}, std::multiplies());
        };
        const int64_t outer = product(sizes_.begin(), sizes_.begin() + dim_);
        const int64_t n = sizes_[dim_];
        const int64_t inner = product(sizes_.begin() + dim_ + 1, sizes_.end());
        if (!OneIn(3)) {
            const DataKind kind = OneOf(kAllDataKinds);
            Note(", ", DataKindName(kind));
            return MakeRows(type_, outer, n, inner, kind, random_());
        }

        const std::pair<const char*, std::function<Ranks()>> adversaries[] = {
            {"FoolPivots", [&] { return FoolPivots(n); }},
            {"FoolStridedSample", [&] { return FoolStridedSample(n, random_); }},
            {"FoolTieGuess", [&] { return FoolTieGuess(n, k_, random_); }},
            {"FoolBins", [&] { return FoolBins(n, 8 * UnitSize(type_) - 1, random_); }}};
        const auto& [name, makeRanks] = OneOf(adversaries);
        Note(", ", name);
        Rows rows(type_, outer, n, inner);
        for (int64_t row = 0; row < rows.Count(); ++row) {
            int64_t offset = rows.Start(row);
            for (const int64_t rank : makeRanks()) {
                rows.SetBits(offset, BitsOfRank(type_, largest_ ? rank : -rank));
                offset += inner;
            }
        }
        return rows;
    }

    // Another card's limits give other launch shapes.
    std::optional<DeviceLimits> DrawLimits() {
        if (devID_ < 0 || OneIn(2)) return std::nullopt;
        DeviceLimits limits = OneIn(2) ? kSmallCard : GDevs.GetGPU(devID_).limits;
        limits.multiprocessors = static_cast<int>(SizeUpTo(GDevs.GetGPU(devID_).limits.multiprocessors));
        Note(", limits of sm_", limits.computeCapability, " with ", limits.multiprocessors,
             " multiprocessors");
        return limits;
    }

    std::optional<RandomView> DrawLengths(int64_t n) {
        if (!OneIn(5)) return std::nullopt;
        Note(", with lengths");
        RandomView lengths(WithoutDim(), X_INT64, devID_, random_);
        lengths_.resize(lengths.view.unitNum);
        for (int64_t& length : lengths_) length = OneIn(2) ? SizeUpTo(n + 1) - 1 : n + 1 - SizeUpTo(n + 1);
        lengths.view.SetData(lengths_.data(), lengths.view.unitNum);
        return lengths;
    }

    [[nodiscard]] std::vector<int64_t> WithoutDim() const {
        std::vector<int64_t> sizes = sizes_;
        sizes.erase(sizes.begin() + dim_);
        return sizes;
    }

    // The call gets exactly the scratch that it asked for, poisoned.
    void CallWithScratch(std::size_t bytes, Context& context, const std::function<void()>& call) const {
        const GuardedMemory scratch(devID_, bytes);
        context = {.scratch = scratch.Data(), .scratchBytes = bytes};
        call();
        context.Synchronize();
        Require(scratch.GuardsAreIntact(), "something was written outside the scratch");
    }

    void CallTopK(const XTensor& a, XTensor& values, XTensor* index) {
        const std::optional<RandomView> lengths = DrawLengths(a.dimSize[dim_]);
        isSorted_ = !OneIn(4);
        TopKOptions options{
            .largest = largest_, .isSorted = isSorted_, .lengths = lengths ? &lengths->view : nullptr};
        options.limits = DrawLimits();
        options.algorithm = OneOf(FamiliesThatFit(devID_, type_, k_, options.limits));
        Note(isSorted_ ? ", " : ", unsorted, ", TopKAlgorithmName(options.algorithm));
        const TopKPlan plan = index != nullptr ? PlanTopK(a, values, *index, dim_, k_, options)
                                               : PlanTopK(a, values, dim_, k_, options);
        Note(", kernel: ", plan.kernel);
        CallWithScratch(plan.scratchBytes, options.context,
                        [&] { _TopK(&a, &values, index, dim_, k_, options); });
    }

    void CallSort(const XTensor& a, XTensor& values, XTensor* index) {
        // Auto takes the block sort for the rows that fit it.
        constexpr std::array kAlgorithms = {SortAlgorithm::Auto, SortAlgorithm::Merge, SortAlgorithm::Radix};
        SortOptions options{.descending = largest_, .algorithm = OneOf(kAlgorithms)};
        Note(", ", SortAlgorithmName(options.algorithm), &a == &values ? ", in place" : "");
        CallWithScratch(SortScratchBytes(&a, &values, index, dim_, options), options.context,
                        [&] { _Sort(&a, &values, index, dim_, options); });
    }

    int devID_;
    std::mt19937_64 random_;
    CaseResult& result_;
    TENSOR_DATA_TYPE type_ = X_FLOAT;
    std::vector<int64_t> sizes_;
    int dim_ = 0;
    int64_t k_ = 1;
    bool largest_ = true;
    bool isSorted_ = true;
    std::vector<int64_t> lengths_;
};

}  // namespace

CaseResult RunRandomCase(int devID, std::uint64_t seed, std::int64_t number, std::int64_t mostElements) {
    CaseResult result;
    try {
        RandomCase(devID, seed, number, result).Run(mostElements);
    } catch (const std::exception& error) {
        result.failure = error.what();
    }
    return result;
}

}  // namespace kbest::test::safety
