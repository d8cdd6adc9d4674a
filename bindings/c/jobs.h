// The jobs and the results that a generator and a translator give.
#pragma once

#include <kbest/c_generator.h>
#include <kbest/generator.h>

#include <memory>
#include <vector>

struct kbest_job {
    std::shared_ptr<const void> owner;  // without it, destroying the loop's own handle would cancel the job
    kbest::Job job;
};

namespace kbest::capi {

// The caller frees them with kbest_translations_destroy.
const kbest_translations* NewTranslations(std::vector<Generated> results);

}  // namespace kbest::capi
