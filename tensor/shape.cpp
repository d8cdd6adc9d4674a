#include <kbest/error.h>
#include <kbest/shape.h>

#include <algorithm>

#include "list_string.h"

namespace kbest {

Shape::Shape(int order, SizeArray sizes, const char* op) : order_(order) {
    if (order < 0 || order > kMaxOrder) {
        throw InvalidArgument(MakeMessage(op, ": the order is ", order, " but must be 0 to ", kMaxOrder));
    }
    if (order > 0 && sizes.IsNull()) {
        throw InvalidArgument(MakeMessage(op, ": the order is ", order, " but the sizes are null"));
    }
    for (int dim = 0; dim < order; ++dim) sizes_[dim] = sizes[dim];

    // An empty shape's other sizes are held to the limit too, since they make its strides.
    std::int64_t span = 1;
    for (const std::int64_t size : Sizes()) {
        if (size < 0) throw InvalidArgument(MakeMessage(op, ": shape ", ToString(), " has a negative size"));
        if (__builtin_mul_overflow(span, std::max<std::int64_t>(size, 1), &span) || span > kMaxElements) {
            throw InvalidArgument(
                MakeMessage(op, ": shape ", ToString(), " is over the limit of 2^57 elements"));
        }
        elementCount_ *= size;
    }
}

Shape Shape::With(int dim, std::int64_t size) const {
    Shape changed = *this;
    changed.sizes_[NormalizeDim("Shape::With", dim, *this)] = size;
    return {order_, changed.sizes_};
}

std::string Shape::ToString() const { return ListString(Sizes()); }

int NormalizeDim(const char* op, int dim, const Shape& shape) {
    const int order = shape.Order();
    if (order == 0) throw InvalidArgument(MakeMessage(op, ": dim is ", dim, " but a scalar has no axes"));
    if (dim < -order || dim >= order) {
        throw InvalidArgument(MakeMessage(op, ": dim is ", dim, " but shape ", shape.ToString(),
                                          " allows only ", -order, " to ", order - 1));
    }
    return dim < 0 ? dim + order : dim;
}

}  // namespace kbest
