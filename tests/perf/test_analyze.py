import json

import jax
import pytest
from jax.sharding import AbstractMesh

from pivit_jax.cli import main
from pivit_jax.config import load_config
from pivit_jax.perf.analyze import step_call
from pivit_jax.perf.hlo import collectives
from pivit_jax.perf.modules import module_table
from pivit_jax.perf.roofline import CHIPS, plot
from pivit_jax.tasks.nominal import nominal_task
from pivit_jax.training.mesh import AXES
from pivit_jax.training.program import Program
from tests import jobs, tiny


def test_flops_and_parameters_of_pivit_b_match_the_closed_form():
    task = nominal_task(load_config("pivit_smarthome_cs", {"batch_size": 1}))
    traced = step_call(Program(task, AbstractMesh((1, 1, 1), AXES), 1), train=False).trace()
    table = {
        row["module"]: row for row in module_table(traced, task.variable_shapes["params"], CHIPS["v5e"], 1)
    }

    frames, tokens, d = 8, 197, 768
    layer = 2 * frames * tokens * d * d  # one width × width product over every token
    across_frames = (
        4 * layer + 4 * tokens * frames**2 * d + 2 * d**3 + 2 * d**2
    )  # the last terms merge two layers
    within_frames = 4 * layer + 4 * frames * tokens**2 * d
    class_token_only = 2 * layer + 4 * frames * d * d + 4 * frames * tokens * d + 16 * d * d
    blocks = 12 * across_frames + 11 * (within_frames + 8 * layer) + class_token_only
    assert sum(row["flops"] for row in table.values()) == blocks + 2 * frames * 196 * 768 * d + 2 * d * 31
    assert table["backbone/block*/mlp"]["flops"] == 11 * 8 * layer + 16 * d * d
    assert table["backbone/block*/mlp"]["parameters"] == 12 * (8 * d * d + 5 * d)
    assert sum(row["parameters"] for row in table.values()) == 121_655_627


def demo_modules(devices=1, **settings):
    task = nominal_task(load_config("pivit_demo", {"model.depth": 2, **settings}))
    traced = step_call(Program(task, AbstractMesh((devices, 1, 1), AXES), 1), train=True).trace()
    return module_table(traced, task.variable_shapes["params"], CHIPS["v5e"], devices)


def test_recomputed_products_count_for_their_own_modules():
    plain, remat = ({row["module"]: row["flops"] for row in demo_modules(remat=r)} for r in (False, True))
    assert plain.keys() == remat.keys()
    assert 1 < remat["backbone/block*/mlp"] / plain["backbone/block*/mlp"] <= 4 / 3


def test_modules_lie_just_under_the_roof_on_a_mesh_too():
    chip, (axes,) = CHIPS["v5e"], plot(demo_modules(devices=8), "v5e", 8, "").axes
    points = [dot.get_offsets()[0] for dot in axes.collections]
    shares = [1e12 * rate / min(chip.flops, intensity * chip.memory_bandwidth) for intensity, rate in points]
    assert max(shares) == pytest.approx(1)


def test_collectives_are_read_in_each_spelling():
    text = """
      %a = (f32[4,8]{1,0}, /*index=1*/bf16[16]{0}) all-reduce(%x, %y), replica_groups=[2,4]<=[8]
      ROOT %b = f32[8,2]{1,0} all-gather(%z), replica_groups={{0,1},{2,3}}, dimensions={0}
      %c = f32[2]{0} reduce-scatter(%z), replica_groups=mesh['data'=2,'fsdp'=4] {'fsdp'}, dimensions={0}
      %d = f32[2]{0} add(%all-reduce, %c)
    """
    rows = [(row["kind"], row["group"], row["bytes"], row["sent_bytes"]) for row in collectives(text, 8)]
    assert rows == [("all-gather", 2, 64, 32), ("all-reduce", 4, 160, 240), ("reduce-scatter", 4, 8, 24)]


def test_analyze_writes_its_files_and_profiles(tmp_path, capsys):
    assert main(["analyze", "pivit_demo", "--step", "infer", "--profile", "--out", str(tmp_path)]) == 0
    modules, operations = capsys.readouterr().out.split("predicted for v5e")
    assert "no collectives" in modules
    assert "backbone/block*/mlp" in operations
    assert "stablehlo.dot_general" in (tmp_path / "stablehlo.mlir").read_text()
    assert "block1/mlp/up" in (tmp_path / "optimised.hlo").read_text()
    assert (tmp_path / "roofline.png").read_bytes().startswith(b"\x89PNG")
    assert any(tmp_path.rglob("perfetto_trace.json.gz"))


def analysis(name, devices, folder, **settings):
    flags = tiny.flags(settings)
    said = jobs.finish(["analyze", name, "--devices", devices, "--out", folder, "--json", *flags])
    return json.loads(next(line for line in said.splitlines() if line.startswith("{")))


WIDE = {"pivit_demo": {"model.width": 256, "model.depth": 1}, "cvar_nucla_paper": {}}


@pytest.mark.parametrize(
    ("name", "devices"),
    [
        pytest.param(name, devices, marks=[] if (name, devices) == ("pivit_demo", 8) else pytest.mark.slow)
        for name in WIDE
        for devices in (8, 64)
    ],
)
def test_fsdp_divides_the_state_and_exchanges_only_weights_and_gradients(name, devices, tmp_path):
    report = analysis(name, devices, tmp_path, batch_size=64, **{"mesh.fsdp": -1}, **WIDE[name])
    assert report["compiled_for"] == f"{devices} simulated CPU device(s)"
    config = load_config(name, WIDE[name])
    state = Program(nominal_task(config), AbstractMesh((1, 1, 1), AXES), 1).abstract_state
    arrays = jax.tree.leaves(state)
    unsplit = [x for x in arrays if x.size < 4096 or all(side % devices for side in x.shape)]
    total, whole = (sum(x.size * x.dtype.itemsize for x in some) for some in (arrays, unsplit))
    assert whole < 0.03 * total
    assert report["memory_per_device"]["state"] == pytest.approx((total - whole) / devices + whole, rel=0.01)

    moved = {row["kind"]: row["bytes"] for row in report["collectives"]}
    assert {"all-gather", "all-reduce"} <= moved.keys() <= {"all-gather", "all-reduce", "reduce-scatter"}
    assert max(moved.values()) < 1.1 * 4 * report["parameters"]


FULL_SIZE = ["pivit_ntu120_xsub_pod", "hyperformer_ntu120_xsub", "cvar_nucla_paper", "cvar_nucla_two_stream"]


@pytest.mark.parametrize(
    ("name", "devices"),
    [
        pytest.param(name, devices, marks=[] if (name, devices) == (FULL_SIZE[0], 256) else pytest.mark.slow)
        for name in FULL_SIZE
        for devices in (8, 64, 256)
    ],
)
def test_full_size_steps_lower_for_tpu_and_cuda(name, devices):
    config = load_config(name, {"batch_size": 512, "precision": "bfloat16"})
    program = Program(nominal_task(config), AbstractMesh((devices // 8, 4, 2), AXES), 100)
    traced = step_call(program, train=True).trace()
    for platform in ("tpu", "cuda"):
        assert f"mhlo.num_partitions = {devices}" in traced.lower(lowering_platforms=(platform,)).as_text()


def test_fp8_and_token_dropping_lower_for_cuda():
    config = load_config("pivit_demo", {"model.fp8": True, "tokens.keep": 0.5, "precision": "bfloat16"})
    traced = step_call(Program(nominal_task(config), AbstractMesh((2, 1, 1), AXES), 100), train=True).trace()
    products = [
        line
        for line in traced.lower(lowering_platforms=("cuda",)).as_text().splitlines()
        if "dot_general" in line
    ]
    assert any("f8E4M3FN" in line and "f8E5M2" in line for line in products)
