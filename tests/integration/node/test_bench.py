"""`bench` and `report`."""

import json
import re
import socket
from pathlib import Path

import pytest
from support import cann, hosts, standins
from support.bundles import Made, sdkctl, sh
from support.hosts import AMD, ASCEND, npu_smi, rocm_smi, script
from support.programs import REPOSITORY, need, run

from sdkpack.node.bench.results import BenchmarkResult, BenchmarkRun

PROGRAMS = REPOSITORY / "src/sdkpack/node/programs"


@pytest.mark.full
def test_our_programs_compile_with_debians_hipcc(tmp_path):
    for name in ("bandwidth.cu", "squares.cu"):
        options = ("--offload-arch=gfx90a", PROGRAMS / name, "-o", tmp_path / "program")
        run("env", "HIP_PLATFORM=amd", need("hipcc"), *options)
        assert "libamdhip64" in run("readelf", "-d", tmp_path / "program").stdout


# The runtime's calls on the processor, for two devices. BROKEN loses what comes back.
MOCK_RUNTIME = b"""
#include <cstdlib>
#include <cstring>
enum cudaError_t { cudaSuccess };
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToDevice, cudaMemcpyDeviceToHost };
#define CALL(name, takes, body) inline cudaError_t cuda##name takes { body; return cudaSuccess; }
inline const char *cudaGetErrorString(cudaError_t) { return ""; }
CALL(GetDeviceCount, (int *n), *n = 2) CALL(SetDevice, (int), ) CALL(DeviceSynchronize, (), )
CALL(Malloc, (void **p, size_t n), *p = calloc(n, 1)) CALL(Free, (void *p), free(p))
CALL(Memcpy, (void *a, void *b, size_t n, int kind, int = 0),
     if (kind < 2 || !getenv("BROKEN")) memcpy(a, b, n))
#define cudaMemcpyAsync cudaMemcpy
#define cudaMallocHost cudaMalloc
#define cudaFreeHost cudaFree
"""


def test_the_bandwidth_program_runs_on_a_mock_runtime(cli, build_from):
    need("g++")
    nvcc = script('exec /usr/bin/g++ -I"$CUDA_HOME/include" -x c++ bandwidth.cu -o program')
    header = f"builds/cuda_cudart/{standins.TARGET}/include/cuda_runtime.h"
    tree = cli.tree(
        *build_from(standins.toolkit() | {"builds/cuda_nvcc/bin/nvcc": nvcc, header: MOCK_RUNTIME})
    )
    (cli.folder / "b.toml").write_text('[bandwidth]\ncommand = ["{build}/program", "1"]\n')
    there = hosts.host(cli.folder)
    (result,) = cli.json("bench", tree, "--settings", "b.toml", **there)["results"]
    routes = ("host to device", "device to device", "device to host")
    assert [*result["summary"]] == [f"device {n} {route}" for n in (0, 1) for route in routes]
    there["env"]["BROKEN"] = "1"
    assert (
        "came back changed" in cli("bench", tree, "--settings", "b.toml", status=1, **there).stdout
    )
    assert {r["state"] for r in cli.json("bench", tree, **there)["results"]} == {"skipped"}


def test_transferbench_with_the_json_settings_and_a_config(cli):
    # Each run is faster, and tells its config.
    program = script(
        'echo >>../../n; cat "$1"; date +%s.%N\n'
        'echo "Transfer 00 | $(wc -l <../../n).5 GB/s | 1 ms | 4 bytes | C0 -> G000:032 -> G0"'
    )
    files = {"bin/TransferBench": program, ".info/version": b"7.13.0", "lib/libamdhip64.so": b""}
    archive = standins.make_tar(cli.folder / "t.tar", files)
    options = ("--chip", "gfx90a", "--components", "transferbench", "--allow-unpinned")
    tree = cli.tree("--sdk", "rocm-7.13", *options, "--installer", archive)
    (cli.folder / "b.json").write_text(
        '{"TransferBench": {"inputs": {"num_runs": 3, "interval": 0.2}}}'
    )
    there = hosts.host(cli.folder, AMD, {"rocm-smi": rocm_smi()})
    (first,) = cli.json("bench", tree, "--settings", "b.json", **there)["results"]
    assert first["summary"] == {
        "transfer 0 C0 -> G0": {"minimum": 1.5, "median": 2.5, "maximum": 3.5}
    }
    raw = [path.read_text() for path in sorted(Path(first["folder"]).glob("run-*"))]
    assert len(raw) == 3 and "1 32 (C0 G0 G0)" in raw[0]
    assert float(raw[2].splitlines()[-2]) - float(raw[0].splitlines()[-2]) >= 0.4
    assert Path(first["folder"]).is_relative_to(cli.folder / "bench-results" / socket.gethostname())
    (cli.folder / "my.cfg").write_bytes(b"\xef\xbb\xbf1 4 G0->G0->G1\r\n")
    (cli.folder / "b.toml").write_text('[transferbench]\nconfig = "my.cfg"\nruns = 1\n')
    (second,) = cli.json("bench", tree, "--settings", "b.toml", **there)["results"]
    assert Path(second["folder"], "run-1.txt").read_bytes().startswith(b"1 4 G0->G0->G1\n")
    assert Path(first["folder"], "run-1.txt").read_text() == raw[0]


MPI = {
    "configure": script('echo "$*" >options; echo "PREFIX=${1#*=}" >settings'),
    "Makefile": b"include settings\nall:\ninstall:\n\tinstall -D -t $(PREFIX)/bin mpirun options\n",
    "mpirun": script('cat "${0%/*}/options"; shift 2; exec "$@"'),
}
HCCL_TEST = {
    "Makefile": b"all:\n\ttest -x $(MPI_HOME)/bin/mpirun -a -d $(ASCEND_DIR)/lib64\n"
    b"\tinstall -D source bin/all_reduce_test\n",
    "source": b'#!/bin/sh\necho "$*"; echo "8192 | 764.55 | 1.25 | success"\n',
}


@pytest.mark.parametrize(
    ("chip", "ipv6", "expected"),
    [
        ("910b", "false", r"mpich-3.2.1-\w+/install --disable-fortran\n"),
        ("a3", "false", r"mpich-4.1.3-\w+/install --disable-fortran --with-device=ch3:nemesis"),
        ("910b", "true", r"openmpi-4.1.5-\w+/install --disable-mpi-fortran --enable-ipv6"),
        ("910b", "false", "the host's"),
    ],
)
def test_hccl_test_gets_the_mpi_that_suits(cli, chip, ipv6, expected):
    need("make")
    parts = cann.toolkit("8.2.RC1", cann.row("copy", "hccl_test", "tools/hccl_test"))
    parts["CANN-runtime-7.7-linux.x86_64.run"] |= {
        f"hccl_test/{n}": f for n, f in HCCL_TEST.items()
    }
    (cli.folder / "a.run").write_bytes(cann.package(parts))
    options = [
        "--sdk",
        "cann-8.2.rc1",
        "--components",
        "toolkit",
        "--chip",
        chip,
        "--allow-unpinned",
    ]
    for name in ("mpich-3.2.1", "mpich-4.1.3", "openmpi-4.1.5") * (expected != "the host's"):
        files = {f"{name}/{path}": item for path, item in MPI.items()}
        options += ["--carry", standins.make_tar(cli.folder / f"{name}.tar.gz", files, "gz")]
    tree = cli.tree(*options, "--installer", "a.run")
    (cli.folder / "b.toml").write_text(f"[hccl_test]\nipv6 = {ipv6}\nruns = 1\n")
    there = hosts.host(cli.folder, ASCEND, {"npu-smi": npu_smi()})
    standins.write_folder(
        cli.folder / "mpi/bin", {"mpirun": MPI["mpirun"], "options": b"the host's\n"}
    )
    there["env"]["PATH"] = f"{cli.folder}/mpi/bin:{there['env']['PATH']}"
    (result,) = cli.json("bench", tree, "--settings", "b.toml", **there)["results"]
    raw = Path(result["folder"], "run-1.txt").read_text()
    assert re.search(expected, raw) and "-o sum -p 2\n" in raw
    assert result["summary"]["8192 B algbw"]["median"] == 1.25


@pytest.fixture(scope="module")
def prefix(bundler):
    output = "# size count time algbw busbw time algbw busbw\n8 2 1.0 2.0 3.0 1.0 4.0 5.0"
    tests = {
        "Makefile": b"all:\n\ttest -d $(NCCL_HOME)/lib64\n\tinstall -D a build/all_reduce_perf\n"
    }
    standins.write_folder(
        bundler.folder / "nccl-tests-2.13", tests | {"a": script(f"echo '{output}'")}
    )
    standins.write_folder(bundler.folder / "bad", {"Makefile": b"all:\n\t@echo error: no; false\n"})
    made = Made(bundler, "a", {}, "--carry", "nccl-tests-2.13", "--carry", "broken=bad")
    sh(made.file, "--prefix", bundler.folder / "p")
    return bundler.folder / "p"


def test_a_bundle_carries_sources_and_sdkctl_builds_them(prefix, tmp_path):
    options = {"cwd": tmp_path, "env": {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)}}
    said = sdkctl(prefix, "bench", "nccl-tests", "broken", status=1, **options).stdout
    assert re.search(r"8 B in-place busbw +5 +5 +5\n", said)
    assert "error: no" in Path(re.search(r"See (\S+)", said)[1]).read_text()
    assert "1 nodes, 1 findings" in sdkctl(prefix, "report", "bench-results", **options).stdout
    sdkctl(prefix, "verify")


@pytest.mark.parametrize(
    ("action", "status", "expected"),
    [
        ("kill -SEGV $$", -11, "crashed"),
        ("exit 4", 4, "failed with status 4"),
        ("trap : TERM; while :; do sleep 1; done", None, "hung"),
        ("true", 0, "unknown form"),
    ],
)
def test_a_bad_run_keeps_its_output(cli, prefix, action, status, expected):
    settings = {"mine": {"command": ["sh", "-c", f"echo so far; {action}"], "parser": "plain"}}
    (cli.folder / "b.json").write_text(json.dumps(settings))
    options = (
        "--settings",
        "b.json",
        "--runs",
        "1",
        "--timeout",
        "60" if status is not None else "2",
    )
    (result,) = cli.json("bench", prefix, *options, status=1)["results"]
    assert expected in result["detail"] and result["runs"][0]["status"] == status
    assert Path(result["folder"], "run-1.txt").read_text().startswith("so far\n")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[bandwith]\nruns = 1", "Did you mean bandwidth"),
        ("[bandwidth]\nrun = 1", "Did you mean runs"),
        ("[bandwidth]\nruns = 0", "out of range"),
        ('{"bandwidth": {"inputs": {"num_runs": "3"}}}', "should be int"),
        ('{"bandwidth": ', "not valid JSON"),
        ('["../x"]\ncommand = ["true"]', "not a plain name"),
    ],
)
def test_bad_settings(cli, prefix, text, expected):
    (cli.folder / "b").write_text(text)
    assert expected in cli.refuses(2, "bench", prefix, "--settings", "b")
    assert not (cli.folder / "bench-results").exists()


def test_a_report_makes_the_slow_nodes_obvious(cli):
    def save(host, time, figures, state="ok"):
        (folder := cli.folder / "all" / host / time).mkdir(parents=True)
        runs = [
            BenchmarkRun("", 0, "", {n: v * f for n, v in figures.items()}, [])
            for f in (0.97, 1, 1.01)
        ]
        BenchmarkResult(
            "bandwidth", host, "cuda", str(folder), state, time=time, unit="GB/s", runs=runs
        ).save()

    for number in range(200):
        save(
            f"node{number:03}", "1", {"host to device": 24 + number % 7 / 10, "device to host": 26}
        )
    save("node017", "2", {"host to device": 12, "device to host": 26})
    save("node018", "0", {"host to device": 1, "device to host": 1})
    save("node019", "2", {"host to device": 24})
    save("<script>", "2", {}, "failed")
    (cli.folder / "all/result.json").write_text("{")
    done = cli("report", "all", "--json")
    suspects = {item["host"]: item["share"] for item in json.loads(done.stdout)["suspects"]}
    assert suspects == {"node017": pytest.approx(0.49, abs=0.01), "node019": 0, "<script>": 0}
    page = (cli.folder / "report.html").read_text()
    assert "<h1>3 of 201 nodes" in page and page.count('<rect class="slow"') == 1
    assert "left out" in done.stderr and not re.search("<script|src=|href=", page)
