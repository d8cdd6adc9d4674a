#include "capi/status.h"

#include <cstdio>
#include <iterator>
#include <new>

namespace kbest::capi {
namespace {

// A plain array, so that reporting a lack of memory needs none.
thread_local char lastError[1024];

kbest_status Report(kbest_status status, const char* message) noexcept {
    std::snprintf(lastError, sizeof(lastError), "%s", message);
    return status;
}

}  // namespace

kbest_status ReportException() noexcept {
    try {
        throw;
    } catch (const InvalidArgument& error) {
        return Report(KBEST_INVALID_ARGUMENT, error.what());
    } catch (const OutOfMemory& error) {
        return Report(KBEST_OUT_OF_MEMORY, error.what());
    } catch (const std::bad_alloc&) {
        return Report(KBEST_OUT_OF_MEMORY, "the host is out of memory");
    } catch (const DeviceFault& error) {
        return Report(error.IsSticky() ? KBEST_DEVICE_LOST : KBEST_DEVICE_FAULT, error.what());
    } catch (const IOError& error) {
        return Report(KBEST_IO_ERROR, error.what());
    } catch (const Unsupported& error) {
        return Report(KBEST_UNSUPPORTED, error.what());
    } catch (const std::exception& error) {
        return Report(KBEST_INTERNAL_ERROR, error.what());
    } catch (...) {
        return Report(KBEST_INTERNAL_ERROR, "an exception of an unknown type");
    }
}

}  // namespace kbest::capi

const char* kbest_last_error() { return kbest::capi::lastError; }

const char* kbest_status_name(kbest_status status) {
    static constexpr const char* kNames[] = {
        "KBEST_OK",          "KBEST_INVALID_ARGUMENT", "KBEST_OUT_OF_MEMORY", "KBEST_DEVICE_FAULT",
        "KBEST_DEVICE_LOST", "KBEST_IO_ERROR",         "KBEST_UNSUPPORTED",   "KBEST_INTERNAL_ERROR"};
    return status >= 0 && status < std::ssize(kNames) ? kNames[status] : "unknown status";
}
