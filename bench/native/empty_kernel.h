// The cheapest launch there is, to compare a call's host cost with.
#pragma once

namespace kbest::bench {

// On the legacy default stream.
void LaunchEmptyKernel();

}  // namespace kbest::bench
