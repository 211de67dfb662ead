"""kiln.nn.convert without quantisation: the converted model behaves as the original."""

import copy
import warnings

import kiln
import kiln.nn
import pytest
import torch
from nn_support import (  # noqa: F401
    COPY_FUNCTIONS,
    assert_exact,
    compile_model,
    compute_reference,
    disable_gradients,
    fill_with_integers,
    kernel_calls,
    make_integers,
)
from reference import assert_within_bound
from torch import nn
from torch.nn.utils import parametrize, prune

# ruff: noqa: F811  (tests name the imported fixtures)


def make_conv(**options):
    return nn.Conv2d(8, 8, 3, padding=1, **options)


def make_block(device):
    return fill_with_integers(nn.Sequential(make_conv(), nn.BatchNorm2d(8), nn.ReLU())).to(device)


def make_images(device):
    return make_integers(2, 8, 6, 6, device=device).contiguous(memory_format=torch.channels_last)


def convert_copy(model, **options):
    return kiln.nn.convert(copy.deepcopy(model), **options)


class Network(nn.Module):
    """Its forward does what tracing cannot represent."""

    class_count = 10

    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.unused = make_conv(), nn.BatchNorm2d(8), nn.Linear(6, 6)
        self.first, self.second = nn.Linear(6, 6), nn.Linear(6, 6)
        self.second.weight = self.first.weight
        self.alias, self.call_count = self.first, 0

    def forward(self, x, factor=2):
        self.call_count += 1
        y = self.conv(input=x if isinstance(x, torch.Tensor) and isinstance(self.conv, nn.Conv2d) else -x)
        y[:, :4] *= factor
        y = self.norm(y) + self.conv.weight.view(8, -1).sum(1).view(8, 1, 1)
        return self.second(self.alias(input=y.clamp(-4, 4))).relu_()


def test_model_keeps_identity_class_attributes_and_state(device, kernel_calls):
    model, x = fill_with_integers(Network()).to(device), make_images(device)
    expected, state = compute_reference(model, x), copy.deepcopy(model.state_dict())
    modules, parameters = dict(model.named_modules()), dict(model.named_parameters(remove_duplicate=False))
    assert kiln.nn.convert(model) is model
    assert_exact(model(x), expected)
    assert [call[0] for call in kernel_calls] == ["conv", "gemm", "gemm"]
    assert (type(model), model.class_count, model.call_count, model.conv.kernel_size) == (Network, 10, 1, (3, 3))
    assert dict(model.named_modules()) == modules
    assert all(model.get_parameter(name) is parameter for name, parameter in parameters.items())
    assert list(model.state_dict()) == list(state)
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0, check_stride=True)


def test_root_layer_is_converted(device, kernel_calls):
    layer, x = fill_with_integers(nn.Linear(6, 6)).to(device), make_integers(2, 8, 6, 6, device=device)
    expected = compute_reference(layer, x)
    assert kiln.nn.convert(layer) is layer
    assert isinstance(layer, nn.Linear)
    assert isinstance(layer, kiln.nn.Linear)
    for index in ((), (0, 0, 0), (slice(0),)):
        assert_exact(layer(input=x[index]), expected[index])
    assert len(kernel_calls) == 3


def test_convert_skips_unsupported_and_named_modules():
    class Subclass(nn.Linear):
        pass

    shared = nn.Linear(8, 8)
    model = nn.Sequential(
        nn.Linear(8, 8),
        nn.Linear(8, 8),
        nn.Linear(8, 8),
        Subclass(8, 8),
        make_conv(padding_mode="reflect"),
        nn.TransformerEncoderLayer(8, 2, 8),
        nn.utils.parametrizations.weight_norm(nn.Linear(8, 8)),
        shared,
        nn.Sequential(shared),
    ).eval()
    model[1].register_forward_hook(lambda *_: None)
    model[2].forward = lambda x: x
    kiln.nn.convert(model, skip=["8"])
    assert [name for name, module in model.named_modules() if type(module).__module__.startswith("kiln")] == ["0"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"skip": ["2"]}, "skip names '2'"),
        ({"weights": "fp4"}, "weights is 'fp4'"),
        ({"weights": "int4"}, "layer '1'.*torch.float32"),
    ],
)
def test_failed_conversion_leaves_model_unchanged(device, options, message):
    model = nn.Sequential(nn.Linear(256, 24).bfloat16(), nn.Linear(24, 8)).to(device).eval()
    weight = model[0].weight
    with pytest.raises(kiln.ArgumentError, match=message):
        kiln.nn.convert(model, **options)
    assert [type(layer) for layer in model] == [nn.Linear, nn.Linear]
    assert model[0].weight is weight


def test_training_model_is_rejected():
    with pytest.raises(kiln.ArgumentError, match=r"call model\.eval"):
        kiln.nn.convert(nn.Linear(8, 8))


@pytest.mark.parametrize("fuse", [True, False])
def test_sequential_is_fused(device, kernel_calls, fuse):
    model, x = make_block(device), make_images(device)
    converted = kiln.nn.convert(convert_copy(model), fuse=fuse)
    assert type(converted) is nn.Sequential
    assert_exact(converted(input=x), compute_reference(model, x))
    ((_, _, options),) = kernel_calls
    assert (options["w_scale"] is not None, options.get("activation") == "relu") == (fuse, fuse)
    assert_exact(converted[0](x), compute_reference(model[0], x))
    assert_exact(converted[:2](x), compute_reference(model[:2], x))


@pytest.mark.parametrize(
    ("make_layer", "make_norm", "shape"),
    [
        (lambda: make_conv(bias=False), lambda: nn.BatchNorm2d(8, affine=False), (2, 8, 6, 6)),
        (lambda: make_conv(groups=8), lambda: nn.BatchNorm2d(8), (2, 8, 6, 6)),
        (lambda: nn.Conv1d(8, 8, 4, padding="same", groups=2), lambda: nn.BatchNorm1d(8), (2, 8, 6)),
        (lambda: nn.Conv3d(8, 8, 2, stride=2), lambda: nn.BatchNorm3d(8), (1, 8, 4, 4, 4)),
    ],
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_batch_norm_is_fused_into_each_convolution(device, kernel_calls, make_layer, make_norm, shape):
    model = fill_with_integers(nn.Sequential(make_layer(), make_norm(), nn.ReLU6())).to(device)
    x = make_integers(*shape, device=device)
    unclamped = compute_reference(model[:2], x)
    tolerance = 2**-21 * float(unclamped.abs().max())
    torch.testing.assert_close(convert_copy(model)(x).cpu().double(), unclamped.clamp(0, 6), rtol=0, atol=tolerance)
    assert kernel_calls[0][2]["activation"] == "clamp"


@pytest.mark.parametrize(
    ("activation", "name"),
    [(nn.SiLU(), "silu"), (nn.Hardswish(), "hardswish"), (nn.GELU(), "gelu"), (nn.GELU("tanh"), None)],
)
def test_activation_is_fused_into_linear(device, kernel_calls, activation, name):
    model = fill_with_integers(nn.Sequential(nn.Linear(6, 6), activation)).to(device)
    x = make_integers(96, 6, device=device) / 4
    magnitude = compute_reference(model[0], x).abs()
    assert_within_bound(convert_copy(model)(x), compute_reference(model, x), magnitude, 8)
    assert kernel_calls[0][2].get("activation") == name


class Negation(nn.Module):
    def forward(self, x):
        return -x


def update_statistics(model):
    model[1].momentum = 1.0
    model[1].train()(torch.full((2, 8, 1, 1), 3.0).to(model[1].weight))
    model[1].eval().eps = 0.25


def load_negated_state(model, assign):
    state = {key: value if "var" in key else -value for key, value in model.state_dict().items()}
    model.load_state_dict(state, assign=assign)


UPDATES = {
    "in place": lambda model: model[0].weight.mul_(2),
    "in place through data": lambda model: (model[0].weight.data.neg_(), model[1].running_mean.data.add_(1)),
    "data assignment": lambda model: setattr(model[1].weight, "data", model[1].weight.data * 2),
    "parameter assignment": lambda model: setattr(model[0], "weight", nn.Parameter(-model[0].weight)),
    "bias removal": lambda model: setattr(model[0], "bias", None),
    "load": lambda model: load_negated_state(model, assign=False),
    "load with assign": lambda model: load_negated_state(model, assign=True),
    "statistics": update_statistics,
    "padding mode": lambda model: setattr(model[0], "padding_mode", "circular"),
    "module replacement": lambda model: model.__setitem__(2, Negation()),
    "module removal": lambda model: model.__delitem__(1),
    "module insertion": lambda model: model.insert(1, Negation()),
    "instance forward": lambda model: setattr(model[2], "forward", torch.neg),
    "conv hook": lambda model: model[0].register_forward_hook(lambda _, inputs, output: -output),
    "conv pre-hook": lambda model: model[0].register_forward_pre_hook(lambda _, inputs: -inputs[0]),
    "norm hook": lambda model: model[1].register_forward_hook(lambda _, inputs, output: -output),
    "activation pre-hook": lambda model: model[2].register_forward_pre_hook(lambda _, inputs: -inputs[0]),
    "sequential hook": lambda model: model.register_forward_hook(lambda _, inputs, output: -output),
    "conv parametrisation": lambda model: parametrize.register_parametrization(model[0], "weight", Negation()),
    "norm parametrisation": lambda model: parametrize.register_parametrization(model[1], "bias", Negation()),
    "pruning": lambda model: prune.custom_from_mask(model[0], "weight", model[0].weight > 0),
}


@pytest.mark.parametrize("update", UPDATES)
@pytest.mark.parametrize("is_before_conversion", [False, True])
def test_result_follows_update(device, update, is_before_conversion):
    model, x = make_block(device), make_images(device)
    reference = copy.deepcopy(model).to("cpu", torch.float64)
    UPDATES[update](reference)
    if not is_before_conversion:
        kiln.nn.convert(model)(x)
    UPDATES[update](model)
    if is_before_conversion:
        kiln.nn.convert(model.eval())
    with torch.backends.cudnn.flags(enabled=False):  # PyTorch's own layers must be exact too
        assert_exact(model(x), reference(x.cpu().double()))


@pytest.mark.parametrize("register", ["register_module_forward_hook", "register_module_forward_pre_hook"])
def test_global_hook_is_called_for_every_module(device, register):
    model, called = kiln.nn.convert(make_block(device)), []
    with getattr(nn.modules.module, register)(lambda module, *_: called.append(module)):
        model(make_images(device))
    assert set(called) == set(model.modules())


@pytest.mark.parametrize("track_running_stats", [True, False])
def test_batch_statistics_are_not_fused(device, kernel_calls, track_running_stats):
    model, x = make_block(device), make_images(device)
    model[1] = nn.BatchNorm2d(8, track_running_stats=track_running_stats, device=device).eval()
    norm = copy.deepcopy(model[1]).train(track_running_stats)
    kiln.nn.convert(model).train(track_running_stats)
    assert torch.equal(model(x), norm(model[0](x)).relu())
    assert kernel_calls[0][2]["w_scale"] is None
    torch.testing.assert_close(model[1].state_dict(), norm.state_dict())


def test_shared_convolution_uses_each_batch_norm(device):
    conv, x = make_conv(), make_images(device)
    branches = fill_with_integers(nn.ModuleList(nn.Sequential(conv, nn.BatchNorm2d(8), nn.ReLU()) for _ in range(2)))
    for converted, branch in zip(convert_copy(branches).to(device), branches, strict=True):
        assert_exact(converted(x), compute_reference(branch, x))


def test_functional_call_replaces_tensors(device):
    model, other, x = make_block(device), make_block(device), make_images(device)
    converted = convert_copy(model)
    assert_exact(torch.func.functional_call(converted, other.state_dict(), x), compute_reference(other, x))
    assert_exact(converted(x), compute_reference(model, x))


@pytest.mark.parametrize("method", COPY_FUNCTIONS)
def test_copy_is_independent_and_fused(device, kernel_calls, method):
    model, x = make_block(device), make_images(device)
    converted = convert_copy(model)
    duplicate = COPY_FUNCTIONS[method](converted)
    converted[0].weight.zero_()
    duplicate.load_state_dict(duplicate.state_dict())
    assert_exact(duplicate(x), compute_reference(model, x))
    assert kernel_calls[0][2]["activation"] == "relu"


def test_data_parallel_replica_runs_its_own_modules(device):
    replica, x = kiln.nn.convert(make_block(device))._replicate_for_data_parallel(), make_images(device)
    replica[2] = Negation()
    assert_exact(replica(x), -replica[1](replica[0](x)))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_layers_follow_autocast(device, kernel_calls, dtype):
    model, x = make_block(device), make_images(device)
    linear = fill_with_integers(nn.Linear(6, 6)).to(device)
    with torch.autocast(device, dtype):
        outputs = convert_copy(model)(x), convert_copy(linear)(x.to(dtype))
    assert [output.dtype for output in outputs] == [dtype, dtype]
    assert len(kernel_calls) == 2
    for output, module in zip(outputs, (model, linear), strict=True):
        expected = compute_reference(module, x)
        assert_within_bound(output, expected, expected.abs().max(), 0)


@pytest.mark.parametrize("input_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("filter_format", [torch.contiguous_format, torch.channels_last])
def test_output_has_the_strides_of_pytorch(device, input_format, filter_format):
    model = make_block(device).to(memory_format=filter_format)
    x = make_images(device).contiguous(memory_format=input_format)
    output = convert_copy(model)(x)
    assert output.stride() == model(x).stride()
    assert_exact(output, compute_reference(model, x))


def test_transposed_and_unbatched_1d_inputs(device):
    layer = fill_with_integers(nn.Conv1d(8, 8, 3)).to(device)
    x = make_integers(2, 6, 8, device=device).transpose(1, 2)
    for sample in (x, x[0]):
        output = convert_copy(layer)(sample)
        assert output.is_contiguous()
        assert_exact(output, compute_reference(layer, sample))


def test_channels_last_filter_is_not_copied(device, monkeypatch):
    model = kiln.nn.convert(make_block(device)).to(memory_format=torch.channels_last)
    filters = []
    monkeypatch.setattr(kiln._core, "conv", lambda x, w, *_, **__: filters.append(w) or x)
    model(make_images(device))
    assert filters[0].data_ptr() == model[0].weight.data_ptr()


def test_unsupported_calls_run_on_pytorch(device, kernel_calls):
    layer, x = fill_with_integers(nn.Linear(6, 6)).to(device), make_integers(4, 6, device=device)
    converted, expected = convert_copy(layer), compute_reference(layer, x)
    assert_exact(copy.deepcopy(converted).double()(x.double()), expected)
    assert copy.deepcopy(converted).to("meta")(x.to("meta")).shape == expected.shape
    assert_exact(torch.vmap(converted)(x), expected)
    assert_exact(torch.func.jvp(converted, (x,), (x,))[1], expected - layer.bias.cpu())
    with torch.autograd.forward_ad.dual_level():
        output = converted(torch.autograd.forward_ad.make_dual(x, x))
        assert_exact(torch.autograd.forward_ad.unpack_dual(output).tangent, expected - layer.bias.cpu())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # jit.trace is deprecated
        assert_exact(torch.jit.trace(converted, -x, check_trace=False)(x), expected)
    with pytest.raises(RuntimeError, match="dtype"):
        converted(x.half())
    assert kernel_calls == []


def test_gradients_are_those_of_pytorch(device):
    model, x = make_block(device), make_images(device)
    converted = convert_copy(model)
    with torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):
        model(x).sum().backward()
        with pytest.warns(UserWarning, match=r"torch\.no_grad"):
            converted(x).sum().backward()
    for actual, expected in zip(converted.parameters(), model.parameters(), strict=True):
        assert_exact(actual.grad, expected.grad)


@pytest.mark.parametrize("is_nested", [False, True])
def test_compiled_model_follows_updates(device, is_nested):
    model, x = make_block(device), make_images(device)
    model = nn.Sequential(model, Negation()).eval() if is_nested else model
    converted = convert_copy(model)
    compiled = compile_model(converted, device)
    for _ in range(2):
        assert_exact(compiled(x), compute_reference(model, x))
        converted.load_state_dict(fill_with_integers(model).state_dict())


def test_compiled_graph_has_kiln_operators(device):
    model = fill_with_integers(nn.Sequential(make_block(device), Network())).to(device)
    targets = []

    def record_targets(graph_module, _):
        targets.extend(str(node.target) for node in graph_module.graph.nodes)
        return graph_module

    torch.compiler.reset()
    torch.compile(kiln.nn.convert(model), fullgraph=True, backend=record_targets)(make_images(device))
    assert [target.split(".")[1] for target in targets if target.startswith("kiln.")] == ["conv"] * 2 + ["gemm"] * 2


def test_captured_graph_follows_updates(gpu):
    model, x = make_block(gpu), make_images(gpu)
    converted, graph = convert_copy(model), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = converted(x)
    converted.load_state_dict(fill_with_integers(model).state_dict())
    graph.replay()
    assert_exact(output, compute_reference(model, x))
