"""The machine code of the AMD kernels. No AMD GPU is needed."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

CLANG, OBJDUMP = shutil.which("clang++-22"), shutil.which("llvm-objdump-22")
CLANG_20 = Path(__file__).parents[2] / ".env/clang20/bin/clang"
BLOCK_SCALE = "a=fp8 a_scale=1x128 b_scale=128x128"
MXFP4 = "a=fp4 a_scale=1x32:e8m0 b_scale=1x32:e8m0"
FP4_WEIGHTS = "b=fp4 b_scale=1x32:e8m0"
INT4_WEIGHTS = "b=int4 b_scale=1x128:bf16"
FP16_INT4_WEIGHTS = "a=fp16 b=int4 b_scale=1x128:fp16"
TALL_TILE = "tile=256x128x64 waves=2x4x1"
DOUBLE_RATE_INSTRUCTION = re.compile(r"v_(add|mul|fma|fmac)_f32|v_(add|sub)_u32|v_(mov|and|or|xor|lshrrev)_b32")
SAMPLE_PROBLEMS = [
    "gemm m=16 n=1536 k=7168",
    f"gemm m=64 n=7168 k=2304 {BLOCK_SCALE} preshuffle=b",
    f"gemm m=512 n=576 k=7168 {BLOCK_SCALE}",
    f"gemm m=16384 n=4608 k=7168 {BLOCK_SCALE}",
    "gemm m=4096 n=7168 k=256",
    "gemm m=2048 n=1536 k=5120 a=int8 a_scale=row b_scale=row",
    "gemm m=256 n=8192 k=8192 a=fp8 a_scale=row b_scale=row preshuffle=b",
    f"gemm m=4096 n=8192 k=8192 {MXFP4}",
    "gemm m=16 n=8192 k=8192 b=int4 b_scale=1x128:bf16",
    "conv n=128 c=64 k=64 size=56x56 filter=3x3 pad=1",
    "conv n=64 c=3 k=64 size=224x224 filter=7x7 pad=3 stride=2",
    "conv n=32 c=1024 k=1024 groups=32 size=14x14 filter=3x3 pad=1 type=fp32 layout=nchw",
    "conv n=128 c=88 k=88 groups=88 size=28x28 filter=3x3 pad=1",
    "quantize m=16 k=7168 out=fp8 a_scale=1x128",
]

pytestmark = pytest.mark.skipif(not (CLANG and OBJDUMP), reason="needs clang++-22 and llvm-objdump-22")


def make_build_command(target):
    """hipRTC 6 does not support gfx950."""
    return f"build --target {target}" + (f" --clang {CLANG}" if target == "gfx950" else "")


def disassemble_mainloop(cli, tmp_path, target, problem):
    """The body of the loop that has the most MMA instructions."""
    code_object = cli.run_json_record(make_build_command(target), problem, "-o", tmp_path)["code_object"]
    listing = subprocess.run(
        [OBJDUMP, "-d", "--symbolize-operands", code_object], capture_output=True, text=True, check=True
    ).stdout
    lines = [line.partition("//")[0].strip() for line in listing.splitlines()]
    labels = {match[1]: index for index, line in enumerate(lines) if (match := re.search(r"<(L\d+)>:", line))}
    loops = [
        lines[labels[match[1]] + 1 : index + 1]
        for index, line in enumerate(lines)
        if (match := re.match(r"s_c?branch\S* (L\d+)", line))
    ]
    return max(loops, key=lambda loop: sum(line.startswith(("v_mfma", "v_wmma")) for line in loop))


def find_instructions(loop, prefix):
    return [line for line in loop if line.startswith(prefix)]


def find_valu_instructions(loop):
    return [line for line in find_instructions(loop, "v_") if not line.startswith("v_mfma")]


def compute_mfma_bound(loop, target):
    """The highest MFMA utilisation that VALU issue permits, for 16-cycle MFMAs. docs/hardware.md has the model."""
    is_cdna4 = target == "gfx950"
    mfma_count = len(find_instructions(loop, "v_mfma"))
    valu_cycles = sum(
        2 if is_cdna4 and DOUBLE_RATE_INSTRUCTION.match(line) else 4 for line in find_valu_instructions(loop)
    )
    return min(1, 16 * mfma_count / ((8 if is_cdna4 else 4) * mfma_count + valu_cycles))


@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"])
def test_real_shapes_build_without_spills(cli, tmp_path, target):
    file = tmp_path / "rows.txt"
    file.write_text("\n".join(SAMPLE_PROBLEMS))
    assert [record["spills"] for record in cli.run_json_records(make_build_command(target), "--file", file)] == [
        0
    ] * len(SAMPLE_PROBLEMS)


def test_spill_fallback_applies_to_whole_m_bucket(cli, tmp_path):
    """A wrapper around clang limits the planner's first choice to 40 VGPRs."""
    first = cli.run_json_record("explain --target gfx942 gemm m=32768 n=4096 k=4096")
    register_limited_clang = tmp_path / "clang"
    register_limited_clang.write_text(
        f'#!/bin/bash\nsource="${{@: -3:1}}"\n'
        f'grep -qF "{first["instance"]}" "$source" &&\n'
        'sed -i "s/amdgpu_waves_per_eu/amdgpu_num_vgpr(40), &/" "$source"\n'
        f'exec {CLANG} "$@"\n'
    )
    register_limited_clang.chmod(0o700)
    build = f"build --target gfx942 --clang {register_limited_clang} gemm n=4096 k=4096"
    assert cli.run_json_record(build, "m=32768", first["config"])["spills"] > 0
    fallback = cli.run_json_record(build, "m=32768")
    assert fallback["spills"] == 0
    assert cli.run_json_record(build, "m=50000", env={"KILN_NO_COMPILE": "1"})["instance"] == fallback["instance"]


@pytest.mark.parametrize(
    ("target", "mode", "instruction"),
    [
        ("gfx90a", "", "v_mfma_f32_16x16x16bf16"),
        ("gfx942", "", "v_mfma_f32_16x16x16_bf16"),
        ("gfx942", "a=fp8", "v_mfma_f32_16x16x32_fp8_fp8"),
        ("gfx942", "a=int8", "v_mfma_i32_16x16x32_i8"),
        ("gfx950", "", "v_mfma_f32_16x16x32_bf16"),
        ("gfx950", "a=fp8", "v_mfma_scale_f32_16x16x128_f8f6f4"),
        ("gfx1100", "", "v_wmma_f32_16x16x16_bf16"),
        ("gfx1201", "a=fp8", "v_wmma_f32_16x16x16_fp8_fp8"),
    ],
)
def test_mainloop_uses_mma_and_128_bit_loads(cli, tmp_path, target, mode, instruction):
    loop = disassemble_mainloop(cli, tmp_path, target, f"gemm m=8192 n=8192 k=8192 {mode}")
    assert find_instructions(loop, instruction)
    assert {line.split()[0] for line in find_instructions(loop, "buffer_load")} in (
        {"buffer_load_dwordx4"},
        {"buffer_load_b128"},
    )


@pytest.mark.parametrize(
    ("target", "mode", "baseline_ratio"),
    [("gfx942", "", 0.94), ("gfx942", "a=fp8", 0.59), ("gfx950", "", 1.39), ("gfx950", "a=fp8", 2.61)],
)
def test_large_tile_mainloop_matches_baseline_instruction_ratio_without_vmcnt_0(
    cli, tmp_path, target, mode, baseline_ratio
):
    """docs/hardware.md has the baselines' counts of other instructions for each MFMA."""
    loop = disassemble_mainloop(cli, tmp_path, target, f"gemm m=16384 n=8192 k=8192 {mode}")
    mfma_count = len(find_instructions(loop, "v_mfma"))
    assert (len(loop) - mfma_count) / mfma_count <= baseline_ratio
    assert {line.split()[0] for line in find_instructions(loop, "ds_read")} == {"ds_read_b128"}
    assert not [line for line in loop if "vmcnt(0)" in line]


@pytest.mark.parametrize(
    ("target", "mode", "min_bound"),
    [
        ("gfx942", FP4_WEIGHTS, 0.9),
        ("gfx942", INT4_WEIGHTS, 0.9),
        ("gfx942", f"{INT4_WEIGHTS} zero_points=1", 0.9),
        ("gfx942", "b=e4m3 b_scale=128x128", 0.9),
        ("gfx942", "a=e4m3 a_scale=1x128 b_scale=128x128", 0.9),
        ("gfx950", FP4_WEIGHTS, 0.75),
        ("gfx950", f"{INT4_WEIGHTS} zero_points=1 {TALL_TILE}", 0.9),
        ("gfx950", f"{FP16_INT4_WEIGHTS} zero_points=1 {TALL_TILE}", 0.9),
        ("gfx950", "b=e4m3 b_scale=128x128", 0.9),
    ],
)
def test_upconversion_leaves_issue_cycles_for_mfmas(cli, tmp_path, target, mode, min_bound):
    loop = disassemble_mainloop(cli, tmp_path, target, f"gemm m=4096 n=8192 k=8192 {mode}")
    assert not [line for line in loop if re.match(r"v_pk_\w+_f32", line)], "packed fp32 cannot overlap an MFMA"
    assert compute_mfma_bound(loop, target) >= min_bound


@pytest.mark.parametrize(
    ("target", "mode", "max_instructions_per_byte"),
    [
        ("gfx942", FP4_WEIGHTS, 8.5),
        ("gfx942", f"{INT4_WEIGHTS} zero_points=1", 5.5),
        ("gfx942", f"{FP16_INT4_WEIGHTS} zero_points=1", 3.6),
        ("gfx950", FP4_WEIGHTS, 5.2),
        ("gfx950", f"{INT4_WEIGHTS} zero_points=1", 5.5),
    ],
)
def test_4_bit_decode_valu_instructions_per_weight_byte(cli, tmp_path, target, mode, max_instructions_per_byte):
    """With 16 rows, an MFMA consumes 2 bytes of a lane's weights on gfx942, and 4 on gfx950."""
    loop = disassemble_mainloop(cli, tmp_path, target, f"gemm m=16 n=8192 k=8192 {mode}")
    weight_bytes = len(find_instructions(loop, "v_mfma")) * (4 if target == "gfx950" else 2)
    assert len(find_valu_instructions(loop)) / weight_bytes <= max_instructions_per_byte


def test_gfx12_fp8_conversion_uses_encodable_registers(cli, tmp_path):
    problem = "gemm m=1 n=192 k=576 a=e5m2 b=e4m3 a_scale=1x32 loop=streaming tile=16x128x128 waves=1x2x4 stages=2"
    loop = disassemble_mainloop(cli, tmp_path, "gfx1201", problem)
    assert find_instructions(loop, "v_cvt_f32_fp8")
    assert not [line for line in loop if "Invalid register" in line]


def test_gfx950_multiplies_and_scales_mxfp4_in_one_instruction(cli, tmp_path):
    loop = disassemble_mainloop(cli, tmp_path, "gfx950", f"gemm m=8192 n=8192 k=8192 {MXFP4}")
    assert {line.endswith("cbsz:4 blgp:4") for line in find_instructions(loop, "v_mfma")} == {True}
    assert not find_instructions(loop, "v_fma")


@pytest.mark.parametrize("clang", [CLANG_20, CLANG], ids=["clang20", "clang22"])
def test_gfx950_scales_are_in_vgprs(cli, tmp_path, clang):
    """The hardware reads other bits of a scale in an SGPR or an inline constant."""
    if not Path(clang).exists():
        pytest.skip("needs clang 20 in .env/clang20, as .ci/run installs it")
    modes = ["a=fp8", "a=bf8", BLOCK_SCALE, "a=fp4", MXFP4, "a=fp8 b_scale=1x32:e8m0", "a=fp8 a_scale=128x128:e8m0"]
    file = tmp_path / "rows.txt"
    file.write_text("".join(f"gemm m={m} n=4096 k=4096 {mode}\n" for m in (16, 4096) for mode in modes))
    for record in cli.run_json_records(f"build --target gfx950 --clang {clang} --file", file, "-o", tmp_path):
        listing = subprocess.check_output([OBJDUMP, "-d", record["code_object"]], text=True)
        scales = re.findall(r"v_mfma_scale\S+ (?:\S+, ){4}(\S+), (\S+)", listing)
        assert len(scales) == listing.count("v_mfma") > 0
        assert [pair for pair in scales if not all(re.fullmatch(r"v\d+", scale) for scale in pair)] == []


@pytest.mark.parametrize("target", ["gfx1100", "gfx1102", "gfx1151", "gfx1153", "gfx1201"])
def test_rdna_occupancy_is_that_of_the_compiler(cli, tmp_path, target):
    """With four waves and little LDS, workgroups per processor are waves per SIMD, and VGPRs limit them."""
    config = "loop=streaming waves=1x4x1 stages=1 split_k=1 occupancy=1"
    file = tmp_path / "rows.txt"
    file.write_text(
        "".join(f"gemm m=64 n=4096 k=4096 {config} tile={tile}\n" for tile in ("16x64x32", "32x128x64", "64x256x32"))
    )
    for record in cli.run_json_records(
        f"build --target {target} --clang {CLANG} --assembly --file", file, "-o", tmp_path
    ):
        assert record["occupancy"] == int(re.search(r"; Occupancy: (\d+)", Path(record["assembly"]).read_text())[1])


@pytest.mark.parametrize(("target", "instruction"), [("gfx942", "v_mfma"), ("gfx950", "v_mfma"), ("h100", "wgmma")])
def test_build_writes_the_assembly(cli, tmp_path, target, instruction):
    record = cli.run_json_record(make_build_command(target), "gemm m=512 n=512 k=512", "-o", tmp_path, "--assembly")
    text = Path(record["assembly"]).read_text()
    assert instruction in text
    assert "kiln_gemm_bf16_bf16" in text


@pytest.mark.parametrize("shape", ["m=1 n=4608 k=7168", "m=16 n=576 k=7168", "m=64 n=7168 k=18432"])
def test_decode_uses_nontemporal_weight_loads(cli, tmp_path, shape):
    loop = disassemble_mainloop(cli, tmp_path, "gfx942", f"gemm {shape} {BLOCK_SCALE}")
    assert [line for line in find_instructions(loop, "buffer_load_dwordx4") if line.endswith(" nt")]
    assert not [line for line in loop if "vmcnt(0)" in line]


@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx950"])
@pytest.mark.parametrize("stages", [1, 2])
def test_lds_accesses_of_k_tile_do_not_cross_barrier(cli, tmp_path, target, stages):
    config = f"loop=staged pipeline=interleaved lds_buffers=2 stages={stages} split_k=1 tile=16x32x64 waves=1x2x1"
    loop = disassemble_mainloop(cli, tmp_path, target, f"gemm m=16 n=32 k=300 a=fp32 {config}")
    *k_tiles, remainder = (part.splitlines() for part in "\n".join(loop).split("s_barrier"))
    k_tiles[0] = remainder + k_tiles[0]
    assert [
        (len(find_instructions(k_tile, "ds_read")), len(find_instructions(k_tile, "ds_write"))) for k_tile in k_tiles
    ] == [(8, 6)] * 2
    for k_tile in k_tiles:
        assert "lgkmcnt(0)" in [line for line in k_tile if line.startswith("ds_") or "lgkmcnt" in line][-1]
