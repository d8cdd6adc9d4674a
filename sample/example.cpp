#include <kbest/kbest.h>
#include <iostream>

int main() {
    const int devID = kbest::GDevs.nGPU > 0 ? 0 : -1;  // the first GPU, or else the CPU
    const float scores[] = {5, 7, 7, 1, 0, -2, 9, 3};
    const kbest::XTensor a = kbest::CopyToDevice(kbest::WrapTensor(scores, {2, 4}), devID);
    const auto [values, index] = kbest::TopK(a, /*dim=*/1, /*k=*/2);
    std::cout << "best: " << values.Get2D(0, 0) << " at index " << index.Get2DInt(0, 0) << '\n';
}
