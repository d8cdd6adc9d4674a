// Reads the scalar arguments of a Python call, with errors that name the argument.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <string>
#include <vector>

namespace kbest::python {

namespace nb = nanobind;

// A wrong type raises TypeError, and a number that does not fit ValueError.
class Arguments {
public:
    explicit Arguments(const char* op) : op_(op) {}

    const char* Op() const { return op_; }

    bool Flag(nb::handle value, const char* name) const;
    float Real(nb::handle value, const char* name) const;
    int Int(nb::handle value, const char* name) const;
    std::int64_t Int64(nb::handle value, const char* name) const;
    std::uint64_t UInt64(nb::handle value, const char* name) const;
    // From any iterable of integers, and of those.
    std::vector<std::int64_t> List(nb::handle value, const char* name) const;
    std::vector<std::vector<std::int64_t>> Lists(nb::handle value, const char* name) const;
    // The position of a string among `choices`.
    int Choice(nb::handle value, const char* name, const std::vector<const char*>& choices) const;
    // "'a', 'b'"
    static std::string Quoted(const std::vector<const char*>& choices);

    [[noreturn]] void FailType(const char* name, const std::string& problem) const;
    [[noreturn]] void FailValue(const char* name, const std::string& problem) const;

private:
    template <class T>
    T Integer(nb::handle value, const char* name) const;
    nb::object Items(nb::handle value, const char* name) const;
    [[noreturn]] void FailKind(nb::handle value, const char* name, const char* wanted) const;

    const char* op_;
};

}  // namespace kbest::python
