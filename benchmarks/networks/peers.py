"""Workloads in PyTorch and Keras, which come from the extra: `pip install ".[peers]"`."""

import itertools
import os
from collections.abc import Callable
from typing import Any

from benchmarks.networks.workloads import Train, Workload

# From (models, rows, ...) to (models, rows, outputs).
Forward = Callable[[Any], Any]
Dense = Callable[[int, int], Forward]


def by_keras(work: Workload) -> Train:
    """An MLP as usually written: one model after another, each free to use every core."""
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    import keras

    if work.precision == "bfloat16":
        keras.mixed_precision.set_global_policy("mixed_bfloat16")
    layers = [keras.layers.Dense(width, "elu") for width in work.hidden]
    network = keras.Sequential([*layers, keras.layers.Dense(work.outputs)])
    network.compile("adam", "log_cosh")
    network.build((None, work.features))
    # TensorFlow without its CUDA libraries falls back to the CPU in silence.
    place = str(network.weights[0].value.device)
    if (torch_device() == "cuda") != any(word in place.lower() for word in ("gpu", "cuda")):
        raise RuntimeError(f"Keras is on {place}, unlike its rivals. Leave it out with --only.")
    table = work.table()

    def train() -> int:
        network.fit(*table, batch_size=work.batch, epochs=work.models * work.epochs, verbose=0)
        return work.steps

    return train


def by_torch_layers(work: Workload) -> Train:
    """PyTorch's own layers, with their fused kernels, one model at a time."""
    from torch import nn

    sizes, width = list(itertools.pairwise([work.features, *work.hidden])), work.hidden[-1]
    if work.network == "mlp":
        body = nn.Sequential(*(part for s in sizes for part in (nn.Linear(*s), nn.ELU())))
    elif work.network == "cnn":
        layers = (part for size in sizes for part in (nn.Conv1d(*size, 2), nn.ReLU()))
        dense = nn.Linear(width * (work.window - len(sizes)), width)
        body = nn.Sequential(*layers, nn.Flatten(), dense, nn.ReLU())
    else:
        body = getattr(nn, work.network.upper())(work.features, width, len(sizes), batch_first=True)
    head = nn.Linear(width, work.outputs)

    def forward(x: Any) -> Any:
        summary = body(x[0].mT if work.network == "cnn" else x[0])
        return head(summary[0][:, -1] if isinstance(summary, tuple) else summary)[None]

    params = list(nn.ModuleList([body, head]).to(torch_device()).parameters())
    return _training(work._replace(models=1, epochs=work.epochs * work.models), forward, params)


def by_torch_ensemble(work: Workload, compiled: bool) -> Train:
    """All models side by side in `bmm`, by covjax's equations."""
    import torch

    params: list[Any] = []

    def dense(inputs: int, outputs: int) -> Forward:
        kernel = torch.randn(work.models, inputs, outputs, device=torch_device()) / inputs**0.5
        bias = torch.zeros(work.models, 1, outputs, device=torch_device())
        params.extend([kernel.requires_grad_(), bias.requires_grad_()])

        def apply(x: Any) -> Any:
            if x.ndim == 3:
                return torch.baddbmm(bias, x, kernel)
            return torch.baddbmm(bias, x.flatten(1, 2), kernel).unflatten(1, x.shape[1:3])

        return apply

    body = {"mlp": _perceptron, "cnn": _convolutions}.get(work.network, _recurrent)(work, dense)
    head = dense(work.hidden[-1], work.outputs)
    return _training(work, lambda x: head(body(x)), params, compiled)


def _perceptron(work: Workload, dense: Dense) -> Forward:
    from torch.nn.functional import elu

    layers = [dense(*size) for size in itertools.pairwise([work.features, *work.hidden])]

    def forward(x: Any) -> Any:
        for layer in layers:
            x = elu(layer(x))
        return x

    return forward


def _convolutions(work: Workload, dense: Dense) -> Forward:
    import torch

    layers = [dense(2 * a, b) for a, b in itertools.pairwise([work.features, *work.hidden])]
    top = dense(work.hidden[-1] * (work.window - len(layers)), work.hidden[-1])

    def forward(x: Any) -> Any:
        for layer in layers:
            x = layer(torch.cat([x[:, :, :-1], x[:, :, 1:]], -1)).relu()
        return top(x.flatten(2)).relu()

    return forward


def _recurrent(work: Workload, dense: Dense) -> Forward:
    import torch

    gates, sizes = 4 if work.network == "lstm" else 3, [work.features, *work.hidden]
    stack = [(dense(a, gates * b), dense(b, gates * b)) for a, b in itertools.pairwise(sizes)]

    def cell(fed: Any, recalled: Any, memory: Any) -> tuple[Any, Any]:
        if work.network == "lstm":
            i, f, g, o = (fed + recalled).chunk(4, -1)
            memory = f.sigmoid() * memory + i.sigmoid() * g.tanh()
            return o.sigmoid() * memory.tanh(), memory
        x, h = fed.chunk(3, -1), recalled.chunk(3, -1)
        new = (x[2] + (x[0] + h[0]).sigmoid() * h[2]).tanh()
        return (new + (x[1] + h[1]).sigmoid() * (memory - new),) * 2

    def forward(windows: Any) -> Any:
        steps = windows.unbind(2)
        for feed, recall in stack:
            inputs, steps, memory = feed(torch.stack(steps, 1)), [], 0.0
            for fed in inputs.unbind(1):
                recalled = recall(steps[-1]) if steps else torch.zeros_like(fed)
                output, memory = cell(fed, recalled, memory)
                steps.append(output)
        return steps[-1]

    return forward


def torch_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def _training(work: Workload, forward: Forward, params: list[Any], compiled: bool = False) -> Train:
    """Fused Adam on one thread; on a GPU, replayed from a CUDA graph."""
    import torch

    on_gpu = (device := torch_device()) == "cuda"
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # as XLA does
    torch.set_float32_matmul_precision("high" if on_gpu else "highest")  # JAX's default
    inputs, targets = (torch.from_numpy(array).to(device) for array in work.table())
    optimizer = torch.optim.Adam(params, fused=True, capturable=on_gpu)
    rows = torch.zeros(work.models, work.batch, dtype=torch.long, device=device)

    def log_cosh(x: Any, y: Any) -> Any:
        halved = work.precision == "bfloat16"
        with torch.autocast(device, torch.bfloat16, halved, cache_enabled=False):
            error = forward(x) - y
        return (error + torch.nn.functional.softplus(-2 * error) - 0.693147).mean((1, 2)).sum()

    loss = torch.compile(log_cosh, dynamic=False) if compiled else log_cosh

    def step() -> None:
        optimizer.zero_grad()
        loss(inputs[rows], targets[rows]).backward()
        optimizer.step()

    take_step = _cuda_graph(step) if on_gpu else step

    def shuffled() -> Any:
        if on_gpu:  # one launch, however many models
            return torch.rand(work.models, len(inputs), device=device).argsort(1)
        return torch.stack([torch.randperm(len(inputs)) for _ in range(work.models)])

    def train() -> int:
        for _ in range(work.epochs):
            for batch in shuffled().split(work.batch, dim=1):
                rows.copy_(batch)
                take_step()
        params[-1].sum().item()  # waits for the device
        return work.steps

    return train


def _cuda_graph(step: Callable[[], None]) -> Callable[[], None]:
    import torch

    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        step()
    return graph.replay
