"""One inference, layer by layer."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ._arguments import Array
from ._table import Table
from ._tensor import Tensor, tensor_from_native, to_array
from ._verdict import Verdict, verdict_from_native


@dataclass(frozen=True, eq=False)
class Layer:
    """The operations of one layer of the source model. Without a debug database, each operation is a layer."""

    name: str
    """The source operator, or else the NPU's operation."""
    module: str | None
    """The path of its PyTorch module, where the export has kept it."""
    job: int
    """Which of the NPU's jobs it is in, from 0."""
    estimated_cycles: int
    """From the end of what comes before it to its own end."""
    macs: int
    bound: str
    """What limits it most: `mac`, `output`, `weight-decoder`, `sram` or `external`."""
    tensor: str | None
    """The name of the tensor that it finishes, in the source model or among Vela's own."""
    output: Array | None = field(repr=False)
    """That tensor, in NHWC order. A layer that writes only a part of one has none."""


@dataclass(frozen=True, eq=False)
class Inference:
    """What `Model.inspect` gave."""

    outputs: list[Array]
    estimated_cycles: int
    """Of the NPU. Those of the layers add up to it."""
    layers: Table[Layer]
    """In the order in which they start."""
    verdict: Verdict
    """Its warnings, and in its report the figures of each operation."""
    html: str = field(repr=False)
    """The page of `emu npu run --html`."""
    _job_tensors: list[list[list[bytes]]] = field(repr=False)

    def _repr_html_(self) -> str:
        return self.layers._repr_html_()


def inference_from_native(given: dict[str, Any], outputs: list[Tensor]) -> Inference:
    cycles = given["estimated_cycles"]
    columns = ["name", "estimated_cycles", "macs", "bound"]
    return Inference(
        [to_array(tensor, data) for tensor, data in zip(outputs, given["outputs"])],
        cycles,
        Table(map(layer_from_native, given["layers"]), columns, f"An estimated {cycles:,} cycles in all."),
        verdict_from_native(given["verdict"]),
        given["html"],
        given["job_tensors"],
    )


def layer_from_native(given: dict[str, Any]) -> Layer:
    if given["output"] is None:
        return Layer(**given, tensor=None)
    described, data = given.pop("output")
    tensor = tensor_from_native(described)
    return Layer(**given, tensor=tensor.name or None, output=to_array(tensor, data))
