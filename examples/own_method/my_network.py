"""A researcher's own network: a small residual U-Net on the zero-filled image."""

import keras
from keras import layers

import recon_tf


def block(x: keras.KerasTensor, width: int) -> keras.KerasTensor:
    """Two convolutions."""
    for _ in range(2):
        x = layers.Conv2D(width, 3, padding="same", activation="relu")(x)
    return x


def build() -> keras.Model:
    """(slice, row, column, 1) in, and the same out."""
    image = keras.Input((None, None, 1))
    fine = block(image, 8)
    coarse = block(layers.AveragePooling2D(2)(fine), 16)
    joined = block(layers.Concatenate()([fine, layers.UpSampling2D(2)(coarse)]), 8)
    correction = layers.Conv2D(1, 1, kernel_initializer="zeros")(joined)
    return keras.Model(image, image + correction)


recon_tf.register("my_unet", build, loss="mae", batch_size=4, learning_rate=3e-3)
