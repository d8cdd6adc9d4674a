// The keyword options of a Python call, as one table for each C++ struct. A row reads its option, and gives
// it its place in the signature, the docstring, the type stub and the library's messages.
#pragma once

#include <kbest/error.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "call.h"
#include "errors.h"

namespace kbest::python {

// How Python writes a T.
template <class T>
struct Kind {
    std::string annotation;
    std::function<T(Call&, nb::handle value, const char* name)> read;
    std::function<nb::object(const T&)> show = [](const T&) { return nb::none(); };  // a default
};

using Words = std::vector<std::int64_t>;

// A list nested as deep as T is.
template <class T>
std::string ListAnnotation() {
    if constexpr (std::is_integral_v<T>) {
        return "int";
    } else {
        return "Iterable[" + ListAnnotation<typename T::value_type>() + "]";
    }
}

// An integer, or None for -1.
inline Kind<std::int64_t> OptionalIntegerKind() {
    return {"int | None", [](Call& call, nb::handle value, const char* name) -> std::int64_t {
                return value.is_none() ? -1 : call.Int64(value, name);
            }};
}

// A value of that kind, or None for none.
template <class T>
Kind<std::optional<T>> OptionalKind(const Kind<T>& kind) {
    return {kind.annotation + " | None",
            [read = kind.read](Call& call, nb::handle value, const char* name) -> std::optional<T> {
                if (value.is_none()) return std::nullopt;
                return read(call, value, name);
            }};
}

inline constexpr const char* kOptionalArray = "SupportsDLPack | None";

// The usual kind for each type of member.
template <class T>
Kind<T> KindOf() {
    [[maybe_unused]] const auto showNumber = [](auto number) { return nb::cast(number); };
    if constexpr (std::is_same_v<T, bool>) {
        return {"bool", &Call::Flag, showNumber};
    } else if constexpr (std::is_same_v<T, float>) {
        return {"float", &Call::Real, showNumber};
    } else if constexpr (std::is_same_v<T, std::int64_t>) {
        return {"int", &Call::Int64, showNumber};
    } else if constexpr (std::is_same_v<T, std::uint64_t>) {
        return {"int", &Call::UInt64, showNumber};
    } else if constexpr (std::is_same_v<T, int>) {
        return {"int", &Call::Int, showNumber};
    } else if constexpr (std::is_same_v<T, std::string>) {
        return {"str", &Call::String, [](const T& text) { return nb::str(text.c_str()); }};
    } else if constexpr (std::is_same_v<T, const XTensor*>) {
        return {kOptionalArray, &Call::Optional};
    } else if constexpr (std::is_same_v<T, XTensor*>) {
        return {kOptionalArray, &Call::OptionalTarget};
    } else if constexpr (std::is_same_v<T, TENSOR_DATA_TYPE>) {
        return {"Any", &Call::IndexType};
    } else if constexpr (std::is_same_v<T, std::optional<TENSOR_DATA_TYPE>>) {
        return {"Any", &Call::OptionalType};
    } else if constexpr (requires(T optional) { optional.has_value(); }) {
        return OptionalKind(KindOf<typename T::value_type>());
    } else {
        const auto readList = [](Call& call, nb::handle value, const char* name) {
            return value.is_none() ? T{} : call.Nested<T>(value, name);
        };
        return {ListAnnotation<T>(), readList, [](const T&) { return nb::make_tuple(); }};
    }
}

// An array that may also be bool.
inline Kind<const XTensor*> FlagsKind() { return {kOptionalArray, &Call::OptionalFlags}; }

// An array of indices, which may also be given as a list.
inline Kind<const XTensor*> IndicesKind() {
    return {"SupportsDLPack | Sequence[int] | None", &Call::OptionalIndices};
}

// An enumeration whose members are these strings, in order.
template <class Enum>
Kind<Enum> ChoiceKind(const std::vector<const char*>& names) {
    return {MakeMessage("Literal[", Arguments::Quoted(names), "]"),
            [names](Call& call, nb::handle value, const char* name) {
                return static_cast<Enum>(call.Choice(value, name, names));
            },
            [names](Enum value) { return nb::str(names[static_cast<std::size_t>(value)]); }};
}

template <class T, class Owner>
struct Member {
    T Owner::*pointer;
    const char* name;
};
// Clang before 17 does not deduce these for an aggregate.
template <class T, class Owner>
Member(T Owner::*, const char*) -> Member<T, Owner>;

// NOLINTNEXTLINE(bugprone-macro-parentheses): a pointer to a member takes none
#define KBEST_MEMBER(name) (::kbest::python::Member{&Options::name, #name})

template <class Options>
class Fields {
public:
    // The Python side reads the rows in `_native.fields[table]`. `op` is the operator's name in C++, and
    // `python` in Python.
    Fields(nb::module_& module, const char* table, const char* op, const char* python) : op_(op) {
        module.attr("fields")[table] = rows_;
        Rename(op, python);
    }

    // For a name in messages that is not an option's.
    void Rename(const char* cpp, const char* python) const { python::Rename(op_, cpp, python); }

    template <class T, class Owner>
    void Add(const char* name, Member<T, Owner> member, const char* doc, const Kind<T>& kind = KindOf<T>()) {
        rows_.append(
            nb::make_tuple(name, kind.annotation.c_str(), kind.show(Options{}.*member.pointer), doc));
        Rename(member.name, name);
        Readers().emplace_back(name, [=, read = kind.read](Call& call, nb::handle value, Options& options) {
            options.*member.pointer = read(call, value, name);
        });
    }

    // One option that is a number, or an array with one for each row.
    template <class T, class Owner>
    void AddSetting(const char* name, Member<T, Owner> number, Member<const XTensor*, Owner> array,
                    const char* doc, const Kind<T>& kind = KindOf<T>()) {
        Add(name, number, doc, {kind.annotation + " | SupportsDLPack", kind.read, kind.show});
        Rename(array.name, name);
        Reader& reader = Readers().back().second;
        reader = [=, readNumber = reader](Call& call, nb::handle value, Options& options) {
            if (!nb::hasattr(value, "__dlpack__")) return readNumber(call, value, options);
            options.*array.pointer = &call.Input(value, name);
        };
    }

    // The two that most operators have.
    void AddIndexType() {
        Add("index_dtype", KBEST_MEMBER(indexType),
            "int32 or int64, as a name or a dtype. By default int64, or int32 for JAX.");
    }
    void AddStatus() {
        Add("status", KBEST_MEMBER(status),
            "An int32 or int64 array with an entry for each row or sentence, which receives its FaultKind. "
            "Bad data then raises nowhere. With JAX it is a NumPy array or, but for a search, a jax.Ref.",
            {kOptionalArray, &Call::Status});
    }

    // The arrays among them last as long as the call.
    static Options Read(Call& call, const nb::dict& given) {
        Options options;
        if constexpr (requires { options.indexType; }) options.indexType = call.DefaultIndexType();
        if (given.size() == 0) return options;
        for (const auto [key, value] : given) {
            const std::string_view name = nb::borrow<nb::str>(key).c_str();
            const auto field = std::ranges::find(Readers(), name, &NamedReader::first);
            if (field == Readers().end())
                call.FailType("got", MakeMessage("an unexpected keyword argument '", name, "'"));
            field->second(call, value, options);
        }
        return options;
    }

private:
    using Reader = std::function<void(Call&, nb::handle, Options&)>;
    using NamedReader = std::pair<std::string_view, Reader>;

    static std::vector<NamedReader>& Readers() {
        static std::vector<NamedReader> readers;
        return readers;
    }

    nb::list rows_;
    const char* op_;
};

}  // namespace kbest::python
