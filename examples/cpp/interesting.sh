#!/bin/sh
# Interesting while the file compiles with this warning.
clang -x c++ -std=c++17 -Wall -fsyntax-only pool.cpp 2>log && grep -q 'non-virtual destructor' log
