"""Which companion, and which host compiler, goes with a release."""

import pytest


def planned(cli, *arguments):
    return [file["filename"] for file in cli.json(*arguments, "--dry-run")["files"]]


@pytest.mark.parametrize(
    ("sdk", "source", "wish", "expected"),
    [
        ("cu124", "conda", "nccl", "nvidia_nccl_cu12-"),
        ("cu124", "conda", "cudnn=9.24", "nvidia_cudnn_cu12-9.24."),
        ("cu124", "debian", "nvshmem", "nvidia_nvshmem_cu12-"),
        ("cu130", "installer", "cudss", "nvidia_cudss_cu13-"),
        ("cu118", "wheels", "cudnn=8.4.1", "cudnn-8.4.1.50-"),
    ],
)
def test_a_named_companion_comes_from_any_source(cli, sdk, source, wish, expected):
    names = planned(cli, "--sdk", sdk, "--source", source, "--with", wish)
    assert any(name.startswith(expected) for name in names)


@pytest.mark.parametrize(
    ("arguments", "lines"),
    [
        (("cu118",), 1),
        (("cu123",), 1),
        (("cu124",), 0),
        (("cu118", "--with", "cudnn=9"), 0),
        (("cu118", "--with", "cudnn=8"), 0),
        (("cu118", "--without", "cudnn"), 0),
    ],
)
def test_older_frameworks_need_of_cudnn_8_is_said_once(cli, arguments, lines):
    assert cli("--sdk", *arguments, "--dry-run").stdout.count("--with cudnn=8") == lines


@pytest.mark.parametrize(
    ("sdk", "wish", "platform", "version"),
    [
        ("cu102", "gcc", "linux-64", "8"),
        ("cu116", "gcc", "linux-64", "10"),  # its nvcc cannot parse gcc 11.4's <functional>
        ("cu118", "gcc", "linux-64", "11"),
        ("cu118", "GCC=9", "linux-64", "9"),
        ("cu124", "gcc", "linux-64", "13"),
        ("cu130", "gcc", "linux-64", "15"),
        ("cu128", "gcc", "linux-aarch64", "13"),
    ],
)
def test_gcc_is_the_newest_that_the_release_takes(cli, sdk, wish, platform, version):
    names = planned(cli, "--sdk", sdk, "--with", wish, "--platform", platform)
    assert any(name.startswith(f"gcc_impl_{platform}-{version}.") for name in names)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("cu118", "--with", "gcc=12"), "takes gcc up to 11, not 12"),
        (("cu118", "--with", "gcc=7"), "no gcc 7 fits"),
        (("cu118", "--with", "gcc=new"), "no gcc new fits"),
        (("cu128", "--with", "gcc", "--platform", "win-64"), "Visual Studio"),
        (("cu118", "--with", "gcc", "--platform", "linux-ppc64le"), "the tables have no gcc"),
    ],
)
def test_a_gcc_that_cannot_be_had_is_refused_before_any_download(cli, arguments, expected):
    assert expected in cli.refuses(2, "--sdk", *arguments)
    assert not cli.cached()
