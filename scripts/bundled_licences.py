"""Adds the licences of the libraries that a wheel holds. Its argument is the unpacked wheel.

The libraries come from Debian or Ubuntu packages, and so do their licences. One without a licence
is an error.
"""

import importlib.metadata
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

DEPENDENCIES = Path(__file__).parents[1] / "cmake" / "Dependencies.cmake"
COMMON_LICENCES = Path("/usr/share/common-licenses")
INTRODUCTION = """\
# Libraries in this wheel

Each is unchanged but for its name and its search path, and is under the terms in the file named
below. Where those refer to /usr/share/common-licenses, the texts are in common-licenses/.
The shared libraries are in feedline.libs/, where they can be replaced. To fetch a package's source,
run `apt-get source NAME=VERSION` on {system}.

| Source package | Version | Parts | Licence | Terms |
|---|---|---|---|---|
"""

# The licence of the library itself, by source package, whose trailing digits may be left out. Its
# terms also cover its tools and build files, under other licences.
LICENCES = {
    "Apache-2.0": "dlpack highway onetbb openssl simdjson",
    "BSD-2-Clause": "protozero xxhash",
    "BSD-3-Clause": "flac libisal libogg libssh2 libvorbis libwebp libzip opus p11-kit",
    "BSD-3-Clause OR GPL-2.0-only": "libzstd",
    "BSD-style (Carnegie Mellon)": "cyrus-sasl",
    "BSL-1.0": "boost",
    "bzip2-1.0.6": "bzip",
    "curl": "curl",
    "GPL-3.0-or-later WITH GCC-exception-3.1": "gcc",
    "IJG AND BSD-3-Clause AND Zlib": "libjpeg-turbo",
    "LGPL-2.0-or-later": "keyutils lame",
    "LGPL-2.1-only": "mpg123",
    "LGPL-2.1-or-later": "gnutls libsndfile libsoxr libtasn rtmpdump",
    "LGPL-3.0-or-later OR GPL-2.0-or-later": "gmp libidn libunistring nettle",
    "libpng-2.0": "libpng",
    "MIT": "brotli fmtlib libffi libpsl nghttp",
    "MIT-style": "e2fsprogs krb",
    "OLDAP-2.8": "openldap",
    "public domain, or 0BSD from 5.6": "xz-utils",
    "Unicode-DFS-2016, or Unicode-3.0 from 74": "icu",
}


def query(*arguments: str) -> list[str]:
    return subprocess.check_output(["dpkg-query", *arguments], text=True).splitlines()


def system_parts(wheel: Path) -> dict[str, list[str]]:
    """Each package's shared libraries, and its headers that were compiled in."""
    headers = re.findall(r"HEADER (\S+) PACKAGE", DEPENDENCIES.read_text())
    owners = {}
    for line in query("--search", "*/lib*.so.*", *(f"/usr/include/{name}" for name in headers)):
        if found := re.fullmatch(r"(\S+)(?:, \S+)*: (?:/usr/include/(.*)|.*/(.*))", line):
            owners[found[2] or found[3]] = found[1]
    # auditwheel has added a hash to each name.
    libraries = [re.sub(r"-[0-9a-f]{8}(?=\.)", "", x.name) for x in wheel.glob("feedline.libs/*")]
    parts = defaultdict(list)
    for name in sorted(libraries) + headers:
        if name not in owners:
            sys.exit(f"{name} comes from no system package, so its licence is not known")
        parts[owners[name]].append(f"{name} (compiled in)" if name in headers else name)
    return parts


def licence_of(source: str) -> str:
    project = source.rstrip("0123456789.-")
    named = (name for name, known in LICENCES.items() if {source, project} & set(known.split()))
    return next(named, "see its terms")


def common_licences(terms: str) -> list[str]:
    names = re.findall(r"common-licenses/([\w.+-]*\w)", terms)
    return [name for name in names if (COMMON_LICENCES / name).is_file()]


def add_system_licences(wheel: Path, folder: Path) -> list[list[str]]:
    rows = []
    fields = "${binary:Package} ${source:Package} ${source:Version}\n"
    sources = {package: rest for package, *rest in map(str.split, query("-W", f"-f={fields}"))}
    (folder / "common-licenses").mkdir(parents=True)
    for package, parts in sorted(system_parts(wheel).items()):
        name = package.partition(":")[0]
        copy = shutil.copyfile(f"/usr/share/doc/{name}/copyright", folder / f"{name}.txt")
        terms = copy.read_text(errors="replace")
        for common in common_licences(terms):
            shutil.copyfile(COMMON_LICENCES / common, folder / "common-licenses" / common)
        source, version = sources[package]
        rows.append([source, version, ", ".join(parts), licence_of(source), copy.name])
    return rows


def add_nanobind_licences(folder: Path) -> list[list[str]]:
    """nanobind comes from PyPI, and has robin_map inside it."""
    nanobind = importlib.metadata.distribution("nanobind")
    files = {file.name: file for file in nanobind.files or ()}
    (folder / "nanobind.txt").write_text(files["LICENSE"].read_text())
    (folder / "robin_map.txt").write_text(files["robin_map.h"].read_text().partition("*/")[0])
    return [
        ["nanobind (PyPI)", nanobind.version, "compiled in", "BSD-3-Clause", "nanobind.txt"],
        ["robin_map", "as in nanobind", "compiled in", "MIT", "robin_map.txt"],
    ]


def main(wheel: Path) -> None:
    folder = next(wheel.glob("*.dist-info")) / "licenses" / "bundled"
    rows = add_system_licences(wheel, folder) + add_nanobind_licences(folder)
    system = re.findall(r'PRETTY_NAME="(.*)"', Path("/etc/os-release").read_text())[0]
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    (folder / "README.md").write_text(INTRODUCTION.format(system=system) + table)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
