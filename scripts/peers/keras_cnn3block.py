"""The Keras original of cnn3block. Prints the seconds of one warm epoch, which is K."""

import sys
import time

import cifar_arrays
import keras
import tensorflow as tf
from keras import layers


def batches(pattern: str) -> tf.data.Dataset:
    images, labels = cifar_arrays.read(sys.argv[1], pattern)
    options = tf.data.Options()
    options.autotune.enabled = False  # With autotuning, fit() idles for half of many epochs.
    pairs = tf.data.Dataset.from_tensor_slices((images.astype("float32") / 255, labels))
    return pairs.batch(128).cache().with_options(options)


model = keras.Sequential([keras.Input((32, 32, 3))])
for width in (32, 64, 128):
    model.add(layers.Conv2D(width, 3, padding="same", activation="relu"))
    model.add(layers.BatchNormalization())
    model.add(layers.Conv2D(width, 3, padding="same", activation="relu"))
    model.add(layers.MaxPooling2D())
    model.add(layers.Dropout(0.25))
model.add(layers.Flatten())
model.add(layers.Dense(256, activation="relu"))
model.add(layers.BatchNormalization())
model.add(layers.Dropout(0.5))
model.add(layers.Dense(10, activation="softmax"))
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])

train, held_out = batches("data_batch_*.bin"), batches("test_batch.bin")
model.fit(train.take(20), validation_data=held_out.take(5), verbose=0, shuffle=False)
for _ in (*train, *held_out):  # Fills the cache before the clock starts.
    pass
start = time.perf_counter()
model.fit(train, validation_data=held_out, verbose=0, shuffle=False)
print(time.perf_counter() - start)
