#!/usr/bin/env bash
# Builds Windows' Python 3.13 in FOLDER, for a user whose name has accents.
# `FOLDER/wine python ARGUMENTS` then runs it, and `FOLDER/stop` ends all that it started.
# It needs Debian's wine, wine64 and binutils-mingw-w64-x86-64, and micromamba.
set -euo pipefail
mkdir -p "${1:?usage: windows.sh FOLDER}"
root=$(cd "$1" && pwd)

micromamba create -y -q -p "$root/python" --platform win-64 -c conda-forge python=3.13
# Wine 8 lacks functions that _wmi and shutil call, and the library that gives Rust its random bytes.
rm "$root/python/DLLs/_wmi.pyd"
sed -i 's/hasattr(_winapi, "CopyFile2")/False/' "$root/python/Lib/shutil.py"
printf 'LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >"$root/random.def"
x86_64-w64-mingw32-as /dev/null -o "$root/empty.o"
x86_64-w64-mingw32-ld --dll -e 0 -o "$root/python/bcryptprimitives.dll" "$root/empty.o" "$root/random.def"

# Python's streams must be pipes, and OpenMP must not ask Wine about the processors.
# A plain pipeline would also wait for any program that Wine leaves running.
# Without the mount manager, looking at a file takes a third of the time.
cat >"$root/wine" <<SCRIPT
#!/usr/bin/env bash
export USER='Zoë Müller' LC_ALL=C.UTF-8 KMP_AFFINITY=disabled
export WINEPREFIX='$root/prefix' WINEDEBUG=-all WINEDLLOVERRIDES='ucrtbase=n,b;mscoree=;mshtml=;winedbg.exe=;mountmgr.sys='
export WINEPATH='Z:$root/python;Z:$root/python/Library/bin'
exec wine "\$@" < <(:) > >(cat) 2>&1
SCRIPT
cat >"$root/stop" <<SCRIPT
#!/usr/bin/env bash
WINEPREFIX='$root/prefix' /usr/lib/wine/wineserver64 -k || true
SCRIPT
chmod +x "$root/wine" "$root/stop"
# The server stays until `stop`. Otherwise a command could start while it shuts down, and die with it.
mkdir "$root/prefix"
WINEPREFIX=$root/prefix LC_ALL=C.UTF-8 /usr/lib/wine/wineserver64 -p </dev/null >/dev/null 2>&1
"$root/wine" winecfg -v win10 >/dev/null 2>&1
