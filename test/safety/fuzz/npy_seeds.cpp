// Writes the fuzzer's first inputs to the current folder: each type, byte order, version and layout.
#include <fstream>
#include <string>

#include "support/npy_bytes.h"

int main() {
    using namespace kbest::test;
    int count = 0;
    for (const char* descr : {"|i1", "<i4", ">i8", ">f2", "<f4", "=f8", "<u2", "|O"}) {
        for (const char* shape :
             {"()", "(3,)", "(2L, 3L)", "(3, 0, 2147483648)", "(1, 2, 1, 1, 2, 1, 1, 2)"}) {
            for (const char* fortran : {"False", "True"}) {
                const auto version = static_cast<char>(1 + count % 3);
                std::string data;
                for (char byte = 0; byte < 64; ++byte) data += byte;
                std::ofstream out(std::to_string(count++) + ".npy", std::ios::binary);
                if (!(out << NpyBytes(NpyDict(descr, shape, fortran), data, version))) return 1;
            }
        }
    }
}
