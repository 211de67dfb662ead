"""Streams, graphs and devices. All of these need a GPU."""

import kiln
import pytest
import torch
from reference import assert_gemm_close, make_uniform

WORKSPACE_CONFIG = "split_k=12"


def test_kernel_launches_on_current_stream(gpu):
    a, b = make_uniform(64, 512, device=gpu), make_uniform(64, 512, device=gpu)
    kiln.gemm(a, b)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        doubled = a * 2
        result = kiln.gemm(doubled, b)
    torch.cuda.synchronize()
    assert_gemm_close(result, doubled, b)


def test_first_call_can_be_captured(gpu):
    a, b = make_uniform(7, 1864, device=gpu), make_uniform(88, 1864, device=gpu)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = kiln.gemm(a, b, config=WORKSPACE_CONFIG)
    a.neg_()
    graph.replay()
    assert_gemm_close(result, a, b)


@pytest.mark.parametrize(("m", "config"), [(16, WORKSPACE_CONFIG), (3000, "tile=128x128x64 stream_k=on nearest=1")])
def test_graphs_captured_on_one_stream_replay_concurrently(gpu, m, config):
    b = make_uniform(512, 8192, device=gpu)
    inputs = [make_uniform(m, 8192, device=gpu) for _ in range(2)]
    graphs, results, stream = [torch.cuda.CUDAGraph() for _ in inputs], [], torch.cuda.Stream()
    for graph, a in zip(graphs, inputs, strict=True):
        with torch.cuda.graph(graph, stream=stream):
            results.append([kiln.gemm(a, b, config=config) for _ in range(50)])
    streams = [torch.cuda.Stream() for _ in graphs]
    for _ in range(5):
        # Negating the inputs makes the workspace contents of the previous replay stale.
        expected = [kiln.gemm(a.neg_(), b, config=config) for a in inputs]
        torch.cuda.synchronize()
        for graph, replay_stream in zip(graphs, streams, strict=True):
            with torch.cuda.stream(replay_stream):
                graph.replay()
        torch.cuda.synchronize()
        for graph_results, expected_result in zip(results, expected, strict=True):
            assert all(torch.equal(result, expected_result) for result in graph_results)


@pytest.mark.parametrize("config", [None, "loop=streaming"])
def test_weights_written_by_previous_kernel_are_visible(gpu, config):
    a, lhs, rhs = (
        make_uniform(8, 4096, device=gpu),
        make_uniform(2048, 2048, device=gpu),
        make_uniform(4096, 2048, device=gpu),
    )
    weights = kiln.gemm(lhs, rhs)
    expected = kiln.gemm(a, weights, config=config)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = []
        for _ in range(20):
            weights.fill_(torch.nan)
            kiln.gemm(lhs, rhs, out=weights)
            results.append(kiln.gemm(a, weights, config=config))
    graph.replay()
    assert_gemm_close(expected, a, weights)
    assert all(torch.equal(result, expected) for result in results)


def test_graph_replay_reads_updated_counts(gpu):
    a, b = make_uniform(300, 256, device=gpu), make_uniform(3, 128, 256, device=gpu)
    counts = torch.tensor([100, 100, 100], dtype=torch.int32, device=gpu)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = kiln.gemm(a, b, counts=counts)
    counts.copy_(torch.tensor([7, 0, 293]))
    graph.replay()
    assert_gemm_close(result[:7], a[:7], b[0])
    assert_gemm_close(result[7:], a[7:], b[2])


def test_tensors_on_two_devices_are_rejected(gpu):
    with pytest.raises(kiln.ArgumentError, match=r"b is on cpu, but a is on (cuda|hip):0"):
        kiln.gemm(make_uniform(4, 8, device=gpu), make_uniform(4, 8))


def test_kernel_runs_on_device_of_operands(gpu):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    a, b = make_uniform(56, 7392, device="cuda:1"), make_uniform(8192, 7392, device="cuda:1")
    assert_gemm_close(kiln.gemm(a, b), a, b)
    assert torch.cuda.current_device() == 0
