"""`matmul` on a GPU's streams, and in its graphs."""

import numpy as np
import pytest

from perflib import device_hardware, matmul

pytestmark = pytest.mark.gpu

# With split-K there is a workspace, which the graph must own.
TILES = [None, "tiled:64x64x64:split_k=4", "hopper:64x64x64:fill=1"]


@pytest.fixture
def cupy():
    module = pytest.importorskip("cupy")
    if module.cuda.runtime.is_hip:
        pytest.skip("CuPy cannot capture a graph on ROCm")
    return module


@pytest.fixture(params=TILES)
def tile(request):
    if "hopper" in str(request.param) and device_hardware("gpu").arch != "sm_90a":
        pytest.skip("the GPU is no Hopper")
    return request.param


def test_a_captured_call_runs_only_when_the_graph_does(cupy, tile):
    a, b = (cupy.asarray(np.ones(shape, np.float16)) for shape in ((2, 64, 512), (2, 512, 64)))
    out = matmul(a, b, tile=tile)
    with cupy.cuda.Stream() as stream:
        stream.begin_capture()
        matmul(a, b, out=out, alpha=2, tile=tile)
        graph = stream.end_capture()
    assert (out.get() == 512).all()
    for value in (1, -3):
        a.set(np.full(a.shape, value, np.float16))
        graph.launch()
        assert (out.get() == 1024 * value).all()


def test_tensors_follow_pytorchs_stream_into_its_graph(cupy, tile):
    torch = pytest.importorskip("torch")
    a, b = (torch.ones(s, dtype=torch.half, device="cuda") for s in ((2, 64, 512), (2, 512, 64)))
    matmul(a, b, tile=tile)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        d = matmul(a, b, tile=tile)
    a.fill_(3)
    graph.replay()
    assert d.unique().tolist() == [3 * 512]


def test_slices_add_up_bit_for_bit_alike_on_any_stream(cupy, tile):
    random = np.random.default_rng(0)
    a, b = (random.uniform(-1, 1, s).astype(np.float16) for s in ((2, 64, 4096), (2, 4096, 64)))
    a, b, results = cupy.asarray(a), cupy.asarray(b), []
    for stream in [cupy.cuda.Stream() for _ in range(3)] * 3:
        with stream:
            results.append(matmul(a, b, tile=tile))
    assert len({result.get().tobytes() for result in results}) == 1


def test_a_graph_keeps_calls_in_order_among_each_other_and_other_kernels(cupy, tile):
    x, y = (cupy.ones((256, 256), np.float16) for _ in "xy")
    b = cupy.full((256, 256), 2 / 256, np.float16)

    def chain():
        for _ in range(2):
            matmul(x, b, out=y, tile=tile)
            matmul(y, b, out=x, tile=tile)
            cupy.add(x, 1, out=x)

    chain()
    with cupy.cuda.Stream() as stream:
        stream.begin_capture()
        chain()
        stream.end_capture().launch()
    assert (x.get() == (21 * 4 + 1) * 4 + 1).all()
