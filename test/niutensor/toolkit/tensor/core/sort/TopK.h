#pragma once

#include "../../XTensor.h"

namespace nts {

void _TopK(const XTensor* a, XTensor* b, XTensor* index, int dim, int k, bool isSorted = false);
void TopK(XTensor& a, XTensor& b, XTensor& index, int dim, int k, bool isSorted = false);

}  // namespace nts
