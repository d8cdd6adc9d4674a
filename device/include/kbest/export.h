// Marks what a shared kbest exports: `namespace KBEST_EXPORT kbest {` opens every public header that declares
// something which the library defines. All else is compiled as hidden.
#pragma once

#define KBEST_EXPORT [[gnu::visibility("default")]]
