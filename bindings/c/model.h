// What a kbest_model is.
#pragma once

#include <kbest/c_model.h>
#include <kbest/model.h>

struct kbest_model {
    kbest::Model model;
};
