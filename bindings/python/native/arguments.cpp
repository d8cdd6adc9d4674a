#include "arguments.h"

#include <kbest/error.h>

#include <limits>

namespace kbest::python {
namespace {

std::string RowName(const char* name, int depth) {
    std::string rows;
    for (int i = 0; i < depth; ++i) rows += "a row of ";
    return rows + name;
}

}  // namespace

nb::object ToTuple(std::span<const std::int64_t> numbers) {
    auto tuple = nb::steal(PyTuple_New(std::ssize(numbers)));
    if (!tuple.is_valid()) throw nb::python_error();
    for (std::ptrdiff_t i = 0; i < std::ssize(numbers); ++i)
        PyTuple_SetItem(tuple.ptr(), i, nb::int_(numbers[i]).release().ptr());
    return tuple;
}

template <class T>
T Arguments::Integer(nb::handle value, const char* argument, int depth) const {
    T number = 0;
    if (PyLong_CheckExact(value.ptr()) && nb::try_cast(value, number)) return number;
    // Making a name takes far longer than reading a plain number.
    const std::string itemName = depth == 0 ? "" : "an item of " + RowName(argument, depth - 1);
    const char* const name = depth == 0 ? argument : itemName.c_str();
    // Python counts True as 1, which would turn a mask of words into the words 0 and 1.
    // So does torch with a tensor that holds one.
    const bool isTensor = !PyLong_Check(value.ptr()) && nb::hasattr(value, "tolist");
    const nb::object item = isTensor ? value.attr("tolist")() : nb::borrow(value);
    if (PyBool_Check(item.ptr())) FailKind(value, name, "an integer");
    const auto index = nb::steal(PyNumber_Index(item.ptr()));
    if (!index.is_valid()) {
        PyErr_Clear();
        FailKind(value, name, "an integer");
    }
    if (!nb::try_cast(index, number)) {
        FailValue(name, MakeMessage("is ", nb::repr(index).c_str(), " but must be in [",
                                    std::numeric_limits<T>::min(), ", ", std::numeric_limits<T>::max(), "]"));
    }
    return number;
}
template int Arguments::Integer(nb::handle, const char*, int) const;
template std::int64_t Arguments::Integer(nb::handle, const char*, int) const;

bool Arguments::Flag(nb::handle value, const char* name) const {
    if (!PyBool_Check(value.ptr())) FailKind(value, name, "True or False");
    return value.ptr() == Py_True;
}

float Arguments::Real(nb::handle value, const char* name) const {
    double number = 0;
    if (!nb::try_cast(value, number)) FailKind(value, name, "a number");
    return static_cast<float>(number);
}

int Arguments::Int(nb::handle value, const char* name) const { return Integer<int>(value, name); }

std::int64_t Arguments::Int64(nb::handle value, const char* name) const {
    return Integer<std::int64_t>(value, name);
}

std::uint64_t Arguments::UInt64(nb::handle value, const char* name) const {
    return Integer<std::uint64_t>(value, name);
}

std::string Arguments::String(nb::handle value, const char* name) const {
    if (!nb::isinstance<nb::str>(value)) FailKind(value, name, "a str");
    return Path(value, name);
}

std::string Arguments::Path(nb::handle value, const char* name) const {
    if (!nb::isinstance<nb::str>(value) && !nb::isinstance<nb::bytes>(value) &&
        !nb::hasattr(value, "__fspath__"))
        FailKind(value, name, "a str or a Path");
    // This raises ValueError for a NUL, which would cut the name short.
    PyObject* encoded = nullptr;
    if (PyUnicode_FSConverter(value.ptr(), static_cast<void*>(&encoded)) == 0) throw nb::python_error();
    return nb::steal<nb::bytes>(encoded).c_str();
}

nb::list Arguments::Items(nb::handle value, const char* name, int depth) const {
    if (PyList_CheckExact(value.ptr())) return nb::borrow<nb::list>(value);
    // An array on a GPU is read at once, not item by item.
    const nb::object items = nb::hasattr(value, "tolist") ? value.attr("tolist")() : nb::borrow(value);
    if (!nb::hasattr(items, "__iter__")) FailKind(value, RowName(name, depth).c_str(), "a list");
    return nb::list(items);
}

int Arguments::Choice(nb::handle value, const char* name, const std::vector<const char*>& choices) const {
    const bool isString = nb::isinstance<nb::str>(value);
    int position = 0;
    for (const char* choice : choices) {
        if (isString && PyUnicode_CompareWithASCIIString(value.ptr(), choice) == 0) return position;
        ++position;
    }
    const std::string list = Quoted(choices);
    if (!isString) FailKind(value, name, ("one of " + list).c_str());
    FailValue(name, MakeMessage("is ", nb::repr(value).c_str(), " but must be one of ", list));
}

std::string Arguments::Quoted(const std::vector<const char*>& choices) {
    std::string list;
    for (const char* choice : choices) list += MakeMessage(list.empty() ? "'" : ", '", choice, "'");
    return list;
}

void Arguments::FailType(const char* name, const std::string& problem) const {
    throw nb::type_error(MakeMessage(op_, ": ", name, ' ', problem).c_str());
}

void Arguments::FailValue(const char* name, const std::string& problem) const {
    throw InvalidArgument(MakeMessage(op_, ": ", name, ' ', problem));
}

void Arguments::FailKind(nb::handle value, const char* name, const char* wanted) const {
    const std::string home = nb::str(value.type().attr("__module__")).c_str();
    const nb::str kind(value.type().attr("__name__"));
    FailType(name, MakeMessage("is of type ", home == "builtins" ? "" : home + ".", kind.c_str(),
                               " but must be ", wanted));
}

}  // namespace kbest::python
