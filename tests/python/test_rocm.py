"""Device and library discovery on typical AMD systems, with mock libraries."""

import shutil
from pathlib import Path

import pytest
from programs import compile_program

ROOT = Path(__file__).parents[2]
PROBLEM = "gemm m=1 n=16 k=64"
EXPLAIN_COMMAND = f"explain --json {PROBLEM}"


@pytest.fixture
def make_machine_environment(mocks):
    def make_environment(processors="", files="/dev/kfd", has_cuda=False, **variables):
        libraries = [mocks / "hip", *([mocks / "cuda"] if has_cuda else [])]
        return {
            "KILN_DEVICE": None,
            "LD_PRELOAD": mocks / "system_calls.so",
            "LD_LIBRARY_PATH": ":".join(map(str, libraries)),
            "MOCK_HIP_DEVICES": processors,
            "MOCK_FILES": files,
        } | variables

    return make_environment


def get_default_target(cli, environment):
    return cli.run_json_record("explain", PROBLEM, env=environment)["target"].partition(":cu=")[0]


@pytest.mark.parametrize(
    ("processors", "expected"),
    [
        ("gfx1036 gfx1100", "gfx1100"),
        ("gfx1103 gfx1100", "gfx1100"),
        ("gfx1201 gfx1150", "gfx1201"),
        ("gfx1036 gfx1153 gfx1151", "gfx1153"),
        ("gfx942:sramecc+:xnack-", "gfx942"),
    ],
)
def test_default_device_is_the_first_usable_discrete_gpu(cli, make_machine_environment, processors, expected):
    assert get_default_target(cli, make_machine_environment(processors)) == expected


@pytest.mark.parametrize("processors", ["gfx1036", "gfx1103", None])
def test_nvidia_gpu_is_preferred_to_integrated_amd_gpu(cli, make_machine_environment, tmp_path, mocks, processors):
    environment = make_machine_environment(processors, "/dev/kfd /dev/nvidiactl", has_cuda=True)
    if processors is None:  # the HIP runtime does not load
        (tmp_path / "libamdhip64.so.7").touch()
        environment["LD_LIBRARY_PATH"] = f"{tmp_path}:{mocks / 'cuda'}"
    assert get_default_target(cli, environment) == "sm_80"


def test_sim_does_not_replace_an_unsupported_gpu(cli, make_machine_environment):
    process_result = cli(EXPLAIN_COMMAND, env=make_machine_environment("gfx1036"))
    assert process_result.returncode == 1
    assert "hip:0 () is not supported" in process_result.stderr
    assert "KILN_DEVICE=sim" in process_result.stderr


@pytest.mark.parametrize(("processors", "has_cuda", "expected"), [("gfx1100", False, "gfx1100"), ("", True, "sm_80")])
def test_wsl2_gpu_is_found(cli, make_machine_environment, processors, has_cuda, expected):
    assert get_default_target(cli, make_machine_environment(processors, "/dev/dxg", has_cuda, MOCK_WSL=1)) == expected


@pytest.mark.parametrize("file", ["/dev/kfd", "/dev/dri/renderD128"])
@pytest.mark.parametrize("command", [EXPLAIN_COMMAND, f"{EXPLAIN_COMMAND} --device hip:0", "devices"])
def test_missing_permission_is_an_error_that_names_the_file(cli, make_machine_environment, file, command):
    process_result = cli(command, env=make_machine_environment(MOCK_DENIED_FILES=file))
    assert process_result.returncode == 1
    assert f"no permission to read and write {file}; join the render" in process_result.stderr


@pytest.mark.usefixtures("hiprtc")
@pytest.mark.parametrize(
    ("opens_in_capture", "allocator"), [(False, "allocate_from_pool"), (True, "allocate_from_default_pool")]
)
def test_first_workspace_may_be_requested_during_a_capture(
    cli, make_machine_environment, build, tmp_path, opens_in_capture, allocator
):
    program = f"""
        #include <cstdlib>
        #include <kiln/kiln.hpp>
        int main() {{
          if ({int(opens_in_capture)}) setenv("MOCK_CAPTURE", "1", 1);
          const kiln::Runtime runtime;
          setenv("MOCK_CAPTURE", "1", 1);
          alignas(16) static float a[64], b[16 * 64], out[16];
          constexpr auto kType = kiln::Type::fp32;
          runtime.gemm({{.a = {{a, kType, {{1, 64}}}}, .b = {{b, kType, {{16, 64}}}}, .out = {{out, kType, {{1, 16}}}},
                        .config = {{.split_k = 2}}}});
        }}
    """
    assert compile_program(build, tmp_path, program).returncode == 0
    process = cli.spawn([tmp_path / "program"], make_machine_environment("gfx942", MOCK_LOG=tmp_path / "log"))
    assert process.communicate(timeout=120)[1] == ""
    calls = (tmp_path / "log").read_text().split()
    assert [call for call in calls if call.startswith("allocate")] == [allocator]
    assert (calls.count("launch"), calls.count("release_async")) == (2, 1)


def copy_rocm(mocks, directory, has_versions):
    """hipRTC and comgr of .env, with a mock runtime and symlinks to the libraries that they need."""
    libraries = ROOT / ".env/lib"
    if not (libraries / "libhiprtc.so.6").exists():
        pytest.skip("needs the hipRTC that scripts/setup installs")
    directory.mkdir(parents=True)
    for file in libraries.glob("*.so*"):
        if not file.name.startswith(("libhip", "libamd", "libc10", "libtorch", "libstdc++")):
            (directory / file.name).symlink_to(file)
    for file in (libraries / "libhiprtc.so.6", libraries / "libamd_comgr.so.2", mocks / "hip/libamdhip64.so.7"):
        shutil.copy(file, directory / (file.name if has_versions else file.stem))


@pytest.mark.parametrize(("package", "has_versions"), [("torch", False), ("_rocm_sdk_core_gfx94x", True)])
def test_rocm_of_a_python_package_is_used(cli, make_machine_environment, mocks, tmp_path, package, has_versions):
    directory = tmp_path / "site" / package / "lib"
    copy_rocm(mocks, directory, has_versions)
    program = f"""
        import sys
        sys.path.append({str(tmp_path / "site")!r})
        import kiln, glob, os, pathlib
        kiln.prepare({PROBLEM!r})
        children = " ".join(pathlib.Path(file).read_text() for file in glob.glob("/proc/self/task/*/children")).split()
        for process in ("self", *children):
            print(pathlib.Path("/proc", process, "maps").read_text())
    """
    maps, _ = cli.run_python(program, make_machine_environment("gfx942", LD_LIBRARY_PATH=None))
    loaded = {Path(token) for token in maps.split() if Path(token).name.startswith(("libhiprtc.", "libamd"))}
    assert sorted(file.name.partition(".")[0] for file in loaded) == ["libamd_comgr", "libamdhip64", "libhiprtc"]
    assert {file.parent for file in loaded} == {directory}


def test_rocm_path_selects_libraries_with_unversioned_names(cli, mocks, tmp_path):
    copy_rocm(mocks, tmp_path / "rocm/lib", has_versions=False)
    build = f"build --target gfx942 {PROBLEM}"
    bundled = cli.run_json_record(build, env={"ROCM_PATH": tmp_path / "rocm"})
    assert Path(bundled["file"]).parent != Path(cli.run_json_record(build)["file"]).parent
