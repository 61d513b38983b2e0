"""`--with gcc`, on conda-forge's real compiler and NVIDIA's real nvcc."""

import json
import re
from pathlib import Path

import pytest
from support import cuda, roots, standins
from support.bundles import Made, sdkctl, sh
from support.programs import run, shell, unavailable

SOURCES = {
    "host.cu": b"""
#include <iostream>
#include <vector>
__global__ void unused(float *x) { *x = sinf(*x); }
int main() { std::cout << std::vector<int>{1, 2, 3}.size() << " items" << std::endl; }
""",
    "library.cpp": b"""
#include <sstream>
#include <stdexcept>
extern "C" void fail(int number) {
  std::ostringstream text;
  text << "thrown " << number;
  throw std::runtime_error(text.str());
}
""",
    "main.cpp": b"""
#include <iostream>
#include <pthread.h>
extern "C" void fail(int);
struct Guard { ~Guard() { std::cout << "unwound "; } };
void *leave(void *) { Guard guard; pthread_exit(nullptr); }
int main() {
  try { Guard guard; fail(3); } catch (std::exception &error) { std::cout << error.what() << " "; }
  pthread_t thread;
  pthread_create(&thread, nullptr, leave, nullptr);
  pthread_join(thread, nullptr);
  int sum = 0;
#pragma omp parallel for reduction(+ : sum)
  for (int i = 0; i < 10; i++) sum += i;
  std::cout << sum << std::endl;
}
""",
    "plain.c": b"int main(void) { return 0; }\n",
}
BUILD = """
set -e; . "$1/activate.sh"; cd "$2"
nvcc host.cu -o host
g++ -O2 -shared -fPIC library.cpp -o libfail.so
c++ -O2 -fopenmp main.cpp -L. -lfail -o main
cc plain.c -o plain
gcc -static plain.c -o static
"""
ON_A_BARE_HOST = """
cd /opt/work
/opt/moved/bin/sdkctl run -- nvcc host.cu -o first
./first
eval "$(/opt/moved/bin/sdkctl env)"
nvcc host.cu -o second
./second
. "$CUDA_HOME/deactivate.sh"
echo "${LD_LIBRARY_PATH-unset}"
"""
OUTPUTS = ("host", "libfail.so", "main", "plain", "static")
CU130 = ("--sdk", "cu130", "--source", "wheels", "--components", "nvcc", "--with", "gcc")


@pytest.fixture(scope="module")
def result(shared_real):
    return shared_real.json(*CU130, "--format", "tree,bundle", "--compression", "fast")


def artifact(result, kind):
    return next(Path(item["path"]) for item in result["artifacts"] if item["format"] == kind)


@pytest.fixture(scope="module")
def tree(shared_real, result):
    return artifact(result, "tree").rename(shared_real.folder / "a moved tree")


@pytest.fixture(scope="module")
def outputs(shared_real, tree):
    folder = standins.write_folder(shared_real.folder / "project", SOURCES)
    shell(BUILD, tree, folder)
    return folder


def test_programs_run_and_exceptions_cross_libraries(outputs):
    assert run(outputs / "host").stdout == "3 items\n"
    run(outputs / "static")
    hosts_own = outputs / "by the host's compiler"
    run("g++", "-fopenmp", outputs / "main.cpp", f"-L{outputs}", "-lfail", "-o", hosts_own)
    for program in (outputs / "main", hosts_own):
        said = run(program, env={"LD_LIBRARY_PATH": str(outputs)}).stdout
        assert said == "unwound thrown 3 unwound 45\n"


@pytest.mark.parametrize("name", OUTPUTS)
def test_what_it_builds_needs_nothing_newer_than_rhel_8(outputs, name):
    assert b"conda-forge gcc" in (content := (outputs / name).read_bytes())
    assert not re.search(rb"/home/conda|feedstock_root|placehold", content)
    dynamic = run("readelf", "-dV", outputs / name).stdout
    assert not re.search(r"RPATH|RUNPATH|libstdc\+\+|GLIBCXX|CXXABI", dynamic)
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", dynamic)), default=0) <= 28
    assert max(map(int, re.findall(r"GCC_(\d+)", dynamic)), default=0) <= 7


def test_no_library_of_the_compiler_shadows_the_hosts(shared_real, tree):
    searched = shell('. "$1/activate.sh"; echo "$LD_LIBRARY_PATH"', tree)
    assert shared_real("run", tree, "--", "printenv", "LD_LIBRARY_PATH").stdout == searched
    folders = searched.strip().split(":")
    names = {path.name for folder in folders for path in Path(folder).glob("*.so*")}
    assert "libcudart.so" in names
    assert not [name for name in names if re.match(r"lib(stdc|gcc|gomp|c\.|zstd)", name)]


def test_cmake_takes_it_with_no_setting(tmp_path, tree):
    script = """
    set -e; . "$1/activate.sh"; cd "$2"
    cmake -S . -B build >&2 && cmake --build build >&2 && build/kernel && build/host
    """
    project = standins.write_folder(tmp_path, cuda.PROJECT)
    assert shell(script, tree, project) == "compiled by 13.0\ncudaSuccess\n"
    for name in ("kernel", "host"):
        assert b"conda-forge gcc" in (project / "build" / name).read_bytes()


def test_a_library_of_the_host_and_a_sanitizer_as_the_manual_says(tmp_path, tree):
    source = b"""
        #include <memory>
        #include <zlib.h>
        int main() { auto one = std::make_shared<int>(*zlibVersion()); return !*one; }
    """
    project = b"""
        cmake_minimum_required(VERSION 3.18)
        project(z CXX)
        find_package(ZLIB REQUIRED)
        add_executable(z z.cpp)
        target_link_libraries(z ZLIB::ZLIB)
    """
    script = """
        set -e; . "$1/activate.sh"; cd "$2"
        export CXXFLAGS="-idirafter /usr/include -idirafter /usr/include/x86_64-linux-gnu"
        g++ $CXXFLAGS z.cpp /usr/lib/x86_64-linux-gnu/libz.so -o direct
        ./direct
        cmake -B build -DCMAKE_LIBRARY_PATH=/usr/lib/x86_64-linux-gnu
        cmake --build build
        build/z
        echo 'int main() {}' | g++ -xc++ - -fsanitize=address -static-libasan
    """
    if not Path("/usr/lib/x86_64-linux-gnu/libz.so").exists():
        unavailable("zlib1g-dev is not installed")
    shell(
        script, tree, standins.write_folder(tmp_path, {"z.cpp": source, "CMakeLists.txt": project})
    )
    for program in ("direct", "build/z"):
        assert "libz.so.1" in run("readelf", "-d", tmp_path / program).stdout


def test_it_is_a_component_with_its_licence(shared_real, result, tree):
    manifest = json.loads((tree / "sdkpack-manifest.json").read_text())
    (gcc,) = (part for part in manifest["components"] if part["name"] == "gcc")
    assert gcc["version"].startswith("15.") and "GPL-3.0" in gcc["license"]
    assert "GNU GENERAL PUBLIC LICENSE" in (tree / "licenses/gcc/COPYING3").read_text()
    assert "gcc/recipes" in (tree / "licenses/gcc/SOURCE").read_text()
    assert [file["path"].split("/")[-1] for file in manifest["files"] if file.get("edit")] == [
        "specs"
    ]
    assert "gcc_impl_linux-64-15." in Path(result["lock"]).read_text()
    sh(artifact(result, "bundle"), "--extract", shared_real.folder / "parts")
    described = json.loads((shared_real.folder / "parts/sbom.cdx.json").read_text())["components"]
    assert any(gcc["version"] == item.get("version") and "GPL" in str(item) for item in described)
    findings = {f["topic"]: f for f in shared_real.json("doctor", tree)["findings"]}
    assert findings["host compiler"]["state"] == "ok"


def assert_works_on_a_bare_host(bundle, released, folder):
    """The first release's sdkctl installs it over its own, and then the prefix is moved."""
    opt = standins.write_folder(folder / "opt", {"work/host.cu": SOURCES["host.cu"]})
    sh(Made(released, folder.name).file, "--prefix", opt / "first")
    sdkctl(opt / "first", "install", bundle)
    (opt / "first").rename(opt / "moved")
    inside = roots.entering(roots.busybox_root(folder / "root"), opt=opt)
    said = run(*inside, "env", "TMPDIR=/opt/work", "sh", "-ec", ON_A_BARE_HOST).stdout
    assert said == "3 items\n3 items\nunset\n"


def test_cu130_compiles_on_a_bare_host(result, released, tmp_path):
    assert_works_on_a_bare_host(artifact(result, "bundle"), released, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("sdk", ["cu118", "cu130"])
def test_the_default_build_with_gcc_compiles_on_a_bare_host(real, released, sdk):
    made = real.json("--sdk", sdk, "--with", "gcc", "--format", "bundle")
    assert_works_on_a_bare_host(artifact(made, "bundle"), released, real.folder)


@pytest.mark.slow
@pytest.mark.parametrize("major", range(8, 17))
def test_every_pinned_gcc(real, major):
    options = ("--source", "wheels", "--components", "nvcc", "--with", f"gcc={major}")
    folder = standins.write_folder(real.folder / "project", SOURCES)
    done = real("--sdk", "cu135", *options, "--format", "tree", "--json")
    assert "changed nothing" not in done.stderr
    shell(BUILD, json.loads(done.stdout)["artifacts"][0]["path"], folder)
    test_programs_run_and_exceptions_cross_libraries(folder)
    for name in OUTPUTS:
        test_what_it_builds_needs_nothing_newer_than_rhel_8(folder, name)
