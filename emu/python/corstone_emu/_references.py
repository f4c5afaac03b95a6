"""Runs a source model on its reference interpreter, and gives its tensors by name."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any, Collection, Dict, List, Tuple

import numpy as np

from ._arguments import Array
from ._errors import Error, UsageError, import_extra

# The tensors that were asked for by name, and then the graph's outputs in order.
Tensors = Tuple[Dict[str, Array], List[Tuple[str, Array]]]
TOSA_TYPES = {"BOOL": "bool", "INT8": "int8", "INT16": "int16", "INT32": "int32", "INT48": "int64", "FP32": "float32"}


def litert_tensors(name: str, graph: bytes, inputs: list[bytes], wanted: Collection[str]) -> Tensors:
    litert = import_extra("ai_edge_litert.interpreter", "litert")
    # Vela is tested against the reference kernels, which lack a few operators. The others round differently.
    for resolver in ("BUILTIN_REF", "BUILTIN_WITHOUT_DEFAULT_DELEGATES"):
        try:
            interpreter = litert.Interpreter(
                model_content=graph,
                experimental_op_resolver_type=litert.OpResolverType[resolver],
                experimental_preserve_all_tensors=True,
            )
            interpreter.allocate_tensors()
            break
        except (ValueError, RuntimeError) as cause:
            problem = f"LiteRT cannot run {name}: {cause}"
    else:
        raise Error(problem, "model", help="give the file that Vela was given, and not the one that it wrote")

    details = interpreter.get_input_details()
    arrays = input_arrays(name, [(detail["shape"], detail["dtype"]) for detail in details], inputs)
    for detail, array in zip(details, arrays):
        interpreter.set_tensor(detail["index"], array)
    try:
        interpreter.invoke()
    except RuntimeError as cause:
        raise Error(f"LiteRT cannot run {name}: {cause}", "model") from None
    tensors = interpreter.get_tensor_details()
    uses = Counter(tensor["name"] for tensor in tensors)
    named = [tensor for tensor in tensors if tensor["name"] in wanted and uses[tensor["name"]] == 1]
    outputs = [(tensor["name"], interpreter.get_tensor(tensor["index"])) for tensor in interpreter.get_output_details()]
    return {tensor["name"]: interpreter.get_tensor(tensor["index"]) for tensor in named}, outputs


def tosa_tensors(name: str, graph: bytes, inputs: list[bytes], wanted: Collection[str]) -> Tensors:
    reference = import_extra("tosa_tools.tosa_reference_model", "tosa")
    serializer = import_extra("tosa_tools.tosa_serializer", "tosa").TosaSerializer()
    if not serializer.deserializeFlatbuffer(graph):
        raise Error(f"{name} is damaged, or is of a version of TOSA that tosa-tools does not read", "model")
    block = serializer.regions[0].basicBlocks[0]
    output_count = len(block.outputs)
    # The reference model gives only a graph's outputs, so the wanted tensors are made outputs too.
    computed = {output for operator in block.operators for output in operator.outputs}
    for tensor in sorted(computed.intersection(wanted).difference(block.outputs)):
        block.addOutput(tensor)

    tensors = [block.getTensorByName(tensor) for tensor in block.inputs]
    if unknown := [tensor.dtype.name for tensor in tensors if tensor.dtype.name not in TOSA_TYPES]:
        raise Error(f"{name} has an input of the type {unknown[0]}, which no Ethos-U takes", "model")
    arrays = input_arrays(name, [(tensor.shape, TOSA_TYPES[tensor.dtype.name]) for tensor in tensors], inputs)
    results, status = reference.run(bytes(serializer.serialize()), arrays)
    if status != reference.GraphStatus.TOSA_VALID:
        raise Error(f"the TOSA reference model says {status.name} for {name} on these inputs", "model")
    named = list(zip(block.outputs, results))
    return dict(named), named[:output_count]


def input_arrays(name: str, tensors: list[tuple[Any, Any]], inputs: list[bytes]) -> list[Array]:
    """`tensors` has the shape and the type of each of the source's inputs."""
    sizes = [math.prod(map(int, shape)) * np.dtype(dtype).itemsize for shape, dtype in tensors]
    given = [len(data) for data in inputs]
    if sizes != given:
        raise UsageError(f"{name} is not the model's source: its inputs have {sizes} bytes, and the model's {given}")
    return [np.frombuffer(data, dtype).reshape(shape) for (shape, dtype), data in zip(tensors, inputs)]
