// Both tests ask whether bounded multiples of some strides can add up to a given distance.
#include <kbest/tensor_overlap.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>

namespace kbest {
namespace {

// Stands for stride x m, for any m in [0, most].
struct Term {
    std::int64_t stride;
    std::int64_t most;
};

// Up to two tensors' terms, by rising stride.
class Terms {
public:
    void Add(Term term) {
        if (term.stride == 0 || term.most == 0) return;
        int i = count_++;
        for (; i > 0 && terms_[i - 1].stride > term.stride; --i) terms_[i] = terms_[i - 1];
        terms_[i] = term;
    }

    void AddAxes(const XTensor& tensor) {
        for (int dim = 0; dim < tensor.order; ++dim) {
            if (tensor.dimSize[dim] > 1)
                Add({std::abs(tensor.strides[dim]) * tensor.unitSize, tensor.dimSize[dim] - 1});
        }
    }

    int Count() const { return count_; }
    const Term& operator[](int i) const { return terms_[i]; }

private:
    std::array<Term, std::size_t{2} * kMaxOrder> terms_{};
    int count_ = 0;
};

class SumSearch {
public:
    // Sums up to `slack` short of the target count too.
    SumSearch(const Terms& terms, std::int64_t slack) : slack_(slack) {
        for (int i = 0; i < terms.Count(); ++i) Append(terms[i]);
    }

    // Also true if the search gives up.
    bool Reaches(std::int64_t target) { return Reaches(count_, target); }

private:
    struct Level {
        Term term;
        std::int64_t reach;    // the greatest sum of this term and the smaller ones
        std::int64_t divisor;  // of all those sums
    };

    void Append(Term term) {
        Level level = {term, term.stride * term.most, term.stride};
        if (count_ > 0) {
            Level& below = levels_[count_ - 1];
            level.reach += below.reach;
            level.divisor = std::gcd(below.divisor, term.stride);
            // A term whose gaps the one below fills only lengthens that one.
            const std::int64_t ratio = term.stride / below.term.stride;
            if (term.stride % below.term.stride == 0 && ratio <= below.term.most + 1) {
                level.term = {below.term.stride, below.term.most + ratio * term.most};
                --count_;
            }
        }
        levels_[count_++] = level;
    }

    // With the `count` smallest terms.
    bool Reaches(int count, std::int64_t target) {  // NOLINT(misc-no-recursion): at most 16 deep
        if (target < 0) return false;
        if (count == 0) return target <= slack_;
        const Level& level = levels_[count - 1];
        if (target % level.divisor > slack_) return false;
        const std::int64_t restReach = slack_ + (count > 1 ? levels_[count - 2].reach : 0);
        for (std::int64_t m = std::min(level.term.most, target / level.term.stride); m >= 0; --m) {
            const std::int64_t rest = target - m * level.term.stride;
            if (rest > restReach) break;
            if (--stepsLeft_ < 0 || Reaches(count - 1, rest)) return true;
        }
        return false;
    }

    std::array<Level, std::size_t{2} * kMaxOrder> levels_{};
    int count_ = 0;
    std::int64_t slack_;
    int stepsLeft_ = 1 << 20;
};

}  // namespace

detail::Extent detail::ExtentOf(const XTensor& tensor) {
    if (tensor.unitNum == 0 || tensor.data == nullptr) return {};
    const auto start = reinterpret_cast<std::uintptr_t>(tensor.data);
    Extent extent = {start, start + tensor.unitSize};
    for (int dim = 0; dim < tensor.order; ++dim) {
        const std::int64_t bytes = (tensor.dimSize[dim] - 1) * tensor.strides[dim] * tensor.unitSize;
        (bytes < 0 ? extent.begin : extent.end) += bytes;
    }
    return extent;
}

// Devices are not compared: the host and the GPUs share one address space, and may share memory.
bool Overlaps(InputTensor a, InputTensor b) {
    const detail::Extent extentA = detail::ExtentOf(*a);
    const detail::Extent extentB = detail::ExtentOf(*b);
    if (!extentA.Meets(extentB)) return false;

    // Walk up from a's first byte and down from b's last: the two must meet.
    Terms terms;
    terms.AddAxes(*a);
    terms.AddAxes(*b);
    return SumSearch(terms, a->unitSize + b->unitSize - 2)
        .Reaches(static_cast<std::int64_t>(extentB.end - 1 - extentA.begin));
}

bool OverlapsItself(InputTensor a) {
    if (a->IsContiguous()) return false;
    for (int dim = 0; dim < a->order; ++dim) {
        if (a->dimSize[dim] > 1 && a->strides[dim] == 0) return true;
    }
    Terms axes;
    axes.AddAxes(*a);

    // Two positions collide if steps along some axis are undone by steps, either way, along the smaller ones.
    // Shifting each count of steps to start at 0 makes that a sum of terms.
    Terms smaller;
    std::int64_t reach = 0;
    for (int i = 0; i < axes.Count(); ++i) {
        const Term& axis = axes[i];
        if (reach >= axis.stride) {
            Terms terms = smaller;
            terms.Add({axis.stride, axis.most - 1});
            if (SumSearch(terms, 0).Reaches(reach - axis.stride)) return true;
        }
        smaller.Add({axis.stride, 2 * axis.most});
        reach += axis.stride * axis.most;
    }
    return false;
}

}  // namespace kbest
