// Prints "best 1, worst 0" with the adapter, and -1 twice with the stock operators.
#include <cstdio>

#include "tensor/core/sort/Sort.h"
#include "tensor/core/sort/TopK.h"

int main() {
    float scores[] = {5, 7, 7};
    float best = 0;
    int bestAt = -1;
    int ranking[] = {-1, -1, -1};
    nts::XTensor a = {scores, nts::X_FLOAT, -1, 3, 1, {3}, false, nullptr};
    nts::XTensor b = {&best, nts::X_FLOAT, -1, 1, 1, {1}, false, nullptr};
    nts::XTensor index = {&bestAt, nts::X_INT, -1, 1, 1, {1}, false, nullptr};
    nts::XTensor order = {ranking, nts::X_INT, -1, 3, 1, {3}, false, nullptr};
    nts::TopK(a, b, index, -1, 1);
    nts::SortMe(a, order, -1);
    std::printf("best %d, worst %d\n", bestAt, ranking[2]);
}
