#include "status.h"

#include <cstdio>
#include <iterator>
#include <new>
#include <span>
#include <string_view>

namespace kbest::capi {
namespace {

static_assert(int{KBEST_FAULT_NONE} == kFaultNone && int{KBEST_FAULT_ROW_LENGTH} == kFaultRowLength &&
              int{KBEST_FAULT_INDEX} == kFaultIndex && int{KBEST_FAULT_SCORE} == kFaultScore &&
              int{KBEST_FAULT_SETTING} == kFaultSetting);

// Plain arrays, so that reporting a lack of memory needs none.
thread_local char lastError[1024];
thread_local char lastArgument[64];
thread_local kbest_bad_data lastBadData;  // its size is 0 if the failure was another

kbest_status Report(kbest_status status, const char* message) noexcept {
    std::snprintf(lastError, sizeof(lastError), "%s", message);
    lastBadData = {};
    return status;
}

// "topPs" becomes "top_ps".
const char* ToSnakeCase(std::string_view name, std::span<char> buffer) noexcept {
    char* next = buffer.data();
    for (const char letter : name.substr(0, (buffer.size() - 1) / 2)) {
        const bool isCapital = letter >= 'A' && letter <= 'Z';  // whatever the locale
        if (isCapital) *next++ = '_';
        *next++ = isCapital ? static_cast<char>(letter - 'A' + 'a') : letter;
    }
    *next = '\0';
    return buffer.data();
}

kbest_status ReportBadData(const BadData& error) noexcept {
    const kbest_status status = Report(KBEST_INVALID_ARGUMENT, error.what());
    lastBadData = {.struct_size = sizeof(kbest_bad_data),
                   .operator_name = error.Operator(),
                   .argument = ToSnakeCase(error.Argument(), lastArgument),
                   .row = error.Row(),
                   .kind = error.Kind(),
                   .reserved = 0};
    return status;
}

}  // namespace

kbest_status ReportException() noexcept {
    try {
        throw;
    } catch (const BadData& error) {
        return ReportBadData(error);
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

const kbest_bad_data* kbest_last_bad_data() {
    return kbest::capi::lastBadData.struct_size != 0 ? &kbest::capi::lastBadData : nullptr;
}

const char* kbest_status_name(kbest_status status) {
    static constexpr const char* kNames[] = {
        "KBEST_OK",          "KBEST_INVALID_ARGUMENT", "KBEST_OUT_OF_MEMORY", "KBEST_DEVICE_FAULT",
        "KBEST_DEVICE_LOST", "KBEST_IO_ERROR",         "KBEST_UNSUPPORTED",   "KBEST_INTERNAL_ERROR"};
    return status >= 0 && status < std::ssize(kNames) ? kNames[status] : "unknown status";
}
