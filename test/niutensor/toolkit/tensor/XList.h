#pragma once

#include <vector>

namespace nts {

// As in NiuTensor, an index outside the list is an error, and Size cannot be called on a constant.
template <class T>
struct List {
    void Add(const T& item) { items.push_back(item); }
    int Size() { return static_cast<int>(items.size()); }
    T& operator[](int index) { return items.at(index); }

    std::vector<T> items;
};

using IntList = List<int>;
using XList = List<void*>;

}  // namespace nts
