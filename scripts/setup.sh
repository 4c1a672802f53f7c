# Sourced by the other scripts: installs what is missing, and puts .venv first on the PATH.
# Usage: set_up PIP_TARGET [DEBIAN_PACKAGE ...]

cd "$(dirname "${BASH_SOURCE[0]}")/.."

find_python() {
    local name
    for name in /usr/bin/python3 python3 python3.13 python3.12 python3.11; do
        if "$name" -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    return 1
}

set_up() {
    local target=$1 missing=() as_root=() package
    shift
    # gcc brings the linker and the libraries that PoCL needs for every launch.
    # With ocl-icd-opencl-dev, it also builds repro.c.
    local wanted=(pocl-opencl-icd oclgrind gcc libc6-dev ocl-icd-opencl-dev "$@")
    if ! find_python >/dev/null; then
        if /usr/bin/python3 -c 'import sys; sys.exit(sys.version_info >= (3, 11))' 2>/dev/null; then
            wanted+=(python3.11-venv)  # Ubuntu 22.04, whose own Python is too old
        else
            wanted+=(python3-venv)
        fi
    fi
    for package in "${wanted[@]}"; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing+=("$package")
    done

    echo "With apt-get this installs: ${missing[*]:-nothing}"
    echo "With pip it installs kreduce and its Python libraries into $PWD/.venv"
    if ((${#missing[@]})); then
        ((EUID == 0)) || as_root=(sudo)
        "${as_root[@]}" apt-get update -qq
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
            apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
    fi
    [ -x .venv/bin/pip ] || "$(find_python)" -m venv .venv
    .venv/bin/pip install --quiet --disable-pip-version-check --editable "$target"
    export PATH="$PWD/.venv/bin:$PATH"
    # Where PYTHONDONTWRITEBYTECODE is set, every command and worker would compile it again.
    python -m compileall -q kreduce
}
