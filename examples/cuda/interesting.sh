#!/bin/sh
# Interesting while clang gives this error and no other. Needs no CUDA toolkit.
clang -x cuda --cuda-device-only -nocudainc -nocudalib -fsyntax-only -w blur.cu 2>&1 |
    grep 'error: ' >errors
grep -q 'initialization is not supported for __shared__' errors && [ "$(wc -l <errors)" -eq 1 ]
