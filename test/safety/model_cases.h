// Calls for kbest_kernel_cases that reach the kernels which only a model, or a large Dense, launches.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace kbest::test::safety {

struct ModelCase {
    std::string name;
    std::function<void()> run;  // on GPU 0, and done on return
};

std::vector<ModelCase> ModelCases();

}  // namespace kbest::test::safety
