// The few parts of XLA's foreign function interface that kbest uses, so that building needs no JAX.
// A test compares them with jaxlib's header.
#pragma once

#include <cstddef>
#include <cstdint>

namespace kbest::python::xla {

inline constexpr int kMajorVersion = 0;
inline constexpr int kMinorVersion = 1;
inline constexpr int kMetadataExtension = 1;
inline constexpr int kExecuteStage = 3;

enum ErrorCode : int { kInvalidArgument = 3, kResourceExhausted = 8, kInternal = 13 };

struct Error;
struct ExecutionContext;

struct Extension {
    std::size_t size;
    int type;
    Extension* next;
};

// Every other struct starts with one.
struct Header {
    std::size_t size;
    Extension* extensions = nullptr;
};

struct Version {
    Header header;
    int major;
    int minor;
};

struct Metadata {
    std::size_t size;
    Version version;
    std::uint32_t traits;
};

struct MetadataRequest {
    Extension extension;
    Metadata* metadata;
};

struct Buffer {
    Header header;
    int type;
    void* data;
};

struct Buffers {
    Header header;
    std::int64_t count;
    int* kinds;
    Buffer** items;
};

struct Text {
    const char* data;
    std::size_t size;
};

struct Attributes {
    Header header;
    std::int64_t count;
    int* kinds;
    Text** names;
    Text** values;  // if they are strings, as ours are
};

struct NewError {
    Header header{sizeof(NewError)};
    const char* message = nullptr;
    ErrorCode code = kInternal;
};

struct GetStream {
    Header header{sizeof(GetStream)};
    ExecutionContext* context = nullptr;
    void* stream = nullptr;
};

struct GetDevice {
    Header header{sizeof(GetDevice)};
    ExecutionContext* context = nullptr;
    std::int32_t ordinal = 0;
};

struct Allocate {
    Header header{sizeof(Allocate)};
    ExecutionContext* context = nullptr;
    std::size_t bytes = 0;
    std::size_t alignment = 0;
    void* data = nullptr;
};

struct Free {
    Header header{sizeof(Free)};
    ExecutionContext* context = nullptr;
    std::size_t bytes = 0;
    void* data = nullptr;
};

struct DeleteError {
    Header header{sizeof(DeleteError)};
    Error* error = nullptr;
};

struct Api {
    Header header;
    Version version;
    const void* internal;
    Error* (*newError)(NewError*);
    void* unused1;
    void (*deleteError)(DeleteError*);
    void* unused2;
    Error* (*getStream)(GetStream*);
    void* unused3[4];
    Error* (*allocate)(Allocate*);
    Error* (*free)(Free*);
    void* unused4[6];
    Error* (*getDevice)(GetDevice*);
};

struct CallFrame {
    Header header;
    const Api* api;
    ExecutionContext* context;
    int stage;
    Buffers operands;
    Buffers results;
    Attributes attributes;
};

}  // namespace kbest::python::xla
