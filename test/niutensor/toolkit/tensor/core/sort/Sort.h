#pragma once

#include "../../XTensor.h"

namespace nts {

void _Sort(const XTensor* a, XTensor* b, XTensor* index, int dim);
void _SortMe(XTensor* a, XTensor* index, int dim);
void Sort(XTensor& a, XTensor& b, XTensor& index, int dim);
void SortMe(XTensor& a, XTensor& index, int dim);

}  // namespace nts
