"""Published networks as frozen graphs from `input` to `logits`, with their weights from Hugging Face."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file


class Module:
    """The parameters under one prefix of a PyTorch checkpoint. `module / "name"` is a part of it."""

    def __init__(self, parameters: dict[str, np.ndarray], prefix: str = "") -> None:
        self.parameters, self.prefix = parameters, prefix

    def __truediv__(self, name: object) -> Module:
        return Module(self.parameters, f"{self.prefix}{name}.")

    def __bool__(self) -> bool:
        return any(key.startswith(self.prefix) for key in self.parameters)

    def __iter__(self):
        return itertools.takewhile(bool, (self / index for index in itertools.count()))

    def __getitem__(self, name: str) -> np.ndarray | None:
        return self.parameters.get(self.prefix + name)


def convolve(x, layer: Module, norm: Module | None = None, stride: int = 1):
    kernel = np.moveaxis(layer["weight"], (0, 1), (3, 2))
    margin = len(kernel) // 2 if len(kernel) % 2 else 0
    padding = [(0, 0), (margin, margin), (margin, margin), (0, 0)]
    if kernel.shape[2] == 1:
        y = tf.nn.depthwise_conv2d(x, kernel.swapaxes(2, 3), (1, stride, stride, 1), padding)
    else:
        y = tf.nn.conv2d(x, kernel, stride, padding)
    if norm is None:
        return y + layer["bias"]
    return tf.nn.batch_normalization(y, norm["running_mean"], norm["running_var"], norm["bias"], norm["weight"], 1e-5)


def project(x, layer: Module):
    return x @ layer["weight"].T + layer["bias"]


def normalise(x, layer: Module, epsilon: float):
    centred = x - tf.reduce_mean(x, -1, True)
    return centred * tf.math.rsqrt(tf.reduce_mean(centred**2, -1, True) + epsilon) * layer["weight"] + layer["bias"]


def hard_sigmoid(x):
    return tf.nn.relu6(x + 3) / 6


def hard_swish(x):
    return x * hard_sigmoid(x)


def mobile_block(x, block: Module, stride: int, activation, squeeze, gate):
    if block / "conv":
        return activation(convolve(x, block / "conv", block / "bn1"))
    norms, y = (block / f"bn{index}" for index in (1, 2, 3)), x
    if block / "conv_pwl":
        y = activation(convolve(y, block / "conv_pw", next(norms)))
    y = activation(convolve(y, block / "conv_dw", next(norms), stride))
    if excitation := block / "se":
        summary = squeeze(convolve(tf.reduce_mean(y, (1, 2), True), excitation / "conv_reduce"))
        y = y * gate(convolve(summary, excitation / "conv_expand"))
    y = convolve(y, block / "conv_pwl" or block / "conv_pw", next(norms))
    return y + x if y.shape == x.shape else y


def mobile_network(net: Module, x, halving: set[int], activation, relu_stages=0, squeeze=tf.nn.silu, gate=tf.sigmoid):
    """`halving` are the stages that start with a stride."""
    x = activation(convolve(x, net / "conv_stem", net / "bn1", 2))
    for number, stage in enumerate(net / "blocks"):
        own = tf.nn.relu if number < relu_stages else activation
        for position, block in enumerate(stage):
            x = mobile_block(x, block, 1 + (number in halving and position == 0), own, squeeze, gate)
    if net / "bn2":
        x = tf.reduce_mean(activation(convolve(x, net / "conv_head", net / "bn2")), (1, 2))
    else:
        x = tf.squeeze(activation(convolve(tf.reduce_mean(x, (1, 2), True), net / "conv_head")), (1, 2))
    return project(x, net / "classifier")


def resnet(net: Module, x):
    x = tf.nn.relu(convolve(x, net / "conv1", net / "bn1", 2))
    x = tf.nn.max_pool2d(tf.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), 3, 2, "VALID")
    for block in itertools.chain.from_iterable(net / f"layer{index}" for index in range(1, 5)):
        shortcut = block / "downsample"
        y = tf.nn.relu(convolve(x, block / "conv1", block / "bn1", 2 if shortcut else 1))
        x = convolve(x, shortcut / 0, shortcut / 1, 2) if shortcut else x
        x = tf.nn.relu(x + convolve(y, block / "conv2", block / "bn2"))
    return project(tf.reduce_mean(x, (1, 2)), net / "fc")


def attend(projections, offsets=None):
    """With heads of 64 channels."""
    queries, keys, values = (tf.transpose(tf.reshape(x, (*x.shape[:2], -1, 64)), (0, 2, 1, 3)) for x in projections)
    scores = tf.matmul(queries / 8, keys, transpose_b=True)
    heads = tf.nn.softmax(scores if offsets is None else scores + offsets) @ values
    return tf.reshape(tf.transpose(heads, (0, 2, 1, 3)), projections[0].shape)


def vit(net: Module, x):
    patches = convolve(x, net / "patch_embed.proj", stride=16)
    x = tf.concat([net["cls_token"], tf.reshape(patches, (1, -1, patches.shape[3]))], 1) + net["pos_embed"]
    for block in net / "blocks":
        projections = tf.split(project(normalise(x, block / "norm1", 1e-6), block / "attn.qkv"), 3, 2)
        x = x + project(attend(projections), block / "attn.proj")
        x = x + project(tf.nn.gelu(project(normalise(x, block / "norm2", 1e-6), block / "mlp.fc1")), block / "mlp.fc2")
    return project(normalise(x[:, 0], net / "norm", 1e-6), net / "head")


def distilbert(net: Module, tokens):
    tables, offsets = net / "distilbert.embeddings", tf.where(tf.equal(tokens, 0), -1e9, 0.0)
    x = tf.gather(tables["word_embeddings.weight"], tokens) + tables["position_embeddings.weight"][: tokens.shape[1]]
    x = normalise(x, tables / "LayerNorm", 1e-12)
    for block in net / "distilbert.transformer.layer":
        y = attend([project(x, block / f"attention.{name}_lin") for name in "qkv"], offsets)
        x = normalise(x + project(y, block / "attention.out_lin"), block / "sa_layer_norm", 1e-12)
        y = project(tf.nn.gelu(project(x, block / "ffn.lin1")), block / "ffn.lin2")
        x = normalise(x + y, block / "output_layer_norm", 1e-12)
    return project(tf.nn.relu(project(x[:, 0], net / "pre_classifier")), net / "classifier")


class Network(NamedTuple):
    repository: str
    forward: Callable
    pixels: tuple | None = ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))  # mean and deviation; None for text

    def frozen(self, sample: np.ndarray) -> bytes:
        net = Module(load_file(hf_hub_download(self.repository, "model.safetensors")))
        with tf.Graph().as_default() as graph:
            tf.identity(self.forward(net, tf.compat.v1.placeholder(sample.dtype, sample.shape, "input")), "logits")
        return graph.as_graph_def().SerializeToString()


_mobilenet = functools.partial(mobile_network, halving={1, 2, 3, 5})
_MOBILENET_V3 = {"halving": {0, 1, 2, 4}, "relu_stages": 2, "squeeze": tf.nn.relu, "gate": hard_sigmoid}
NETWORKS = {
    "MobileNetV2": Network("timm/mobilenetv2_100.ra_in1k", functools.partial(_mobilenet, activation=tf.nn.relu6)),
    "MobileNetV3": Network(
        "timm/mobilenetv3_small_100.lamb_in1k", functools.partial(_mobilenet, activation=hard_swish, **_MOBILENET_V3)
    ),
    "EfficientNet": Network("timm/efficientnet_b0.ra_in1k", functools.partial(_mobilenet, activation=tf.nn.silu)),
    "ResNet": Network("timm/resnet18.a1_in1k", resnet),
    "ViT": Network("timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k", vit, (127.5, 127.5)),
    "DistilBERT": Network("distilbert/distilbert-base-uncased-finetuned-sst-2-english", distilbert, None),
}
