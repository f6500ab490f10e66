# shellcheck shell=bash
# Static binaries, linked by Zig. Sourced by ./build from the repository's root.

tools=${HOLDALL_CROSS_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/holdall-cross}
sysroot=$(rustc --print sysroot)

install_linker() {
  [[ -x $tools/venv/bin/pip ]] || python3 -m venv "$tools/venv"
  "$tools/venv/bin/pip" --quiet --disable-pip-version-check install ziglang==0.17.1 cargo-zigbuild==0.25.1
  PATH=$tools/venv/bin:$PATH
}

# Prints where the source of this compiler's standard library is, installing it if need be.
library_source() {
  local version inside=lib/rustlib/src/rust/library
  version=$(rustc --version | cut -d' ' -f2)
  local conda=$tools/rust-src-$version
  if [[ -d $conda/$inside ]]; then
    echo "$conda/$inside"
  elif [[ -d $sysroot/$inside ]] || rustup component add rust-src &>/dev/null; then
    echo "$sysroot/$inside"
  elif micromamba create -qy -p "$conda" -c conda-forge "rust-src=$version" >&2; then
    echo "$conda/$inside"
  else
    return 1
  fi
}

# On 32-bit musl, std reads the clock with a call that fails from 2038 on. It has the right one, which
# musl offers too, but only for glibc. Prints where a copy of LIBRARY is that uses it for both.
with_long_clock() {
  local copy
  copy=$tools/library-$(rustc --version | cut -d' ' -f2)
  if [[ ! -d $copy ]]; then
    rm -rf "$copy.new" && cp -rL "$1" "$copy.new"
    sed -i 's/target_env = "gnu",/any(target_env = "gnu", target_env = "musl"),/' "$copy.new/std/src/sys/pal/unix/time.rs"
    mv "$copy.new" "$copy"
  fi
  echo "$copy"
}

# compile TARGET OUTPUT
compile() (
  local target=$1 library cargo_home=${CARGO_HOME:-$HOME/.cargo}
  # From source even where rustup has the target: its prebuilt library adds a megabyte.
  library=$(library_source) || die "needs the standard library's source; run: rustup component add rust-src"
  [[ $target != armv7-* ]] || library=$(with_long_clock "$library")
  # Nothing ever unwinds. A panic is a bare trap, since the messages of all that cannot happen take 250 KB.
  local flags=(-Zunstable-options -Cpanic=immediate-abort -Cforce-unwind-tables=no)
  flags+=("--remap-path-prefix=$cargo_home=/cargo" "--remap-path-prefix=$PWD=/holdall")
  # Zig links at a fixed address anyway, and code that knows it is shorter.
  flags+=(-Crelocation-model=static -Clink-self-contained=no "--remap-path-prefix=$library=/library")
  # Zig warns that the prebuilt library's directory is missing.
  flags+=(-Alinker-messages)
  # Addresses from the frame pointer are shorter than those from the stack pointer.
  [[ $target != x86_64-* ]] || flags+=(-Cforce-frame-pointers=yes)
  export RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$library
  # Separated so that a path may hold spaces.
  CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}")
  export CARGO_ENCODED_RUSTFLAGS CC_SHELL_ESCAPED_FLAGS=1 CFLAGS="'-ffile-prefix-map=$cargo_home=/cargo'"
  cargo zigbuild --locked --release --bin holdall --target-dir target/cross --target "$target" \
    -Zbuild-std=std,panic_abort -Zbuild-std-features=optimize_for_size
  install -m 755 "target/cross/$target/release/holdall" "$2"
)
