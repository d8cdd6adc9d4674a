// Reads the scalar arguments of a Python call, with errors that name the argument.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

namespace kbest::python {

namespace nb = nanobind;

// Making a Python string takes longer than looking an attribute up by it, so names are made once, for good.
inline nb::handle Interned(const char* text) { return PyUnicode_InternFromString(text); }

nb::object ToTuple(std::span<const std::int64_t> numbers);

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
    std::string String(nb::handle value, const char* name) const;
    // A str, bytes or os.PathLike, as the file system spells it.
    std::string Path(nb::handle value, const char* name) const;
    // An integer, or a std::vector of T from any iterable. `depth` counts the lists around the value.
    template <class T>
    T Nested(nb::handle value, const char* name, int depth = 0) const {
        if constexpr (std::is_integral_v<T>) {
            return Integer<T>(value, name, depth);
        } else {
            T list;
            for (const nb::handle item : Items(value, name, depth))
                list.push_back(Nested<typename T::value_type>(item, name, depth + 1));
            return list;
        }
    }
    std::vector<std::int64_t> List(nb::handle value, const char* name) const {
        return Nested<std::vector<std::int64_t>>(value, name);
    }
    // Any iterable, as a list that can be read twice.
    nb::list Items(nb::handle value, const char* name, int depth = 0) const;
    // The position of a string among `choices`.
    int Choice(nb::handle value, const char* name, const std::vector<const char*>& choices) const;
    // "'a', 'b'"
    static std::string Quoted(const std::vector<const char*>& choices);

    [[noreturn]] void FailType(const char* name, const std::string& problem) const;
    [[noreturn]] void FailValue(const char* name, const std::string& problem) const;

private:
    template <class T>
    T Integer(nb::handle value, const char* argument, int depth = 0) const;
    [[noreturn]] void FailKind(nb::handle value, const char* name, const char* wanted) const;

    const char* op_;
};

}  // namespace kbest::python
