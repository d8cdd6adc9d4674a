// A vector that allocates only when it outgrows its own room, so that a usual call allocates nothing.
#pragma once

#include <cstddef>
#include <memory_resource>
#include <vector>

namespace kbest::core {

template <class T, std::size_t kRoom>
class SmallList {
public:
    SmallList() { items_.reserve(kRoom); }  // NOLINT(cppcoreguidelines-pro-type-member-init): room_ is raw

    std::pmr::vector<T>& operator*() { return items_; }
    const std::pmr::vector<T>& operator*() const { return items_; }
    std::pmr::vector<T>* operator->() { return &items_; }
    const std::pmr::vector<T>* operator->() const { return &items_; }

private:
    alignas(T) std::byte room_[kRoom * sizeof(T)];
    std::pmr::monotonic_buffer_resource memory_{room_, sizeof(room_), std::pmr::new_delete_resource()};
    std::pmr::vector<T> items_{&memory_};
};

}  // namespace kbest::core
