#pragma once

#include <cstddef>

namespace nts {

// A program that calls it defines it.
void XMemCopy(void* target, int targetDevID, const void* source, int sourceDevID, std::size_t bytes);

}  // namespace nts
