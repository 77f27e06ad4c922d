"""Convolutions and pooling of plain arrays, one tap at a time. Arrays are [batch, channels, sizes...]."""

import functools

import numpy as np
from bounds import Unfit


class Window:
    def __init__(self, taps, strides, pads, dilations, rounds_up=False):
        self.taps, self.rounds_up = tuple(taps), rounds_up
        self.strides, self.dilations = (np.array(each or [1] * len(taps)) for each in (strides, dilations))
        self.spans = (np.array(taps) - 1) * self.dilations + 1
        if pads == "same":
            pads = [[(span - 1) // 2, span // 2] for span in self.spans]
        self.pads = np.array(pads or [[0, 0]] * len(taps))
        self.is_padded = self.pads.any()

    def places(self, tap, counts):
        """Where one tap of each window lies."""
        starts = tap * self.dilations
        return (..., *map(slice, starts, starts + counts * self.strides, self.strides))

    def each_tap(self, x, fill, beyond=None):
        """Yields each tap, and what it meets. `beyond` lies past the padding."""
        sizes = np.array(x.shape[2:])
        counts = (sizes + self.pads.sum(1) - self.spans + (self.strides - 1) * self.rounds_up) // self.strides + 1
        if (counts < 1).any():
            raise Unfit
        if self.rounds_up:
            counts -= (counts - 1) * self.strides >= sizes + self.pads[:, 0]
        x = np.pad(x, [[0, 0], [0, 0], *self.pads], constant_values=fill)
        overhang = [[0, stride] for stride in self.strides]
        x = np.pad(x, [[0, 0], [0, 0], *overhang], constant_values=fill if beyond is None else beyond)
        return ((tap, x[self.places(tap, counts)]) for tap in np.ndindex(self.taps))

    def reduce(self, combine, x, fill, beyond=None):
        return functools.reduce(combine, (met for _, met in self.each_tap(x, fill, beyond)))

    def convolve(self, x, weight, groups):
        (outputs, inputs), y = weight.shape[:2], 0
        for tap, met in self.each_tap(x, 0):
            matrices = weight[(..., *tap)].reshape(groups, outputs // groups, inputs)
            y = y + np.einsum("bgi...,goi->bgo...", met.reshape(len(x), groups, inputs, *met.shape[2:]), matrices)
        return y.reshape(len(x), outputs, *y.shape[3:])

    def convolve_transposed(self, x, weight, extra, groups):
        counts, inputs, outputs = np.array(x.shape[2:]), len(weight) // groups, weight.shape[1]
        full = (counts - 1) * self.strides + self.spans + extra
        if (full < self.pads.sum(1)).any():
            raise Unfit
        y = np.zeros((len(x), groups, outputs, *full), x.dtype)
        x = x.reshape(len(x), groups, inputs, *counts)
        for tap in np.ndindex(self.taps):
            matrices = weight[(..., *tap)].reshape(groups, inputs, outputs)
            y[self.places(tap, counts)] += np.einsum("bgi...,gio->bgo...", x, matrices)
        y = y[(..., *map(slice, self.pads[:, 0], full - self.pads[:, 1]))]
        return y.reshape(len(y), groups * outputs, *y.shape[3:])
