// The stock Sort, which writes nothing either.
#include "Sort.h"

void nts::SortMe(XTensor& /*a*/, XTensor& /*index*/, int /*dim*/) {}
