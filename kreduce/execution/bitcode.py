"""Prints a file of LLVM bitcode as text, as `python -m kreduce.execution.bitcode FILE`.

It uses the LLVM that the driver itself is linked with, since an older llvm-dis cannot read the
file, and few machines have a new one. It runs with a worker's variables, which name the driver.
"""

import ctypes
import os
import sys
from contextlib import suppress
from ctypes import byref, c_char_p, c_void_p

from kreduce.execution import icd


def _as_text(llvm: ctypes.CDLL, path: str) -> bytes | None:
    """Takes any library that depends on LLVM. Raises AttributeError for another."""
    llvm.LLVMContextCreate.restype = c_void_p
    llvm.LLVMPrintModuleToString.restype = c_char_p
    context = c_void_p(llvm.LLVMContextCreate())
    contents = c_void_p()
    module = c_void_p()
    error = byref(c_char_p())
    if llvm.LLVMCreateMemoryBufferWithContentsOfFile(os.fsencode(path), byref(contents), error):
        return None
    if llvm.LLVMParseIRInContext(context, contents, byref(module), error):
        return None
    return bytes(llvm.LLVMPrintModuleToString(module))


def main(path: str) -> int:
    for name in icd.own_libraries():
        with suppress(OSError, AttributeError):
            if text := _as_text(ctypes.CDLL(name), path):
                sys.stdout.buffer.write(text)
                sys.stdout.flush()
                return 0
    return 1


if __name__ == "__main__":
    os._exit(main(sys.argv[1]))  # Unloading a driver can hang.
