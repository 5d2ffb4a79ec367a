network: mnist_cnn
