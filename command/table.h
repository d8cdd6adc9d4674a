// TopK's result as text.
#pragma once

#include <kbest/xtensor.h>

#include <iosfwd>

namespace kbest::command {

// One line an item: its row, rank, index and value. The tensors are on the CPU, and `dim` is not negative.
void PrintTable(std::ostream& out, const XTensor& values, const XTensor& index, int dim);

}  // namespace kbest::command
