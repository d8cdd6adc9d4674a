// The stock TopK. It writes nothing, so a program's output shows which one it was linked with.
#include "TopK.h"

void nts::TopK(XTensor& /*a*/, XTensor& /*b*/, XTensor& /*index*/, int /*dim*/, int /*k*/,
               bool /*isSorted*/) {}
