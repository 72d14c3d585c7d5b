"""Runs in the environment of requirements-lineage.txt, and saves what TensorFlow Addons and TensorLayer compute."""

import sys
from unittest import mock

import numpy as np
import tensorflow as tf
import tensorflow_addons as tfa
import tensorlayer as tl

arrays = dict(np.load(sys.argv[1]))
image = arrays["image"]

wrapper = tfa.layers.SpectralNormalization(tf.keras.layers.Conv2D(5, 3))
wrapper.build((1, 8, 8, 4))
wrapper.u.assign(arrays["u"])
kernels = []
for _ in range(3):
    wrapper.w.assign(arrays["kernel"])  # Addons overwrites the kernel
    wrapper.normalize_weights()
    kernels.append(wrapper.w.numpy())

with mock.patch("time.time", return_value=7):  # TensorLayer seeds this warp from the clock
    elastic = tl.prepro.elastic_transform(image, alpha=255 * 3, sigma=255 * 0.10, is_random=True)

np.savez(
    sys.argv[2],
    kernels=kernels,
    warp=tfa.image.dense_image_warp(image[None], arrays["flow"][None])[0],
    flip=tl.prepro.flip_axis(image, 1),
    elastic=elastic,
    rotation=tl.prepro.rotation(image, 17, fill_mode="constant"),
    shift=tl.prepro.shift(image, wrg=0.07, hrg=-0.04, fill_mode="constant"),
    zoom=tl.prepro.respective_zoom(image, h_range=1.08, w_range=0.93).reshape(image.shape),
    brightness=tl.prepro.brightness(image, 1.04),
)
