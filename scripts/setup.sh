# shellcheck shell=bash
# Sourced by the scripts: installs what is missing, and configures a build folder.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${KBEST_BUILD_DIR:-$root/build}
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

die() {
    echo "kbest: $*" >&2
    exit 1
}

have() { command -v "$1" >/dev/null; }

# apt_install PACKAGE...: installs those that are absent. When none is, it needs neither root nor a network.
apt_install() {
    local package absent=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || absent+=("$package")
    done
    ((${#absent[@]})) || return 0

    have apt-get || die "this system has no apt-get. Install its equivalents of: ${absent[*]}"
    if ((EUID != 0)); then
        have sudo || die "there is no sudo here. As root, run: apt-get install ${absent[*]}"
        apt=(sudo "${apt[@]}")
    fi
    echo "kbest: installing ${absent[*]}"
    # One broken source fails the update, yet the others may have all that we need.
    "${apt[@]}" update || true
    "${apt[@]}" install -y --no-install-recommends "${absent[@]}" >/dev/null ||
        die "could not install ${absent[*]}"
}

# need_tools COMMAND...: for commands that come in a package of the same name.
need_tools() {
    local tool absent=()
    for tool in "$@"; do
        have "$tool" || absent+=("$tool")
    done
    apt_install "${absent[@]}"
}

need_toolchain() {
    local tools=(cmake) version
    [[ -n ${CXX:-} ]] || tools+=(g++)
    have ninja || tools+=(make)
    need_tools "${tools[@]}"

    version=$(cmake --version | sed -n 's/^cmake version //p')
    printf '3.25\n%s\n' "$version" | sort --version-sort --check=quiet ||
        die "CMake is $version, and 3.25 or newer is needed. See \"Older systems\" in docs/install.md."
}

# need_python PACKAGE...: sets `python` to an interpreter that can build the Python package, and has these.
# If it lacks one, they go into a virtual environment in the build folder.
need_python() {
    local check='import sys, importlib.metadata as m; [m.version(name) for name in sys.argv[1:]]' environment
    python=${KBEST_PYTHON:-python3}
    [[ -n ${KBEST_PYTHON:-} ]] || need_tools python3
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        die "$python is not Python 3.11 or newer. Set KBEST_PYTHON to one, or pass -DKBEST_BUILD_PYTHON=OFF."
    [[ -f $("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h ]] ||
        apt_install python3-dev

    if "$python" -c "$check" "$@" 2>/dev/null; then
        python=$("$python" -c 'import sys; print(sys.executable)')
        return
    fi
    environment=$build/venv-$("$python" -c 'import sys; print(sys.implementation.cache_tag)')
    if ! "$environment/bin/python" -c "$check" "$@" 2>/dev/null; then
        echo "kbest: installing $* in $environment"
        "$python" -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
        "$python" -m venv "$environment"
        "$environment/bin/python" -m pip install --quiet --no-compile --disable-pip-version-check "$@" ||
            die "could not install $*. To test without Python, pass -DKBEST_BUILD_PYTHON=OFF."
    fi
    python=$(realpath "$environment/bin")/python
}

# configure [CMAKE OPTION...]: CMake says which libraries are missing, so copies outside apt count too.
configure() {
    local cmake=(cmake -S "$root" -B "$build" "$@") list=$build/missing-packages.txt log missing
    need_toolchain
    if have ninja; then export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}; fi

    rm -f "$list"
    if log=$("${cmake[@]}" 2>&1); then
        echo "$log"
    elif [[ -s $list ]]; then
        read -ra missing <<<"$(<"$list")"
        apt_install "${missing[@]}"
        "${cmake[@]}"
    else
        echo "$log" >&2
        return 1
    fi
}

# Prints the calling script's opening comment when its first argument asks for help.
offer_help() {
    if [[ ${1:-} == -h || ${1:-} == --help ]]; then
        sed -n '2,/^[^#]/s/^# \?//p' "$0"
        exit 0
    fi
}
