"""Trains a classifier of handwritten digits, and prints its accuracy in float and on an Ethos-U55.

It needs scikit-learn, and the extras `vela` and `litert`. A framework's converter would take the place of `export`.
"""

import tempfile
from pathlib import Path
from typing import Any

import corstone_emu as emu
import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as tflite
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier


def main() -> None:
    pixels, labels = load_digits(return_X_y=True)
    train, test, train_labels, test_labels = train_test_split(pixels / 16, labels, random_state=0)
    network = MLPClassifier([32], solver="lbfgs", alpha=0.1, max_iter=500, random_state=0).fit(train, train_labels)
    print(f"float: {network.score(test, test_labels):.1%} of {len(test)} digits")

    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "digits.tflite")
        source.write_bytes(export(network, train))
        model = emu.compile_model(source, folder, npu="ethos-u55-128")

        images = model.inputs[0].quantize(test)
        (scores,) = model.run_batch(images)
        print(f"{model.npu}: {np.mean(scores.argmax(axis=1) == test_labels):.1%}\n")
        print(emu.compare_layers(model, source, images[0]), end="\n\n")
        print(emu.sweep(source, ["ethos-u55-32", "ethos-u85-256"]))


def export(network: MLPClassifier, samples: NDArray[Any]) -> bytes:
    """An int8 `.tflite`, whose scales span the values that `samples` give."""
    tensors, buffers, operators = [], [tflite.BufferT()], []

    def add(name: str, real: NDArray[Any], scale: float, zero_point: int = 0, constant: str | None = None) -> int:
        quantization = make(tflite.QuantizationParametersT, scale=[scale], zeroPoint=[zero_point])
        kind = tflite.TensorType.INT32 if constant == "int32" else tflite.TensorType.INT8
        tensors.append(make(tflite.TensorT, name=name, shape=real.shape, type=kind, quantization=quantization))
        if constant:
            tensors[-1].buffer = len(buffers)
            buffers.append(make(tflite.BufferT, data=np.rint(real / scale).astype(constant).ravel().view("uint8")))
        return len(tensors) - 1

    def add_activations(name: str, values: NDArray[Any]) -> tuple[int, float]:
        scale = float(values.max() - values.min()) / 255
        return add(name, values[:1], scale, round(-values.min() / scale) - 128), scale

    last, scale = add_activations("pixels", samples)
    for name, weights, bias in zip(["hidden", "scores"], network.coefs_, network.intercepts_, strict=True):
        samples = samples @ weights + bias
        options = tflite.FullyConnectedOptionsT()
        if name == "hidden":
            samples, options.fusedActivationFunction = samples.clip(0), tflite.ActivationFunctionType.RELU
        step = float(abs(weights).max()) / 127
        inputs = [last, add(f"{name}_weights", weights.T, step, 0, "int8")]
        inputs.append(add(f"{name}_bias", bias, scale * step, 0, "int32"))
        last, scale = add_activations(name, samples)
        operators.append(make(tflite.OperatorT, inputs=inputs, outputs=[last], builtinOptions=options))
        operators[-1].builtinOptionsType = tflite.BuiltinOptions.FullyConnectedOptions

    dense = tflite.BuiltinOperator.FULLY_CONNECTED
    code = make(tflite.OperatorCodeT, builtinCode=dense, deprecatedBuiltinCode=dense)
    graph = make(tflite.SubGraphT, name="main", tensors=tensors, operators=operators, inputs=[0], outputs=[last])
    model = make(tflite.ModelT, version=3, operatorCodes=[code], subgraphs=[graph], buffers=buffers)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def make(kind: Any, **fields: Any) -> Any:
    table = kind()
    vars(table).update(fields)
    return table


if __name__ == "__main__":
    main()
