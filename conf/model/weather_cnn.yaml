network: weather_cnn
symmetric: true
batch_norm: false
dropout: 0
