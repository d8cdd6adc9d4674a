// Where exceptions stop and become statuses.
#pragma once

#include <kbest/c_api.h>
#include <kbest/error.h>

namespace kbest::capi {

// The caller was compiled with a later header, and uses what this library lacks.
class Unsupported : public Error {
public:
    using Error::Error;
};

// Inside a catch block: keeps the exception's message for kbest_last_error, and gives its status.
kbest_status ReportException() noexcept;

}  // namespace kbest::capi
