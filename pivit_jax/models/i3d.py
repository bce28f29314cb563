"""Inception-I3D's layers (Carreira and Zisserman, CVPR 2017), as a run that can start and stop anywhere."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from pivit_jax.ops.volumes import Triple, convolve, max_pool

# name -> width, kernel side, stride
CONVOLUTIONS = {"conv_1a": (64, 7, 2), "conv_2b": (64, 1, 1), "conv_2c": (192, 3, 1)}
# name -> window, strides. The last is CVAR's, which keeps every frame; Kinetics' halves them.
POOLS: dict[str, tuple[Triple, Triple]] = {
    "pool_2a": ((1, 3, 3), (1, 2, 2)),
    "pool_3a": ((1, 3, 3), (1, 2, 2)),
    "pool_4a": ((3, 3, 3), (2, 2, 2)),
    "pool_5a": ((1, 3, 3), (1, 2, 2)),
}
# name -> widths of the direct branch, the wide branch's two units, the narrow branch's two, the pooled one
BLOCKS = {
    "mixed_3b": (64, 96, 128, 16, 32, 32),
    "mixed_3c": (128, 128, 192, 32, 96, 64),
    "mixed_4b": (192, 96, 208, 16, 48, 64),
    "mixed_4c": (160, 112, 224, 24, 64, 64),
    "mixed_4d": (128, 128, 256, 24, 64, 64),
    "mixed_4e": (112, 144, 288, 32, 64, 64),
    "mixed_4f": (256, 160, 320, 32, 128, 128),
    "mixed_5b": (256, 160, 320, 32, 128, 128),
    "mixed_5c": (384, 192, 384, 48, 128, 128),
}
LAYERS = tuple(sorted((*CONVOLUTIONS, *POOLS, *BLOCKS), key=lambda name: name[-2:]))


class Unit(nn.Module):
    """A cubic convolution, batch normalisation and ReLU."""

    features: int
    train: bool
    side: int = 1
    stride: int = 1

    @nn.compact
    def __call__(self, x: Array) -> Array:
        shape = (self.side, self.side, self.side, x.shape[-1], self.features)
        kernel = self.param("kernel", nn.initializers.he_normal(), shape)
        x = convolve(x, kernel, (self.stride, self.stride, self.stride))
        return nn.relu(nn.BatchNorm(not self.train, momentum=0.9, dtype=x.dtype, name="norm")(x))


class Mixed(nn.Module):
    widths: tuple[int, ...]
    train: bool

    @nn.compact
    def __call__(self, x: Array) -> Array:
        direct, wide_in, wide, narrow_in, narrow, pooled = self.widths
        # Three branches start with a 1×1×1 unit, here side by side in one.
        reduced = Unit(direct + wide_in + narrow_in, self.train, name="reduce")(x)
        as_it_is, to_widen, to_narrow = jnp.split(reduced, [direct, direct + wide_in], axis=-1)
        branches = [
            as_it_is,
            Unit(wide, self.train, 3, name="wide")(to_widen),
            Unit(narrow, self.train, 3, name="narrow")(to_narrow),
            Unit(pooled, self.train, name="pooled")(max_pool(x, (3, 3, 3), (1, 1, 1))),
        ]
        return jnp.concatenate(branches, axis=-1)


class I3D(nn.Module):
    """Parameters are named by layer, so that any run of layers can start from the same weights."""

    width: float = 1.0  # a multiple of every layer's channels
    remat: bool = False

    @nn.compact
    def __call__(self, x: Array, layers: tuple[str, ...] = LAYERS, train: bool = False) -> Array:
        """Applies `layers` to (batch, frames, height, width, channels)."""
        unit, mixed = (nn.remat(Unit), nn.remat(Mixed)) if self.remat else (Unit, Mixed)
        for name in layers:
            if name in POOLS:
                x = max_pool(x, *POOLS[name])
            elif name in BLOCKS:
                x = mixed(tuple(map(self.channels, BLOCKS[name])), train, name=name)(x)
            else:
                features, side, stride = CONVOLUTIONS[name]
                x = unit(self.channels(features), train, side, stride, name=name)(x)
        return x

    def channels(self, full: int) -> int:
        return max(round(full * self.width), 1)
